import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.imaging.sampling import sample_square
from tests.images import draw_image


@given(draw_image((3,), max_size=70), st.integers(1, 40), st.data())
def test_pixels_are_rounded_means_of_nine_samples(frame, pixels, data):
    height, width = frame.shape[:2]
    side = data.draw(st.integers(1, min(height, width)))
    left, top = data.draw(st.integers(0, width - side)), data.draw(st.integers(0, height - side))
    offsets = (2 * np.arange(3 * pixels) + 1) * side // (6 * pixels)
    samples = frame[top + offsets][:, left + offsets].reshape(pixels, 3, pixels, 3, 3)
    expected = np.rint(samples.mean(axis=(1, 3)))
    assert np.array_equal(sample_square(frame, left, top, side, pixels), expected)
    assert frame.flags.writeable


@pytest.mark.parametrize("square", [(-1, 0, 4), (0, -1, 4), (7, 0, 4), (0, 5, 4), (0, 0, 0)])
def test_square_outside_the_frame_is_a_value_error(square):
    with pytest.raises(ValueError, match="outside"):
        sample_square(np.zeros((8, 10, 3), np.uint8), *square, 4)
