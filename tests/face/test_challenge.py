import itertools
import math
import random
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged import EdgedError, Liveness
from edged.demo.scene import render_frame
from edged.face.challenge import Challenge, ChallengeRules, PoseObservation, draw_steps
from edged.face.pose import measure_yaw

SIGNS = {"left": 1, "center": 0, "right": -1}
FAST_ROUND, SLOW_ROUND = ChallengeRules().rounds


class Person:
    """Takes each prompted pose `delay` seconds after its prompt."""

    def __init__(self, delay=0.5):
        self.delay, self.prompts = delay, [(-math.inf, "center")]

    def get_pose(self, now, prompt):
        if prompt != self.prompts[-1][1]:
            self.prompts.append((now, prompt))
        return next(pose for time, pose in reversed(self.prompts) if time + self.delay <= now)

    def __call__(self, now, prompt):
        return [PoseObservation(1, 0.4 * SIGNS[self.get_pose(now, prompt)], "live")]


def run_challenge(get_faces, challenge=None, start=0.0, fps=20, seed=0):
    """Return the final status and its time. `get_faces(seconds since start, prompt)`."""
    challenge = challenge or Challenge(generator=random.Random(seed))
    status, now = challenge.start(start), start
    for index in itertools.count():
        if status.state != "pending":
            return status, now
        now = start + index / fps
        status = challenge.update(now, get_faces(index / fps, status.prompt))


def change_faces(after, change):
    """A cooperative person, whose face is replaced by `change(face)` from `after` seconds on."""
    person = Person()
    return lambda now, prompt: (change if now >= after else lambda f: [f])(*person(now, prompt))


@given(st.integers(0, 999), st.floats(0.3, 0.8), st.sampled_from([8, 30]))
def test_prompt_response_passes_after_two_turns(seed, delay, fps):
    person = Person(delay)
    status, seconds = run_challenge(person, fps=fps, seed=seed)
    assert (status.state, len(person.prompts)) == ("passed", 1 + 4) and seconds < 8


@given(st.integers(0, 999), st.floats(1.3, 2.0))
def test_slow_response_passes_after_four_turns(seed, delay):
    person = Person(delay)
    assert run_challenge(person, seed=seed)[0].state == "passed"
    assert len(person.prompts) == 1 + 8


