"""The rules of the verdict. The vote sees evidence and timestamps, never pixels.

Evidence is a frame's log-odds of being live, minus the model's threshold: positive favours live.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from edged.protocol.verdict import (
    Box,
    FaceVerdict,
    Reason,
    State,
    Verdict,
    convert_evidence_to_score,
)

STATES_BY_SEVERITY = ("spoof", "unknown", "live")


@dataclass(frozen=True)
class Rules:
    """Durations are in seconds, and thresholds, penalties and limits in units of evidence."""

    window: float = 2.0  # the maximum age of a sample
    recent_window: float = 0.15  # the mean of the newest samples must be positive too
    decay_time: float = 8.0  # time constant of a track's total evidence, which must be positive too
    min_frames: int = 3
    min_span: float = 0.2
    full_span: float = 1.0
    initial_threshold: float = 2.0  # for `live` after `min_span`
    final_threshold: float = 0.3  # for `live` after `full_span`; linear in between
    spoof_threshold: float = -2.0
    caution_duration: float = 20.0  # since the last attack
    caution_threshold: float = 2.5  # for `live` during the caution, after `full_span` only
    spoof_timeout: float = 3.0  # a track this old with a negative total counts as an attack
    lost_track_timeout: float = 0.6  # a lost track that was not live blocks `live` for this long
    max_score_age: float = 1.0
    poor_light_penalty: float = 0.75  # under- and overexposure hide an attack's artefacts
    max_poor_evidence: float = 1.0  # below `initial_threshold`, so poor frames delay `live`
    max_evidence: float = 5.0  # limits the weight of an outlier


class Observation(NamedTuple):
    """One face in one frame.

    Without `evidence` the face failed the quality gate, and `problem` says why. With it, `problem`
    is a milder one, which is reported in place of `spoof`. `score_time` is the time of the oldest
    frame behind the evidence, if that is not this frame. A frame that `is_repeat` of an earlier one
    adds no sample. A face cannot be `live` until it `has_moved`. While a gated face
    `is_suspended`, as in a prompted turn, its samples do not age and it keeps its state.
    """

    track: int
    box: Box
    evidence: float | None
    problem: Reason | None = None
    score_time: float | None = None
    is_repeat: bool = False
    has_moved: bool = True
    is_suspended: bool = False


class Sample(NamedTuple):
    seconds: float
    evidence: float
    score_time: float


@dataclass
class TrackRecord:
    """The vote's state for one track."""

    first_seen: float
    last_seen: float
    latest: Observation
    samples: deque[Sample] = field(default_factory=deque)
    total_evidence: float = 0.0  # decays with `Rules.decay_time`
    state: State = "unknown"
    ever_live: bool = False


