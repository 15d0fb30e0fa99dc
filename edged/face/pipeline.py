"""The per-camera pipeline: frames in, the rolling verdict out."""

import functools
import math
import numbers
import time
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from edged.errors import EdgedError
from edged.face.analyzer import FaceAnalyzer
from edged.face.challenge import Challenge, ChallengeStatus, PoseObservation, apply_challenge
from edged.face.flicker import FlickerFilter
from edged.face.freeze import FreezeDetector
from edged.face.motion import FrameHistory, estimate_shift
from edged.face.pose import measure_yaw
from edged.face.scorers.cache import ScoreCache
from edged.face.stall import StallMonitor
from edged.face.tracker import Track, Tracker
from edged.face.view import normalize_view
from edged.face.vote import Observation, Vote
from edged.imaging.arrays import Image
from edged.imaging.scale import to_qhd
from edged.protocol.verdict import Box, Reason, Verdict

STAGES = ("detect", "score", "second_opinion", "vote")
SCENE_REPEAT_TIMEOUT = 5.0
"""In seconds. A compressed stream of an empty scene repeats itself between key frames."""


@dataclass
class TrackState:
    scores: ScoreCache
    freeze: FreezeDetector = field(default_factory=FreezeDetector)


class Liveness:
    """The liveness check of one camera. Use it from one thread at a time.

    `model` is the path of a model file, by default the starter model. The second opinion is used
    if its weights are installed, unless `second_opinion` is False. Set `flip` if the frames are
    mirrored, so that a challenge's directions stay the person's own.

    `judge` is the `FaceAnalyzer` in use, and `stage_seconds` the total time in each of `STAGES`.
    """

    def __init__(
        self, model: Path | str | None = None, second_opinion: bool = True, flip: bool = False
    ) -> None:
        self._initialize(FaceAnalyzer(model, None if second_opinion else False), None, None)
        self.flip = flip

    @classmethod
    def from_analyzer(
        cls,
        analyzer: FaceAnalyzer,
        zone: Box | None = None,
        executor: Executor | None = None,
        *,
        flip: bool = False,
    ) -> Liveness:
        """Create a pipeline on shared models. `zone` is in fractions of the frame.

        With an `executor`, slow scorers and routine scans run on it and do not delay `update`.
        """
        liveness = cls.__new__(cls)
        liveness._initialize(analyzer, zone, executor)
        liveness.flip = flip
        return liveness

    def _initialize(
        self, analyzer: FaceAnalyzer, zone: Box | None, executor: Executor | None
    ) -> None:
        self.judge, self._executor = analyzer, executor
        self.stage_seconds = dict.fromkeys(STAGES, 0.0)
        self._tracker, self._vote = Tracker(zone, executor), Vote()
        self._challenge = Challenge()
        self._is_challenge_requested = False
        self._scale = 1.0
        self._request_time = -math.inf
        self.reset()
        _load_kernels()

    def reset(self) -> None:
        """Drop every track, as after a break in the feed. The caution after an attack stays."""
        self._challenge.abort()
        self._tracker.reset()
        self._vote.discard_evidence()
        self._states: dict[int, TrackState] = {}
        self._shape: tuple[int, ...] = ()
        self._history = FrameHistory(1, 1)
        self._flicker, self._stall = FlickerFilter(), StallMonitor()
        self._verdict = Verdict("unknown", Reason.NO_FACE)
        self._last_scene_change = self._now = -math.inf

    def set_analyzer(self, analyzer: FaceAnalyzer) -> None:
        """Switch to other models and discard all evidence. The caution after an attack stays."""
        self.judge = analyzer
        self.reset()

    def request_refresh(self, seconds: float) -> None:
        """Run a full-frame detection and every scorer on the first frame from `seconds` on."""
        self._request_time = max(self._request_time, seconds)

    def start_challenge(self, seconds: float) -> None:
        """Start a head-turn challenge at time `seconds`, on the clock of `update`.

        Its time limits count from the next frame. Raises `EdgedError` without YuNet.
        """
        _validate_seconds(seconds)
        if self.judge.detector.name != "yunet":
            raise EdgedError("a challenge needs YuNet's landmarks: run `edged models fetch`")
        self._challenge.abort()
        self._is_challenge_requested = True

    def cancel_challenge(self) -> None:
        """Fail a pending challenge, and withdraw a passed one."""
        self._is_challenge_requested = False
        self._challenge.abort()

    def set_zone(self, zone: Box | None) -> None:
        """Ignore faces outside `zone`, in fractions of the frame, and discard all evidence."""
        self._tracker.scanner.zone = zone
        self.reset()

    def get_verdict_since(self, seconds: float) -> Verdict:
        """The verdict on the frames from `seconds` on. Call `request_refresh(seconds)` first."""
        return self._finalize(self._vote.get_verdict_since(seconds))

    def update(self, frame: Image, seconds: float) -> Verdict:
        """Process a uint8 BGR frame of any size, captured at `seconds` on any monotonic clock."""
        try:
            self._stage_start = time.perf_counter()
            self._process_frame(frame, _validate_seconds(seconds))
            return self._finalize(self._verdict)
        except BaseException:
            self.reset()
            raise

    def _process_frame(self, original: Image, now: float) -> None:
        frame = convert_to_bgr(original)
        if original.shape != self._shape or now < self._now:
            if now < self._now:
                self._request_time = -math.inf
            self.reset()
            self._shape, self._scale = original.shape, original.shape[1] / frame.shape[1]
            self._history = FrameHistory(*frame.shape[:2])
        self._history.add_frame(frame)
        if self._flicker.should_skip(self._history.get_brightness(), now):
            return
        if self._now < self._request_time <= now:
            self._tracker.scanner.request_scan()
        self._now = now
        if self._is_challenge_requested:
            self._is_challenge_requested = False
            self._challenge.start(now)
            self._tracker.scanner.request_scan()
        self._tracker.expects_turns = self._challenge.is_pending
        tracks = self._tracker.update(self.judge.detector, frame, self._history, now)
        self._states = {track.id: self._get_track_state(track) for track in tracks}
        if tracks or not self._history.is_repeat() or self._history.is_black():
            self._last_scene_change = now
        self._end_stage("detect")
        observations = [
            self._observe_track(frame, track, rank) for rank, track in enumerate(tracks)
        ]
        verdict = self._vote.update(now, observations)
        if now - self._last_scene_change >= SCENE_REPEAT_TIMEOUT:
            verdict = Verdict("unknown", Reason.FROZEN)
        states = {face.track: face.verdict for face in verdict.faces}
        poses = [PoseObservation(t.id, self._get_yaw(t), states[t.id]) for t in tracks]
        self._challenge.update(now, poses)
        is_scorer_pending = any(o.problem == Reason.COLLECTING for o in observations)
        self._stall.update(verdict, now, is_scorer_pending)
        self._verdict = verdict
        self._end_stage("vote")

    def _get_track_state(self, track: Track) -> TrackState:
        state = self._states.get(track.id)
        return state or TrackState(self.judge.create_score_cache(self._executor))

    def _get_yaw(self, track: Track) -> float | None:
        """Positive toward the person's left. None outside a challenge, or without landmarks."""
        landmarks = track.face.landmarks
        if landmarks is None or not (self._challenge.is_pending and track.is_visible):
            return None
        yaw = measure_yaw(landmarks, track.face.confidence)
        return -yaw if self.flip else yaw

    def _observe_track(self, frame: Image, track: Track, rank: int) -> Observation:
        judge, now, box, state = self.judge, self._now, track.face.box, self._states[track.id]
        if not track.is_visible:
            return Observation(track.id, box, None, Reason.TURNED_AWAY, is_suspended=True)
        is_usable, problem = judge.check_quality(track.measurement, rank)
        is_repeat = self._history.is_repeat(box)
        state.freeze.update(frame, box, now, is_repeat)
        if state.freeze.is_frozen and (is_usable or is_repeat):
            is_usable, problem = False, Reason.FROZEN
        if is_turned := self._challenge.is_turned(self._get_yaw(track)):
            is_usable, problem = False, Reason.TURNED_AWAY
        self._end_stage("detect")
        if not is_usable:
            is_waiting = self._challenge.is_pending and problem == Reason.FROZEN
            return Observation(track.id, box, None, problem, is_suspended=is_turned or is_waiting)
        evidence = state.scores.update(
            *normalize_view(frame, track.face),
            now,
            track.measurement.thumbnail,
            not_before=self._request_time if self._request_time <= now else -math.inf,
            busy=self._tracker.scanner.scan_time == now,
        )
        self._end_stage("score")
        slow_seconds = state.scores.elapsed[1]
        self.stage_seconds["score"] -= slow_seconds
        self.stage_seconds["second_opinion"] += slow_seconds
        if evidence.log_odds is None:
            return Observation(track.id, box, None, Reason.COLLECTING)
        log_odds, score_time = evidence
        has_moved = state.freeze.has_moved
        return Observation(track.id, box, log_odds, problem, score_time, is_repeat, has_moved)

    def _end_stage(self, stage: str) -> None:
        start, self._stage_start = self._stage_start, time.perf_counter()
        self.stage_seconds[stage] += self._stage_start - start

    def _finalize(self, verdict: Verdict) -> Verdict:
        """Add the assurance, a stall's cause and the challenge, and scale the boxes."""
        if verdict.assurance != self.judge.assurance:
            verdict = verdict._replace(assurance=self.judge.assurance)
        status = self._challenge.status
        if self._is_challenge_requested:
            status = ChallengeStatus("pending", "center")
        return scale_boxes(apply_challenge(self._stall.explain(verdict), status), self._scale)


