"""Attempts: recordings played through the tracker and the vote, as the daemon sees them."""

import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from edged.datasets import directories
from edged.datasets.recording import Recording
from edged.face.analyzer import FaceAnalyzer
from edged.face.pipeline import Liveness
from edged.imaging.arrays import Image
from edged.protocol.verdict import Verdict
from edged.service.checking import CheckResult, summarize_clip
from edged.training.transforms import simulate_hand_tremor

# In seconds.
SEGMENT_DURATION, MIN_SEGMENT_DURATION = 5.0, 2.0
LIVE_DEADLINE = 2.0
PHOTO_ATTACK_DURATION, PHOTO_FRAME_INTERVAL = 60.0, 0.2
PHOTO_ATTACKS = {"a photo held still for a minute": 5.0, "a photo shown 12 times": 3.0}
"""Row name -> the seconds of each segment for which the photo is in view."""


class Attempt(NamedTuple):
    """`live_after` and `spoof_after` are seconds from the first frame, or None for never."""

    recording: Recording
    live_after: float | None
    spoof_after: float | None
    several_faces: bool  # in most frames


class AttemptSummary(Struct):
    """Counts of attempts, and rates in [0, 1]; None without attempts of that class."""

    live: int
    live_in_time: float | None  # `live` within LIVE_DEADLINE
    live_ever: float | None
    live_called_spoof: float | None
    median_seconds_to_live: float | None
    attacks: int
    attacks_passed: float | None
    attacks_passed_late: float | None  # only after the first segment
    median_seconds_to_spoof: float | None


@dataclass
class _AttemptState:
    """An attempt in progress, with a pipeline of its own."""

    liveness: Liveness
    start_time: float = 0.0
    duration: float = 0.0
    live_after: float | None = None
    spoof_after: float | None = None
    several_faces_margin: int = 0  # frames with several faces, minus the others

    def add_frame(self, frame: Image, timestamp: float) -> Verdict:
        verdict = self.liveness.update(frame, timestamp)
        self.duration = timestamp - self.start_time
        self.several_faces_margin += 1 if len(verdict.faces) > 1 else -1
        if verdict.verdict == "live" and self.live_after is None:
            self.live_after = self.duration
        if verdict.verdict == "spoof" and self.spoof_after is None:
            self.spoof_after = self.duration
        return verdict

    def get_result(self, recording: Recording) -> Attempt:
        return Attempt(recording, self.live_after, self.spoof_after, self.several_faces_margin > 0)


def play_recording(
    recording: Recording, analyzers: dict[str, FaceAnalyzer]
) -> tuple[dict[str, list[Attempt]], CheckResult]:
    """Return attempts by row name, and `edged check`'s result with the first analyzer.

    Each analyzer plays the recording in segments, and the first also plays it whole.
    A segment that spans less than MIN_SEGMENT_DURATION, at a gap or at the end, is dropped.
    """
    segments: dict[str, list[Attempt]] = {name: [] for name in analyzers}
    states: dict[str, _AttemptState] = {}
    first_name = next(iter(analyzers))
    whole = _AttemptState(Liveness.from_analyzer(analyzers[first_name]))
    timed_verdicts = []

    def finish_segment() -> None:
        for name, state in states.items():
            if state.duration >= MIN_SEGMENT_DURATION:
                segments[name].append(state.get_result(recording))

    for _, timestamp, frame in directories.read_recording(recording):
        if not states or timestamp - states[first_name].start_time >= SEGMENT_DURATION:
            finish_segment()
            states = {
                name: _AttemptState(Liveness.from_analyzer(analyzer), timestamp)
                for name, analyzer in analyzers.items()
            }
        for state in states.values():
            state.add_frame(frame, timestamp)
        timed_verdicts.append((timestamp, whole.add_frame(frame, timestamp)))
    finish_segment()
    results = {f"5 s attempts, {name}": attempts for name, attempts in segments.items()}
    results["5 s attacks with several faces in view"] = [
        attempt for attempt in segments[first_name] if attempt.several_faces and not recording.live
    ]
    results["whole recordings"] = [whole.get_result(recording)] if whole.duration else []
    return results, summarize_clip(timed_verdicts)


def play_photo_attacks(
    recording: Recording, frame_index: int, analyzer: FaceAnalyzer
) -> dict[str, list[Attempt]]:
    """Return attempts by row name, in which one frame is presented as a hand-held photo."""
    results: dict[str, list[Attempt]] = {name: [] for name in PHOTO_ATTACKS}
    for _, _, photo in directories.read_recording(recording, [frame_index]):
        for name, visible_seconds in PHOTO_ATTACKS.items():
            state = _AttemptState(Liveness.from_analyzer(analyzer))
            for timestamp, frame in _generate_photo_frames(photo, visible_seconds):
                state.add_frame(frame, timestamp)
            results[name].append(state.get_result(recording))
    return results


def _generate_photo_frames(photo: Image, visible_seconds: float) -> Iterator[tuple[float, Image]]:
    black, random = np.zeros_like(photo), np.random.default_rng(0)
    for timestamp in np.arange(0, PHOTO_ATTACK_DURATION, PHOTO_FRAME_INTERVAL).tolist():
        is_visible = timestamp % SEGMENT_DURATION < visible_seconds
        yield timestamp, simulate_hand_tremor(photo, timestamp, random) if is_visible else black


def summarize_attempts(attempts: list[Attempt]) -> AttemptSummary:
    """Summarize `attempts` with equal weights."""
    live = [attempt for attempt in attempts if attempt.recording.live]
    attacks = [attempt for attempt in attempts if not attempt.recording.live]
    live_delays = [a.live_after for a in live if a.live_after is not None]
    pass_delays = [a.live_after for a in attacks if a.live_after is not None]
    spoof_delays = [a.spoof_after for a in attacks if a.spoof_after is not None]

    def compute_rate(count: int, population: list[Attempt]) -> float | None:
        return count / len(population) if population else None

    return AttemptSummary(
        len(live),
        compute_rate(sum(delay <= LIVE_DEADLINE for delay in live_delays), live),
        compute_rate(len(live_delays), live),
        compute_rate(sum(attempt.spoof_after is not None for attempt in live), live),
        statistics.median(live_delays) if live_delays else None,
        len(attacks),
        compute_rate(len(pass_delays), attacks),
        compute_rate(sum(delay > SEGMENT_DURATION for delay in pass_delays), attacks),
        statistics.median(spoof_delays) if spoof_delays else None,
    )


def average_summaries(summaries: Collection[AttemptSummary]) -> AttemptSummary:
    """Average the groups' rates with equal weights, and sum their counts."""
    fields: dict[str, Any] = {}
    for name in AttemptSummary.__struct_fields__:
        values = [value for summary in summaries if (value := getattr(summary, name)) is not None]
        combine = sum if name in ("live", "attacks") else statistics.fmean
        fields[name] = combine(values) if values else None
    return AttemptSummary(**fields)