class Vote:
    """One camera's rolling vote."""

    def __init__(self, rules: Rules | None = None) -> None:
        self.rules = rules or Rules()
        self._records: dict[int, TrackRecord] = {}
        self._now = -math.inf
        self._last_attack = -math.inf

    def update(self, seconds: float, observations: Sequence[Observation]) -> Verdict:
        """Add every face of the frame at time `seconds`, and return the camera's verdict."""
        if seconds < self._now:
            self.discard_evidence()
            self._last_attack += seconds - self._now
        self._now = seconds
        for observation in observations:
            self._add_observation(_apply_quality_limits(observation, self.rules))
        self._expire_lost_tracks(observations)
        faces, attack_suspected = [], False
        for observation in observations:
            record = self._records[observation.track]
            face = self._decide_face(record, record.samples)
            if not observation.is_suspended:
                record.state = face.verdict
            record.ever_live |= face.verdict == "live"
            attack_suspected |= face.verdict != "live" and self._is_attack(record.samples)
            faces.append((face, len(record.samples)))
        verdict = self._decide_camera(faces)
        return verdict._replace(attack_suspected=True) if attack_suspected else verdict

    def get_verdict_since(self, seconds: float) -> Verdict:
        """The verdict on the frames from `seconds` on. It is `live` only if the rolling one is."""
        faces = []
        for record in self._records.values():
            if record.last_seen == self._now >= seconds:
                samples = [sample for sample in record.samples if sample.score_time >= seconds]
                face = self._decide_face(record, samples)
                if face.verdict == "live" and record.state != "live":
                    face = face._replace(verdict="unknown", reason=Reason.COLLECTING)
                faces.append((face, len(samples)))
        return self._decide_camera(faces)

    def discard_evidence(self) -> None:
        """Drop every track. The caution after an attack stays."""
        self._records.clear()

    def _add_observation(self, observation: Observation) -> None:
        rules, now = self.rules, self._now
        if (record := self._records.get(observation.track)) is None:
            record = self._records[observation.track] = TrackRecord(now, now, observation)
        samples, evidence = record.samples, observation.evidence
        record.total_evidence *= math.exp((record.last_seen - now) / rules.decay_time)
        record.last_seen, record.latest = now, observation
        # The samples stay outside `recent_window`, so that only later frames count as recent.
        if observation.is_suspended and samples and now - samples[-1].seconds > rules.min_span:
            shift = now - samples[-1].seconds - rules.min_span
            samples = record.samples = deque(s._replace(seconds=s.seconds + shift) for s in samples)
        while samples and samples[0].seconds < now - rules.window:
            samples.popleft()
        if evidence is None or observation.is_repeat or (samples and samples[-1].seconds == now):
            return
        evidence = max(-rules.max_evidence, min(rules.max_evidence, evidence))
        score_time = now if observation.score_time is None else observation.score_time
        samples.append(Sample(now, evidence, score_time))
        record.total_evidence += evidence
        has_timed_out = record.total_evidence < 0 and now - record.first_seen >= rules.spoof_timeout
        if self._is_attack(samples) or (has_timed_out and self._has_enough_samples(samples)):
            self._last_attack = now

    def _expire_lost_tracks(self, observations: Sequence[Observation]) -> None:
        for track, record in list(self._records.items()):
            if record.last_seen < self._now:
                if self._is_failed_attempt(record):
                    self._last_attack = max(self._last_attack, record.last_seen)
                is_replaced = any(_is_replacement(o.box, record.latest.box) for o in observations)
                is_expired = self._now - record.last_seen > self.rules.lost_track_timeout
                if is_replaced or is_expired or record.state == "live":
                    del self._records[track]
                record.samples.clear()

    def _is_attack(self, samples: Sequence[Sample]) -> bool:
        threshold = self.rules.spoof_threshold
        return self._has_enough_samples(samples) and _get_mean_evidence(samples) < threshold

    def _is_failed_attempt(self, record: TrackRecord) -> bool:
        """Whether a track was scored for `full_span` and never passed. A retry must cost more."""
        rules, samples = self.rules, record.samples
        if record.ever_live or not self._has_enough_samples(samples):
            return False
        is_complete = _get_span(samples) >= rules.full_span
        return is_complete and _get_mean_evidence(samples) < rules.final_threshold

    def _has_enough_samples(self, samples: Sequence[Sample]) -> bool:
        return len(samples) >= self.rules.min_frames and _get_span(samples) >= self.rules.min_span

    def _decide_face(self, record: TrackRecord, samples: Sequence[Sample]) -> FaceVerdict:
        rules, latest = self.rules, record.latest
        mean = _get_mean_evidence(samples) if samples else None
        if latest.evidence is None or mean is None or not self._has_enough_samples(samples):
            gate_problem = latest.problem if latest.evidence is None else None
            return _build_face(latest, mean, "unknown", gate_problem or Reason.COLLECTING)
        is_cautious = self._now - self._last_attack < rules.caution_duration
        span = _get_span(samples)
        progress = min(1.0, (span - rules.min_span) / (rules.full_span - rules.min_span))
        if record.state == "live":
            threshold = 0.0
        elif is_cautious:
            threshold = rules.caution_threshold if progress == 1 else math.inf
        else:
            threshold = rules.initial_threshold
            threshold += (rules.final_threshold - rules.initial_threshold) * progress
        recent_start = samples[-1].seconds - rules.recent_window
        recent_samples = takewhile(lambda sample: sample.seconds >= recent_start, reversed(samples))
        recent_mean = _get_mean_evidence(list(recent_samples))
        is_fresh = self._now - samples[-1].score_time <= rules.max_score_age
        if mean >= threshold and recent_mean >= 0 and record.total_evidence >= 0 and is_fresh:
            if not latest.has_moved:
                return _build_face(latest, mean, "unknown", Reason.COLLECTING)
            return _build_face(latest, mean, "live", Reason.LIVE)
        if mean < 0 or recent_mean < 0:
            return _reject_face(latest, mean, rules)
        reason = Reason.COLLECTING if progress < 1 else latest.problem or Reason.UNSURE
        return _build_face(latest, mean, "unknown", Reason.CAUTIOUS if is_cautious else reason)

    def _decide_camera(self, faces: list[tuple[FaceVerdict, int]]) -> Verdict:
        verdict = _combine_faces(faces)
        has_lost_track = any(record.last_seen < self._now for record in self._records.values())
        if verdict.verdict == "live" and has_lost_track:
            return verdict._replace(verdict="unknown", reason=Reason.OTHER_FACE)
        return verdict


