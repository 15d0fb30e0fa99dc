import platform
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edged.descriptors.lbp import (
    FREQUENCY_OFFSET,
    compute_log_frequencies,
    convert_colour_planes,
    lbp,
)
from tests.images import draw_image

NEIGHBOURS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))


def count_reference_patterns(plane, margin):
    height, width = plane.shape
    if min(height, width) < 3:
        return np.zeros(256, int)
    level = np.minimum(plane[1:-1, 1:-1].astype(int) + margin, 255)
    codes = sum(
        (plane[1 + dy : height - 1 + dy, 1 + dx : width - 1 + dx] >= level) << bit
        for bit, (dy, dx) in enumerate(NEIGHBOURS)
    )
    return np.bincount(codes.ravel(), minlength=256)


def test_a_literal_case():
    plane = np.array([[9, 1, 5, 0], [1, 5, 6, 0], [7, 4, 5, 6]], np.uint8)
    assert np.flatnonzero(lbp(plane[None])[0]).tolist() == [0b10000000, 0b10101011]
    assert np.flatnonzero(lbp(plane[None], 2)[0]).tolist() == [0, 0b00101000]


@given(draw_image(), st.sampled_from([0, 3, 200]))
def test_counts_follow_the_definition(plane, margin):
    assert np.array_equal(lbp(plane[None], margin)[0], count_reference_patterns(plane, margin))


@given(draw_image((3,)))
def test_planes_equal_opencvs(bgr):
    spaces = [cv2.cvtColor(bgr, to) for to in (cv2.COLOR_BGR2HSV, cv2.COLOR_BGR2YCrCb)]
    difference = np.abs(
        convert_colour_planes(bgr) - np.dstack(spaces).transpose(2, 0, 1).astype(int)
    )
    difference[0] = np.minimum(difference[0], 180 - difference[0])
    assert difference.max() <= (
        platform.machine() != "x86_64"
    )  # OpenCV rounds HSV otherwise on Arm.


@given(draw_image((3,), min_size=3))
def test_frequencies_sum_to_one_and_are_mirror_invariant(bgr):
    log_frequencies = compute_log_frequencies(lbp(convert_colour_planes(bgr), 3))
    assert np.allclose(
        (np.exp(log_frequencies) - FREQUENCY_OFFSET).reshape(6, 144).sum(1), 1, atol=1e-4
    )
    assert np.allclose(
        log_frequencies,
        compute_log_frequencies(lbp(convert_colour_planes(bgr[:, ::-1]), 3)),
        atol=1e-5,
    )


def test_lbp_is_thread_safe():
    stacks = np.random.default_rng(0).integers(0, 256, (16, 6, 90, 91), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(lbp, stacks)), [lbp(stack) for stack in stacks])
