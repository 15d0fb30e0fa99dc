import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import feature

from edged.descriptors.hog import compute_folded_hog, compute_gradient_cells, hog
from tests.images import draw_image


def test_a_literal_case():
    edge = np.array([[0, 0, 8, 8]] * 4, np.uint8)
    assert compute_gradient_cells(edge, 4).tolist() == [[[4, 0, 0, 0, 0, 0, 0, 0]]]
    assert compute_gradient_cells(edge.T, 4).tolist() == [[[0, 0, 0, 0, 4, 0, 0, 0]]]


@given(draw_image(min_size=9), st.sampled_from([3, 8, 9]))
def test_hog_equals_scikit_image(grey, cell):
    expected = feature.hog(grey, 8, (cell, cell), (1, 1), block_norm="L2")
    assert np.allclose(hog(grey, cell).ravel(), expected, atol=1e-4)


def test_folded_hog_attenuates_noise_and_is_mirror_symmetric():
    noise = np.random.default_rng(0).integers(100, 103, (16, 16), np.uint8)
    assert np.linalg.norm(compute_folded_hog(noise, 8), axis=2).max() < 0.3
    edge = np.zeros((16, 16), np.uint8)
    edge[:, :4] = 200
    for image in (edge, edge[:, ::-1]):
        assert np.allclose(np.linalg.norm(compute_folded_hog(image, 8), axis=2), 1, atol=0.02)


def test_every_gradient_is_binned_by_its_exact_angle():
    dy, dx = np.mgrid[-255:256, -255:256].reshape(2, -1)
    blocks = np.zeros((len(dx), 3, 3), np.uint8)  # Only each block's centre pixel is compared.
    blocks[:, 1, 0], blocks[:, 1, 2] = np.maximum(-dx, 0), np.maximum(dx, 0)
    blocks[:, 0, 1], blocks[:, 2, 1] = np.maximum(-dy, 0), np.maximum(dy, 0)
    bins = compute_gradient_cells(blocks.reshape(-1, 3), 1)[1::3, 1].argmax(axis=1)
    assert np.array_equal(bins, (np.degrees(np.arctan2(dy, dx)) + 1e-9) % 180 // 22.5)


def test_wide_image_does_not_overflow_the_histogram_index():
    grey = np.random.default_rng(0).integers(0, 256, (4, 4096), np.uint8)
    assert np.array_equal(hog(grey, 2)[:, -4:], hog(grey[:, -16:], 2)[:, -4:])
