import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.datasets.recording import Recording
from edged.training.site import validation
from edged.training.site.features import ROW_DTYPE, SiteSamples


def create_fit(live_scores, attack_scores, starter=3.0, seconds=1.0):
    """One recording of four frames per score. An attack has its score only without its type."""
    live = np.repeat([True, False], [len(live_scores), len(attack_scores)])
    recordings = [Recording(str(index), (), is_live) for index, is_live in enumerate(live)]
    rows = np.zeros(4 * len(live), ROW_DTYPE)
    rows["recording"], rows["has_colour"] = np.arange(len(rows)) // 4, True
    rows["seconds"], rows["starter"] = np.arange(len(rows)) % 4 / 3 * seconds, starter
    scores, live = np.repeat([*live_scores, *attack_scores], 4).astype(np.float32), live.repeat(4)
    by_group = np.where(live, scores, -1)
    fit = validation.SiteFit(
        None, None, by_group, by_group, np.where(live, np.nan, scores), by_group
    )
    return SiteSamples(recordings, None, rows), fit


SCORES = st.lists(st.floats(-2, 2, width=32), min_size=1, max_size=6)


@given(SCORES, SCORES, st.integers(3, 50))
def test_no_held_out_attack_passes_and_fewer_groups_never_lower_the_threshold(
    live_scores, attack_scores, group_count
):
    samples, fit = create_fit(live_scores, attack_scores)
    fewer, more = (validation.choose_thresholds(samples, fit, count) for count in (3, group_count))
    assert fewer.verifier >= more.verifier >= more.held_out > max(0, *attack_scores)
    attempts = validation.list_attempts(samples, fit, more)
    assert not any(attempt.is_accepted for attempt in attempts[len(live_scores) :])


def test_a_hard_attack_type_costs_live_attempts():
    samples, fit = create_fit([0.9, 0.4], [0.5, -0.8])
    thresholds = validation.choose_thresholds(samples, fit, 3)
    attempts = validation.list_attempts(samples, fit, thresholds)
    assert [attempt.is_accepted for attempt in attempts] == [True, False, False, False]


@pytest.mark.parametrize(("seconds", "expected"), [(0.6, 2), (5, 2), (6.1, 4), (30, 8)])
def test_a_long_recording_is_several_attempts(seconds, expected):
    samples, fit = create_fit([1], [-1], seconds=seconds)
    thresholds = validation.choose_thresholds(samples, fit, 3)
    assert len(validation.list_attempts(samples, fit, thresholds)) == expected


def test_the_veto_yields_only_where_the_starter_rejects_the_sites_people():
    def get_veto(starter):
        return validation.choose_thresholds(*create_fit([1], [-1], starter), 3).veto

    assert get_veto(4.0) == -2
    assert get_veto(-3.0) == -3
    assert get_veto([0, 4] * 4) == -4
    assert get_veto(np.nan) is None
