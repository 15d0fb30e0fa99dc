from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.bench.reference_wcbf import compute_reference_wcbf
from edged.descriptors.wcbf import get_margin, wcbf


def generate_noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def assert_equal_within_rounding(actual, expected):
    """A pixel within 1e-5 of a bin's edge may fall on either side."""
    assert actual.sum() == expected.sum()
    assert np.abs(actual - expected).sum() <= 4 + expected.sum() // 1000


@pytest.mark.parametrize("count", [wcbf, compute_reference_wcbf])
def test_a_literal_case(count):
    # Only the two middle pixels are two steps from the border. The left one is a bright dot: it is
    # excited downwards and stands out from its ring (bit 4), whose north and south differ (bit 2).
    # The right one is beside the dot, so is excited upwards, and its east and west differ (bit 0).
    grey = np.array(
        [
            [100, 100, 140, 100, 100, 100],
            [100, 100, 100, 100, 100, 100],
            [100, 100, 200, 100, 100, 60],
            [100, 100, 100, 100, 100, 100],
            [100, 100, 100, 100, 100, 100],
        ],
        np.uint8,
    )
    expected = np.zeros((3, 32), int)
    expected[0, 0b10100] = expected[2, 0b00001] = 1
    assert np.array_equal(count(grey, 30, sigma=0.5, levels=3, gain=4), expected)


@pytest.mark.parametrize(("row", "column", "pattern"), [(1, 3, 2), (3, 1, 2), (1, 1, 8), (3, 3, 8)])
def test_diagonals_are_interpolated_and_count_anticlockwise(row, column, pattern):
    grey = np.zeros((5, 5), np.uint8)
    grey[row, column] = 100  # Its weight in the neighbour is (2 - sqrt(2))² = 0.343.
    assert wcbf(grey, 34, sigma=0.5, levels=1).argmax() == pattern
    assert wcbf(grey, 35, sigma=0.5, levels=1).argmax() == 0


def test_a_difference_equal_to_the_threshold_sets_the_bit():
    ramp = np.tile(np.arange(0, 50, 10, dtype=np.uint8), (5, 1))
    assert wcbf(ramp, 40, sigma=0.5, levels=1).argmax() == 1
    assert wcbf(ramp, 40.5, sigma=0.5, levels=1).argmax() == 0


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    seed=st.integers(0, 1000),
    threshold=st.integers(0, 90),
    sigma=st.floats(0.4, 3),
    radius=st.integers(1, 5),
    levels=st.sampled_from([1, 9, 27, 45]),
    gain=st.floats(0.1, 30),
    masked=st.sampled_from([None, 5, 128, 250]),
)
def test_wcbf_equals_the_reference(shape, seed, threshold, masked, **options):
    grey = generate_noise(shape, seed)
    options["mask"] = None if masked is None else generate_noise(shape, seed + 1) > masked
    threshold += 0.37
    assert_equal_within_rounding(
        wcbf(grey, threshold, **options), compute_reference_wcbf(grey, threshold, **options)
    )


@pytest.mark.parametrize("level", [0, 1, 128, 255])
def test_flat_image_falls_in_the_middle_level(level):
    counts = wcbf(np.full((21, 33), level, np.uint8), 0.5, levels=45, gain=8)
    assert counts[22, 0] == counts.sum() == 11 * 23


def test_extremes_fall_in_the_outer_levels():
    dots = np.where(generate_noise((40, 41)) > 128, 255, 0).astype(np.uint8)
    counts = wcbf(dots, 9.5, levels=255, gain=1e9)
    assert counts[0].sum() + counts[-1].sum() == 30 * 31


@pytest.mark.parametrize(
    "view", [np.transpose, lambda a: a[::2, ::3], lambda a: a[::-1], lambda a: a[3:-4, 5:-1]]
)
def test_strided_views(view):
    grey, mask = view(generate_noise((91, 103))), view(generate_noise((91, 103), 1) > 99)
    counts = wcbf(grey, 20.3, mask=mask)
    assert np.array_equal(counts, wcbf(grey.copy(), 20.3, mask=mask.copy()))
    assert_equal_within_rounding(counts, compute_reference_wcbf(grey, 20.3, mask=mask))


def test_nothing_beyond_the_margin_of_the_mask_matters():
    grey, other, mask = (
        generate_noise((80, 90)),
        generate_noise((80, 90), 1),
        np.zeros((80, 90), bool),
    )
    mask[30:50, 20:60] = True
    margin = get_margin(1.5, 2)
    region = np.s_[30 - margin : 50 + margin, 20 - margin : 60 + margin]
    other[region] = grey[region]
    assert np.array_equal(wcbf(grey, 20, mask=mask), wcbf(other, 20, mask=mask))
    assert wcbf(grey, 20, mask=mask).sum() == mask.sum()
    assert grey.flags.writeable


@pytest.mark.parametrize(
    ("grey", "options"),
    [
        (generate_noise((20, 20, 3)), {}),
        (np.zeros((20, 20), np.uint16), {}),
        (generate_noise((20, 20)), {"mask": np.ones((20, 21), bool)}),
        (generate_noise((20, 20)), {"levels": 8}),
        (generate_noise((20, 20)), {"levels": -1}),
        (generate_noise((20, 20)), {"sigma": 0}),
        (generate_noise((20, 20)), {"radius": 0}),
        (generate_noise((20, 20)), {"gain": float("nan")}),
    ],
)
def test_bad_arguments_never_reach_the_kernel(grey, options):
    with pytest.raises(ValueError):
        wcbf(grey, 5, **options)


def test_wcbf_is_thread_safe():
    scans = [generate_noise((120, 131), seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        concurrent = list(pool.map(lambda grey: wcbf(grey, 20), scans))
    assert np.array_equal(concurrent, [wcbf(grey, 20) for grey in scans])
