"""The head-turn challenge: a state machine on poses and timestamps, which never sees pixels.

The secret of a round is the direction of each turn and the pause before each prompt. A pause is a
whole number of response windows, so a movement at a fixed time fits at most one of its values, and
a recording fits at most one of the round's equally likely sequences.
"""

import itertools
import math
import random
import secrets
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from edged.protocol.verdict import ChallengeState, Direction, Reason, State, Verdict

SIDES: tuple[Direction, ...] = ("left", "right")
Failure = Literal[
    "early_turn", "wrong_direction", "timeout", "track_changed", "second_face", "spoof",
    "not_live", "no_face", "interrupted", "locked",
]  # fmt: skip


class Round(NamedTuple):
    """`turn_count` turns, each with a return to the center. Times are in seconds.

    Each response must come within a window that opens `min_delay` after its prompt. That is its
    onset if the round `is_timed_by_onset`, which does not depend on the head's speed, and else its
    completion. The pauses before the prompts add up to at most `max_pause_count` windows.
    """

    turn_count: int
    max_pause_count: int
    min_delay: float
    turn_window: float
    return_window: float  # longer, since the yaw changes slowly near profile
    is_timed_by_onset: bool

    @property
    def sequence_count(self) -> int:
        pauses = math.comb(2 * self.turn_count + self.max_pause_count, self.max_pause_count)
        return pauses << self.turn_count

    def get_window(self, prompt: Direction) -> float:
        return self.return_window if prompt == "center" else self.turn_window

    def get_max_delay(self, prompt: Direction) -> float:
        return self.min_delay + self.get_window(prompt)


@dataclass(frozen=True)
class ChallengeRules:
    """Times are in seconds, and angles in units of `measure_yaw`, relative to the resting pose."""

    # A response that misses the window of a round starts the next, which so follows at least one
    # correct turn. A blind attempt passes with a probability of at most 1/140 + 1/2 * 1/224.
    rounds: tuple[Round, ...] = (
        Round(2, 3, 0.28, 0.8, 1.0, True),
        Round(3, 2, 0.2, 2.2, 2.5, False),
    )
    turn_threshold: float = 0.24
    min_absolute_turn: float = 0.27  # relative to the camera
    center_threshold: float = 0.17
    onset_threshold: float = 0.045  # from the resting pose, or from the peak of a turn
    max_resting_yaw: float = 0.12  # relative to the camera
    resting_time: float = 0.1  # over which the resting pose is measured
    face_timeout: float = 5.0  # for a frontal face to appear
    lost_face_timeout: float = 0.7
    final_hold: float = 0.15  # at the center, so that the passive check sees the face again
    live_timeout: float = 3.0  # after the last prompt, for the passive check
    max_duration: float = 25.0
    result_duration: float = 2.0
    max_failures: int = 3
    lockout: float = 30.0  # doubles with each further failure
    max_lockout: float = 3600.0
    failure_memory: float = 6 * 3600.0  # since the last failure


class PoseObservation(NamedTuple):
    """One face in one frame. `yaw` is positive toward the person's left; None if not measured."""

    track: int
    yaw: float | None
    passive: State


class ChallengeStatus(NamedTuple):
    state: ChallengeState | None = None
    prompt: Direction | None = None
    failure: Failure | None = None


class Step(NamedTuple):
    """`prompt` is revealed `pause` seconds after the previous step was complete."""

    prompt: Direction
    pause: float


def draw_steps(round_: Round, generator: random.Random) -> list[Step]:
    """Return one of the `sequence_count` sequences of a round, each with the same probability."""
    step_count = 2 * round_.turn_count
    # Stars and bars: the gaps between the drawn positions are the pauses.
    positions = sorted(generator.sample(range(step_count + round_.max_pause_count), step_count))
    steps = []
    for index, (start, end) in enumerate(itertools.pairwise([-1, *positions])):
        prompt = "center" if index % 2 else generator.choice(SIDES)
        steps.append(Step(prompt, (end - start - 1) * round_.get_window(prompt)))
    return steps


