import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.datasets.recording import Recording
from edged.evaluation.attempts import Attempt, average_summaries, summarize_attempts
from edged.metrics.rates import Trial, Trials
from edged.protocol.verdict import Verdict


def build_trials(group, name, live, scores, attack=""):
    recording = Recording(name, (), live, attack=attack)
    for score in scores:
        state = "unknown" if score is None else "live" if score >= 0.5 else "spoof"
        yield Trial(group, recording, Verdict(state, "any", score))


def test_rates_of_a_literal_example():
    rates = Trials(
        [
            *build_trials("a", "1", True, [0.9, 0.8, 0.2, None]),
            *build_trials("a", "2", False, [0.6, 0.1], "print"),
            *build_trials("a", "3", False, [0.1, None], "phone"),
            *build_trials("b", "4", True, [0.9] * 20),
            *build_trials("b", "5", False, [0.3] * 20, "phone"),
        ]
    ).compute_error_rates([0.0])
    assert (rates.apcer, rates.bpcer, rates.hter) == pytest.approx((0.125, 0.25, 0.1875))
    assert rates.apcer_by_attack == {"phone": 0, "print": 0.5}
    assert (rates.worst_apcer, rates.acer) == pytest.approx((0.5, 0.375))
    assert (rates.live_called_spoof, rates.attacks_unjudged) == pytest.approx((0.125, 0.125))
    assert rates.apcer_among_judged == pytest.approx(1 / 6)
    assert rates.bpcer_at_apcer == pytest.approx({"0": 0.25})


SCORES = st.lists(st.none() | st.integers(0, 20).map(lambda n: n / 20), min_size=1, max_size=30)


@given(SCORES, SCORES, st.sampled_from([0, 0.1, 0.5, 1]))
def test_bpcer_at_apcer_equals_an_exhaustive_threshold_search(live, attacks, limit):
    def compute_acceptance(scores, threshold):
        return np.mean([score is not None and score >= threshold for score in scores])

    expected = min(
        1 - compute_acceptance(live, threshold)
        for threshold in np.arange(22) / 20
        if compute_acceptance(attacks, threshold) <= limit
    )
    columns = Trials([*build_trials("", "1", True, live), *build_trials("", "2", False, attacks)])
    (actual,) = columns.compute_error_rates([limit]).bpcer_at_apcer.values()
    assert actual == pytest.approx(expected)


def test_intervals_depend_on_the_recording_count_only():
    def compute_interval(recordings, frames):
        trials = (
            t for n in range(recordings) for t in build_trials("", f"{n}", False, [n % 2] * frames)
        )
        return Trials(trials).compute_error_rates().apcer_interval

    assert compute_interval(1, 500) is None
    assert compute_interval(4, 1) == pytest.approx(compute_interval(4, 500)) == (0, 1)
    assert compute_interval(400, 1) == pytest.approx((0.45, 0.55), abs=0.01)


def test_attempt_summary():
    person, photo = Recording("1", (), True), Recording("2", (), False)
    times = [(person, 0.3, None), (person, 2.5, 0.4), (photo, None, 0.2), (photo, 7.0, None)]
    rates = summarize_attempts([Attempt(*attempt, False) for attempt in times])
    assert (rates.live_in_time, rates.live_ever, rates.live_called_spoof) == (0.5, 1, 0.5)
    assert (rates.attacks_passed, rates.attacks_passed_late) == (0.5, 0.5)
    assert rates.median_seconds_to_live == 1.4


def test_cameras_have_equal_weight_regardless_of_attempt_count():
    attack = Recording("a", (), False)
    passed, stopped = Attempt(attack, 1.0, None, False), Attempt(attack, None, 0.2, False)
    mean = average_summaries([summarize_attempts([passed]), summarize_attempts([stopped] * 9)])
    assert (mean.attacks, mean.attacks_passed, mean.live_in_time) == (10, 0.5, None)