def scale_boxes(verdict: Verdict, scale: float) -> Verdict:
    if scale == 1:
        return verdict
    faces = (face._replace(box=Box(*(scale * v for v in face.box))) for face in verdict.faces)
    return verdict._replace(faces=tuple(faces))


def _validate_seconds(seconds: float) -> float:
    if not (isinstance(seconds, numbers.Real) and math.isfinite(seconds)):
        raise EdgedError(f"seconds must be a finite number, got {seconds!r}")
    return float(seconds)


def convert_to_bgr(frame: Image) -> Image:
    """Return a uint8 grey, BGR or BGRA frame as contiguous BGR of at most qHD."""
    is_image = isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.size
    if not is_image or frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,), (4,)):
        actual = f"{frame.dtype} {frame.shape}" if isinstance(frame, np.ndarray) else type(frame)
        raise EdgedError(f"frame must be a uint8 array of HxWx3 BGR pixels, got {actual}")
    frame = to_qhd(np.ascontiguousarray(frame))
    if frame.shape[2:] == (3,):
        return frame
    conversion = cv2.COLOR_BGRA2BGR if frame.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
    return cv2.cvtColor(frame, conversion)


@functools.cache
def _load_kernels() -> None:
    """Compile or load the kernels that only streams use, so that no frame waits for them."""
    blank, box, freeze = np.zeros((64, 64, 3), np.uint8), Box(16, 16, 32, 32), FreezeDetector()
    for timestamp in (0, 1):
        freeze.update(blank, box, timestamp)
    history = FrameHistory(1, 1)
    history.is_repeat()
    history.has_new_object([])
    estimate_shift(*np.zeros((2, 3, 3, 3), np.float32))
