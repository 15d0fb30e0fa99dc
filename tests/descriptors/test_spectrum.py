import numpy as np
from hypothesis import given
from scipy import ndimage

from edged.descriptors.median import compute_median_residual
from edged.descriptors.spectrum import compute_log_spectrum
from tests.images import draw_image


def test_a_literal_case():
    spot = np.full((8, 8), 10, np.uint8)
    spot[3, 4] = 110
    assert np.array_equal(compute_median_residual(spot), spot - 10)
    assert (
        compute_log_spectrum(spot).tolist() == [[4, 4, 4]] * 8
    )  # an impulse's is flat: log(101) = 4.6


@given(draw_image(max_size=140))
def test_the_residual_is_that_of_a_7x7_median(grey):
    expected = grey.astype(int) - ndimage.median_filter(grey, 7, mode="nearest")
    assert np.array_equal(compute_median_residual(grey), expected)


@given(draw_image(min_size=3))
def test_levels_follow_the_definition(grey):
    exact = np.log1p(np.abs(np.fft.fft2(compute_median_residual(grey).astype(float))))
    exact = exact[:, 1 : (grey.shape[1] + 1) // 2]
    is_unambiguous = np.abs(exact - np.round(exact)) > 1e-3  # float32 may round a tie the other way
    assert np.array_equal(
        compute_log_spectrum(grey)[is_unambiguous], exact.astype(int)[is_unambiguous]
    )
