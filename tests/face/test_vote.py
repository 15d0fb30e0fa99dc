"""The rules of the verdict, as scripted scenarios."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.face.vote import Observation, Vote, decide_single_frame
from edged.protocol.verdict import Box, Reason

CENTRE_BOX, LARGE_BOX, TINY_BOX = (
    Box(100, 100, 150, 180),
    Box(400, 50, 300, 360),
    Box(500, 20, 20, 24),
)
LIVE, PHOTO = 4.0, -4.0


def observe(evidence, track=1, box=CENTRE_BOX, **fields):
    return Observation(track, box, evidence, **fields)


class Scenario:
    def __init__(self, fps):
        self.vote, self.fps, self.now = Vote(), fps, 0.0

    def run(self, seconds, *faces):
        """Return the verdict on each frame of the next `seconds`."""
        verdicts = []
        for _ in range(round(seconds * self.fps)):
            self.now += 1 / self.fps
            verdicts.append(self.vote.update(self.now, faces))
        return verdicts

    def measure_time_to_live(self, *faces, timeout=10):
        states = [verdict.verdict for verdict in self.run(timeout, *faces)]
        return states.index("live") / self.fps if "live" in states else math.inf


@pytest.fixture(params=[5, 30], ids="{} fps".format)
def scenario(request):
    return Scenario(request.param)


def get_states(verdicts):
    return {verdict.verdict for verdict in verdicts}


def test_a_track_starts_and_ends(scenario):
    assert {verdict.reason for verdict in scenario.run(1)} == {"no_face"}
    first, *_, last = scenario.run(1, observe(LIVE))
    assert (first.verdict, first.reason, last.verdict) == ("unknown", "collecting", "live")
    assert {verdict.reason for verdict in scenario.run(1)} == {"no_face"}
    assert scenario.run(1, observe(LIVE, track=2))[0].reason == "collecting"


def test_the_time_to_live_is_independent_of_the_frame_rate():
    for evidence in (LIVE, 1.2):
        slow, fast = (Scenario(fps).measure_time_to_live(observe(evidence)) for fps in (5, 30))
        assert 0.19 <= fast <= slow <= fast + 0.21


def test_marginal_evidence_is_slower_and_weak_evidence_is_never_live(scenario):
    assert (
        Scenario(scenario.fps).measure_time_to_live(observe(LIVE))
        < Scenario(scenario.fps).measure_time_to_live(observe(0.9))
        < 2
    )
    assert scenario.measure_time_to_live(observe(0.05)) == math.inf


@pytest.mark.parametrize("track", [1, 2], ids=["unnoticed by the tracker", "as a new track"])
@pytest.mark.parametrize("evidence", [PHOTO, -0.2])
def test_a_photo_swapped_in_loses_live_within_300_ms(scenario, track, evidence):
    assert scenario.run(5, observe(5.0))[-1].verdict == "live"
    after = scenario.run(5, observe(evidence, track))
    assert "live" not in get_states(after[math.floor(0.3 * scenario.fps) - 1 :])


@pytest.mark.parametrize(
    "photo",
    [observe(PHOTO, 2, LARGE_BOX), observe(None, 2, TINY_BOX, problem="too_small")],
    ids=["large", "tiny"],
)
def test_a_live_face_beside_a_photo_is_not_live(scenario, photo):
    scenario.run(1, observe(LIVE))
    verdicts = scenario.run(5, observe(LIVE), photo)
    assert "live" not in get_states(verdicts)
    assert verdicts[-1].reason == ("spoof" if photo.evidence else "other_face")
    assert len(verdicts[-1].faces) == 2


def test_a_photo_that_the_detector_misses_intermittently_still_counts(scenario):
    for _ in range(5):
        assert "live" not in get_states(
            scenario.run(0.2, observe(LIVE), observe(None, 2, TINY_BOX, problem="too_small"))
        )
        assert "live" not in get_states(scenario.run(0.4, observe(LIVE)))
    assert scenario.measure_time_to_live(observe(LIVE)) < 1


def test_two_live_faces_are_live(scenario):
    assert scenario.measure_time_to_live(observe(LIVE), observe(LIVE, 2, LARGE_BOX)) < 0.5


def test_a_frozen_feed_adds_no_evidence(scenario):
    scenario.run(1 / scenario.fps, observe(LIVE))
    assert "live" not in get_states(scenario.run(5, observe(LIVE, is_repeat=True)))


def test_a_face_is_not_live_until_it_has_moved(scenario):
    assert {v.reason for v in scenario.run(0.6, observe(LIVE, has_moved=False))} == {"collecting"}
    assert scenario.measure_time_to_live(observe(LIVE)) == 0


@pytest.mark.parametrize("problem", ["too_small", "too_dark", "blurred", "no_colour", "frozen"])
def test_a_gated_face_is_not_live_for_a_single_frame(scenario, problem):
    scenario.run(2, observe(LIVE))
    assert {(v.verdict, v.reason) for v in scenario.run(1, observe(None, problem=problem))} == {
        ("unknown", problem)
    }


def test_a_poor_image_gets_advice_instead_of_spoof(scenario):
    assert scenario.run(2, observe(PHOTO, problem="too_dark"))[-1][:2] == ("unknown", "too_dark")


@pytest.mark.parametrize("problem", [None, "too_dark", "too_small"])
def test_an_attack_is_suspected_whatever_its_image_quality(scenario, problem):
    assert not any(v.attack_suspected for v in scenario.run(1, observe(0.0, problem=problem)))
    verdicts = scenario.run(1, observe(PHOTO, 2, problem=problem))
    assert not verdicts[0].attack_suspected and verdicts[-1].attack_suspected
    assert not scenario.run(0.2)[-1].attack_suspected


@pytest.mark.parametrize("problem", ["too_dark", "too_bright", "blurred", "turned_away"])
def test_a_poor_image_is_never_live_at_once(scenario, problem):
    assert 0.6 <= scenario.measure_time_to_live(observe(9.0, problem=problem)) <= 1


def test_a_long_attack_is_not_live_on_one_second_of_high_scores(scenario):
    assert scenario.run(20, observe(-2.5))[-1].verdict == "spoof"
    for _ in range(10):
        assert "live" not in get_states(
            scenario.run(1, observe(LIVE)) + scenario.run(5, observe(-2.5))
        )


def test_a_marginal_photo_is_not_live_on_a_retry(scenario):
    for track, evidence in enumerate([0.1, 0.8, 0.1, 1.5]):
        assert "live" not in get_states(
            scenario.run(1.4, observe(evidence, track)) + scenario.run(2)
        )


def test_a_track_that_was_live_causes_no_caution_when_it_ends(scenario):
    scenario.run(2, observe(LIVE))
    scenario.run(2, observe(0.1))
    scenario.run(1)
    assert scenario.measure_time_to_live(observe(1.5, 2)) < 1


def test_caution_outlasts_the_track_and_expires(scenario):
    scenario.run(2, observe(PHOTO))
    scenario.run(2)
    assert scenario.measure_time_to_live(observe(1.5, 2), timeout=5) == math.inf
    assert scenario.run(0.2, observe(1.5, 2))[-1].reason == "cautious"
    scenario.run(1)
    assert 0.9 < scenario.measure_time_to_live(observe(LIVE, 3), timeout=2) < 1.5
    scenario.run(30)
    assert scenario.measure_time_to_live(observe(1.5, 4)) < 1


def test_live_rests_on_a_second_opinion_at_most_a_second_old(scenario):
    verdicts = scenario.run(3, observe(LIVE, score_time=0.0))
    assert "live" in get_states(verdicts[: scenario.fps])
    assert "live" not in get_states(verdicts[scenario.fps + 1 :])


def test_an_answer_uses_only_frames_after_the_request(scenario):
    scenario.run(2, observe(LIVE))
    request_time = scenario.now + 1e-3
    assert scenario.vote.get_verdict_since(request_time).verdict == "unknown"
    scenario.run(0.8, observe(LIVE, score_time=request_time - 0.1))
    assert scenario.vote.get_verdict_since(request_time).verdict == "unknown"
    scenario.run(0.8, observe(LIVE, score_time=scenario.now))
    assert scenario.vote.get_verdict_since(request_time).verdict == "live"


def test_a_clock_that_goes_back_drops_the_evidence_and_keeps_the_caution(scenario):
    scenario.run(1, observe(PHOTO))
    scenario.run(1)
    scenario.run(2, observe(LIVE, 2))
    scenario.now -= 1000
    assert scenario.measure_time_to_live(observe(LIVE, 2)) > 0.9


@pytest.mark.parametrize("evidence", [math.nan, math.inf])
def test_a_non_finite_score_is_an_error(scenario, evidence):
    assert scenario.run(2, observe(evidence))[-1][:2] == ("unknown", "error")
    assert decide_single_frame([observe(evidence)])[:2] == ("unknown", "error")


FRAMES = st.lists(
    st.tuples(
        st.floats(0, 0.4),
        st.dictionaries(st.integers(1, 3), st.none() | st.floats(-9, 9), max_size=3),
    ),
    max_size=60,
)


@given(FRAMES)
def test_live_always_has_every_face_judged_and_enough_frames(frames):
    vote, now = Vote(), 0.0
    for step, evidence_by_track in frames:
        now += step
        faces = [
            observe(e, t, problem=Reason.BLURRED if e is None else None)
            for t, e in evidence_by_track.items()
        ]
        verdict = vote.update(now, faces)
        assert isinstance(verdict.reason, Reason)
        if verdict.verdict == "live":
            assert evidence_by_track and None not in evidence_by_track.values()
            assert verdict.frames >= 3 and verdict.score >= 0.5