def decide_single_frame(observations: Sequence[Observation], rules: Rules | None = None) -> Verdict:
    """The verdict on a single image, at the model's threshold."""
    faces, rules = [], rules or Rules()
    for observation in (_apply_quality_limits(raw, rules) for raw in observations):
        if observation.evidence is None:
            reason = observation.problem or Reason.ERROR
            faces.append((_build_face(observation, None, "unknown", reason), 0))
        elif observation.evidence >= 0:
            faces.append((_build_face(observation, observation.evidence, "live", Reason.LIVE), 1))
        else:
            faces.append((_reject_face(observation, observation.evidence, rules), 1))
    return _combine_faces(faces)


def _apply_quality_limits(observation: Observation, rules: Rules) -> Observation:
    evidence, problem = observation.evidence, observation.problem
    if evidence is None:
        return observation
    if not math.isfinite(evidence):
        return observation._replace(evidence=None, problem=Reason.ERROR)
    if problem in (None, Reason.TOO_SMALL):
        return observation
    penalty = rules.poor_light_penalty if problem in (Reason.TOO_DARK, Reason.TOO_BRIGHT) else 0
    return observation._replace(evidence=min(evidence - penalty, rules.max_poor_evidence))


def _reject_face(observation: Observation, evidence: float, rules: Rules) -> FaceVerdict:
    if evidence < rules.spoof_threshold and not observation.problem:
        return _build_face(observation, evidence, "spoof", Reason.SPOOF)
    return _build_face(observation, evidence, "unknown", observation.problem or Reason.UNSURE)


def _build_face(
    observation: Observation, evidence: float | None, state: State, reason: Reason
) -> FaceVerdict:
    score = None if evidence is None else convert_evidence_to_score(evidence)
    return FaceVerdict(observation.track, observation.box, score, state, reason)


def _combine_faces(faces_with_counts: list[tuple[FaceVerdict, int]]) -> Verdict:
    """Combine (face, sample count) pairs. The largest face in the most severe state decides."""
    if not faces_with_counts:
        return Verdict("unknown", Reason.NO_FACE)
    pairs = sorted(faces_with_counts, key=lambda pair: -pair[0].box.width)
    faces = tuple(face for face, _ in pairs)
    worst, frame_count = min(pairs, key=lambda pair: STATES_BY_SEVERITY.index(pair[0].verdict))
    is_bystander = worst.verdict == "unknown" and faces[0].verdict == "live"
    reason = worst.reason
    if is_bystander and reason != Reason.COLLECTING:
        reason = Reason.OTHER_FACE
    score = min((face.score for face in faces if face.score is not None), default=None)
    return Verdict(worst.verdict, reason, score, frame_count, faces)


def _is_replacement(new: Box, old: Box) -> bool:
    """Whether `new` contains the centre of `old`, and is less than twice as wide."""
    x, y = old.x + old.width / 2, old.y + old.height / 2
    is_inside = new.x <= x <= new.x + new.width and new.y <= y <= new.y + new.height
    return is_inside and new.width < 2 * old.width


def _get_mean_evidence(samples: Sequence[Sample]) -> float:
    return sum(map(attrgetter("evidence"), samples)) / len(samples)


def _get_span(samples: Sequence[Sample]) -> float:
    """Seconds from the first sample to the last, with a margin for rounding errors."""
    return samples[-1].seconds - samples[0].seconds + 1e-6