@pytest.mark.parametrize(
    ("get_faces", "failure"),
    [
        (lambda: Person(delay=0), "early_turn"),
        (lambda: Person(delay=3), "timeout"),
        (lambda: change_faces(0, lambda f: [f._replace(yaw=-f.yaw)]), "wrong_direction"),
        (lambda: change_faces(0, lambda f: [f._replace(yaw=0.55 * f.yaw)]), "timeout"),
        (lambda: change_faces(0, lambda f: [f._replace(yaw=0.4)]), "timeout"),
        (lambda: change_faces(1, lambda f: [f._replace(track=2)]), "track_changed"),
        (lambda: change_faces(1, lambda f: [f, f._replace(track=2)]), "second_face"),
        (lambda: change_faces(1, lambda f: [f._replace(passive="spoof")]), "spoof"),
        (lambda: change_faces(0, lambda f: [f._replace(passive="unknown")]), "not_live"),
        (lambda: change_faces(1, lambda f: []), "no_face"),
        (lambda: change_faces(0, lambda f: []), "no_face"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_each_violation_fails(get_faces, failure, seed):
    assert run_challenge(get_faces(), seed=seed)[0] == ("failed", None, failure)


def test_turn_during_a_pause_fails():
    seed = next(s for s in range(99) if draw_steps(FAST_ROUND, random.Random(s))[0].pause)
    sign = SIGNS[draw_steps(FAST_ROUND, random.Random(seed))[0].prompt]
    faces = change_faces(0.6, lambda face: [face._replace(yaw=0.4 * sign)])
    assert run_challenge(faces, seed=seed)[0].failure == "early_turn"


def test_sequences_are_equally_likely_and_bound_the_blind_odds():
    generator = random.Random(0)
    counts = Counter(tuple(draw_steps(FAST_ROUND, generator)) for _ in range(14_000))
    assert len(counts) == FAST_ROUND.sequence_count == 140
    assert 60 < min(counts.values()) < max(counts.values()) < 140
    assert 1 / FAST_ROUND.sequence_count + 1 / 2 / SLOW_ROUND.sequence_count < 0.01


def test_default_generator_is_not_seeded_by_the_random_module():
    def draw_prompts():
        random.seed(0)
        person = Person()
        run_challenge(person, Challenge())
        return tuple(person.prompts)

    assert len({draw_prompts() for _ in range(12)}) > 1


@pytest.mark.parametrize("seed", range(3))
def test_replay_of_a_passed_challenge_rarely_passes(seed):
    person = Person()
    assert run_challenge(person, seed=seed)[0].state == "passed"

    def replay(now, _):
        return person(now, person.prompts[-1][1])

    states = [run_challenge(replay, fps=10, seed=100 + n)[0].state for n in range(500)]
    assert states.count("passed") <= 10


def test_third_failure_locks_for_a_time_that_doubles():
    challenge, now = Challenge(), 0.0
    for _ in range(3):
        status, now = run_challenge(Person(delay=0), challenge, now)
        assert status.failure == "early_turn"
    for lockout in (30, 60, 120):
        assert challenge.start(now + lockout - 1) == ("failed", None, "locked")
        status, now = run_challenge(Person(delay=0), challenge, now + lockout + 0.1)
        assert status.failure == "early_turn"
    status, now = run_challenge(Person(), challenge, now + 241)
    assert status.state == "passed"
    status, now = run_challenge(Person(delay=0), challenge, now)
    assert challenge.start(now).state == "pending"


def test_abandoned_challenges_lock_but_an_empty_scene_does_not():
    challenge, now = Challenge(), 0.0
    for _ in range(5):
        status, now = run_challenge(lambda *_: [], challenge, now)
        assert status.failure == "no_face"
    for _ in range(3):
        assert challenge.start(now).state == "pending"
        for now in (now + 0.1, now + 0.3):  # noqa: B020
            challenge.update(now, [PoseObservation(1, 0.0, "live")])
    assert challenge.start(now).failure == "locked"
    assert challenge.start(0.0).failure == "locked"  # A clock that steps back does not unlock.


@pytest.mark.parametrize(
    ("delay", "faces"),
    [(2.1, [(1, "live")]), (0.1, []), (0.1, [(2, "live")]), (0.1, [(1, "spoof")]),
     (0.1, [(1, "live"), (2, "live")])],
)  # fmt: skip
def test_pass_holds_briefly_and_for_that_face_only(delay, faces):
    challenge = Challenge()
    _, now = run_challenge(Person(), challenge)
    assert challenge.update(now + 0.05, [PoseObservation(1, None, "live")]).state == "passed"
    observations = [PoseObservation(track, None, state) for track, state in faces]
    assert challenge.update(now + delay, observations).state is None


FACES = st.builds(
    PoseObservation, st.integers(1, 2), st.none() | st.floats(-1, 1), st.just("unknown")
)


@given(st.lists(st.lists(FACES, max_size=2), min_size=1), st.integers(0, 999))
def test_any_input_ends_in_time_and_none_passes_without_a_passive_live(frames, seed):
    cycle = itertools.cycle(frames)
    status, seconds = run_challenge(lambda *_: next(cycle), seed=seed)
    assert status.state == "failed" and seconds <= ChallengeRules().max_duration + 0.1


@given(st.floats(-math.pi, math.pi), st.floats(0.3, 1), st.floats(0.5, 5))
def test_yaw_does_not_grow_under_roll_foreshortening_or_scale(roll, width_ratio, scale):
    landmarks = np.array([[-30, 0], [30, 0], [12, 35], [-22, 60], [22, 60]], float)
    rotation = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])
    assert measure_yaw(scale * landmarks @ rotation + 100) == pytest.approx(0.2)
    assert 0 < measure_yaw(scale * landmarks * (width_ratio, 1) @ rotation) <= 0.2 + 1e-9


def run_pipeline(liveness, subject="live", mirror=False, fps=10):
    """Return every verdict of one challenge on the simulated scene."""
    person, yaw, verdicts = Person(0.4), 0.0, []
    liveness.start_challenge(0.0)
    while not verdicts or verdicts[-1].challenge == "pending":
        now = len(verdicts) / fps
        pose = person.get_pose(now, verdicts[-1].prompt if verdicts else "center")
        yaw += np.clip(40 * SIGNS[pose] - yaw, -150 / fps, 150 / fps)
        frame = render_frame(subject, now, person=2, yaw=yaw, width=640)
        verdicts.append(liveness.update(cv2.flip(frame, 1) if mirror else frame, now))
    return verdicts


@pytest.mark.parametrize("mirror", [False, True])
def test_turning_head_passes_on_one_track(weights, mirror):
    *pending, last = run_pipeline(Liveness(flip=mirror), mirror=mirror)
    assert (last.verdict, last.assurance, last.challenge) == ("live", "challenge", "passed")
    assert {verdict.verdict for verdict in pending} == {"unknown"}
    assert len({face.track for verdict in (*pending, last) for face in verdict.faces}) == 1


def test_mirrored_frames_fail_without_flip(weights):
    last = run_pipeline(Liveness(), mirror=True)[-1]
    assert (last.verdict, last.reason, last.challenge) == ("unknown", "challenge_failed", "failed")


def test_steered_video_on_a_tablet_fails_the_passive_check(weights):
    verdicts = run_pipeline(Liveness(), "tablet")
    assert verdicts[-1].challenge == "failed" and "live" not in {v.verdict for v in verdicts}


def test_challenge_needs_yunet():
    with pytest.raises(EdgedError, match="edged models fetch"):
        Liveness().start_challenge(0.0)