class Challenge:
    """The challenges of one camera, one at a time, and their lockout."""

    def __init__(
        self, rules: ChallengeRules | None = None, generator: random.Random | None = None
    ) -> None:
        self.rules = rules or ChallengeRules()
        self.status = ChallengeStatus()
        self._generator = generator or secrets.SystemRandom()
        self._failure_count = 0
        self._now = self._failure_time = self._end_time = self._seen_time = -math.inf
        self._track: int | None = None
        self._resting_yaw = 0.0

    @property
    def is_pending(self) -> bool:
        return self.status.state == "pending"

    def is_turned(self, yaw: float | None) -> bool:
        """Whether a face at `yaw` is turned for a pending challenge."""
        if yaw is None or not (self.is_pending and self._track is not None):
            return False
        return abs(yaw - self._resting_yaw) > self.rules.center_threshold

    def start(self, seconds: float) -> ChallengeStatus:
        """Start a challenge, unless the camera is locked. A pending one counts as interrupted."""
        self._advance_clock(seconds)
        self.abort()
        if seconds - self._failure_time >= self.rules.failure_memory:
            self._failure_count = 0
        self._track = None
        if seconds - self._failure_time < self._get_lockout():
            return self._finish("locked")
        self._start_time = seconds
        self._resting_samples: list[tuple[float, int, float]] = []
        self.status = ChallengeStatus("pending", "center")
        return self.status

    def abort(self) -> None:
        """Fail a pending challenge, and withdraw a passed one."""
        if self.is_pending:
            self._finish("interrupted")
        elif self.status.state == "passed":
            self.status = ChallengeStatus()

    def update(self, seconds: float, faces: Sequence[PoseObservation]) -> ChallengeStatus:
        """Take every face of the frame at time `seconds`."""
        self._advance_clock(seconds)
        if self.is_pending:
            if failure := self._follow_faces(faces):
                self._finish(failure)
        elif self.status.state:
            is_same_face = [(f.track, f.passive != "spoof") for f in faces] == [(self._track, True)]
            is_withdrawn = self.status.state == "passed" and not is_same_face
            if is_withdrawn or seconds - self._end_time > self.rules.result_duration:
                self.status = ChallengeStatus()
        return self.status

    def _advance_clock(self, seconds: float) -> None:
        """A clock that steps back ends the challenge, and keeps the rest of the lockout."""
        if seconds < self._now:
            self.abort()
            self._failure_time += seconds - self._now
            self._end_time += seconds - self._now
        self._now = seconds

    def _get_lockout(self) -> float:
        rules, excess = self.rules, self._failure_count - self.rules.max_failures
        return 0.0 if excess < 0 else min(rules.max_lockout, rules.lockout * 2.0 ** min(excess, 30))

    def _finish(self, failure: Failure | None) -> ChallengeStatus:
        """A failure counts once a sequence is drawn, so that abandoning a hard one does not pay."""
        if failure is None:
            self._failure_count = 0
        elif self._track is not None:
            self._failure_count += 1
            self._failure_time = self._now
        self._end_time = self._now
        self.status = ChallengeStatus("failed" if failure else "passed", None, failure)
        return self.status

    def _follow_faces(self, faces: Sequence[PoseObservation]) -> Failure | None:
        if len(faces) > 1:
            return "second_face"
        face = faces[0] if faces else None
        if face and face.passive == "spoof":
            return "spoof"
        if self._track is None:
            return self._measure_resting_pose(face)
        if face and face.track != self._track:
            return "track_changed"
        if self._now - self._start_time > self.rules.max_duration:
            return "timeout"
        if self._now - self._seen_time > self.rules.lost_face_timeout:
            return "no_face"
        if face is None or face.yaw is None:
            return None
        self._seen_time = self._now
        return self._follow_pose(face.yaw - self._resting_yaw, face.passive)

    def _measure_resting_pose(self, face: PoseObservation | None) -> Failure | None:
        """Start the first round once one face has been frontal for `resting_time`."""
        samples = self._resting_samples
        if face is None or face.yaw is None or abs(face.yaw) > self.rules.max_resting_yaw:
            samples.clear()
        else:
            if samples and samples[-1][1] != face.track:
                samples.clear()
            samples.append((self._now, face.track, face.yaw))
            if self._now - samples[0][0] >= self.rules.resting_time:
                self._track, self._seen_time = face.track, self._now
                self._resting_yaw = sum(yaw for _, _, yaw in samples) / len(samples)
                self._pose: Direction = "center"
                self._onset_time, self._peak_yaw = math.inf, 0.0
                self._start_round(0)
                self._reveal_prompt()
                return None
        if self._now - self._start_time > self.rules.face_timeout:
            return "timeout" if face else "no_face"
        return None

    def _start_round(self, index: int) -> None:
        self._round_index, self._step_time = index, self._now
        self._steps = deque(draw_steps(self.rules.rounds[index], self._generator))
        self._prompt_time = math.inf

    def _reveal_prompt(self) -> None:
        is_hidden = self._steps and self._prompt_time == math.inf
        if is_hidden and self._now >= self._step_time + self._steps[0].pause - 1e-6:
            self._prompt_time = self._now
            self.status = ChallengeStatus("pending", self._steps[0].prompt)

    def _follow_pose(self, yaw: float, passive: State) -> Failure | None:
        pose = self._classify_pose(yaw)
        self._onset_time = min(self._onset_time, self._now)  # the first frame after a rest
        if pose != self._pose:
            if failure := self._complete_step(pose):
                return failure
        elif self._now - self._prompt_time > self.rules.rounds[-1].get_max_delay(pose):
            return "timeout"
        self._peak_yaw = max(self._peak_yaw, abs(yaw)) if pose != "center" else 0.0
        if abs(abs(yaw) - self._peak_yaw) <= self.rules.onset_threshold:
            self._onset_time = math.inf
        self._reveal_prompt()
        if self._steps:
            return None
        if passive == "live" and self._now - self._step_time >= self.rules.final_hold:
            self._finish(None)
        elif self._now - self._step_time > self.rules.live_timeout:
            return "not_live"
        return None

    def _classify_pose(self, yaw: float) -> Direction:
        """Between the two thresholds, the pose stays what it was."""
        is_absolute_turn = abs(yaw + self._resting_yaw) >= self.rules.min_absolute_turn
        if abs(yaw) >= self.rules.turn_threshold and is_absolute_turn:
            return "left" if yaw > 0 else "right"
        sign = {"left": 1, "center": 0, "right": -1}[self._pose]
        return self._pose if sign * yaw > self.rules.center_threshold else "center"

    def _complete_step(self, pose: Direction) -> Failure | None:
        """Check a change of pose against the current prompt and its response window."""
        rounds, delay = self.rules.rounds, self._now - self._prompt_time
        if delay < min(round_.min_delay for round_ in rounds):
            return "early_turn"  # Also before the prompt, when `delay` is -inf.
        if pose != self._steps.popleft().prompt:
            return "wrong_direction"
        round_ = rounds[self._round_index]
        response_delay = self._onset_time - self._prompt_time if round_.is_timed_by_onset else delay
        self._pose, self._step_time, self._prompt_time = pose, self._now, math.inf
        self._onset_time = self._now
        if round_.min_delay <= response_delay < round_.get_max_delay(pose):
            return None
        if self._round_index + 1 == len(rounds) or delay >= rounds[-1].get_max_delay(pose):
            return "timeout"
        self._start_round(self._round_index + 1)
        if pose != "center":
            self._steps.appendleft(Step("center", 0.0))
        return None


def apply_challenge(verdict: Verdict, status: ChallengeStatus) -> Verdict:
    """Combine the passive `verdict` with a challenge. Only a passed one keeps a `live`."""
    if status.state is None:
        return verdict
    verdict = verdict._replace(challenge=status.state, prompt=status.prompt)
    if status.state == "passed":
        return verdict._replace(assurance="challenge") if verdict.verdict == "live" else verdict
    if verdict.verdict == "spoof":
        return verdict
    reason = Reason.CHALLENGE_FAILED
    if status.state == "pending":
        reason = Reason.CHALLENGE_PENDING if verdict.faces else verdict.reason
    elif status.failure == "locked":
        reason = Reason.CHALLENGE_LOCKED
    elif status.failure == "second_face":
        reason = Reason.OTHER_FACE
    elif status.failure in ("not_live", "no_face") and verdict.verdict != "live":
        reason = verdict.reason
    faces = tuple(
        face._replace(verdict="unknown", reason=reason) if face.verdict == "live" else face
        for face in verdict.faces
    )
    return verdict._replace(verdict="unknown", reason=reason, faces=faces)
