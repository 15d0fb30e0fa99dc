"""Downsampling a square region of a frame."""

import functools

import numpy as np

from edged.imaging.arrays import Image, Ints
from edged.imaging.jit import kernel


def sample_square(frame: Image, left: int, top: int, side: int, pixels: int) -> Image:
    """Resample the square of `side` px at (`left`, `top`) of a BGR frame to (pixels, pixels, 3).

    Each output pixel is the rounded mean of 3x3 samples of its area. The cost hardly depends on
    `side`, and the result is the same on every processor.
    """
    height, width, channel_count = frame.shape
    if not (channel_count == 3 and 0 <= left < left + side <= width and 0 <= top <= height - side):
        raise ValueError(
            f"a square of {side} at ({left}, {top}) is outside the frame {frame.shape}"
        )
    rows = np.ascontiguousarray(frame, np.uint8).reshape(height, -1)
    rows.flags.writeable = False  # One compiled signature then serves read-only frames too.
    crop = np.empty((pixels, pixels, 3), np.uint8)
    _sample_rows(rows, left, top, _get_sample_offsets(side, pixels), *_allocate_sums(side),
                 *_allocate_sums(pixels), crop.reshape(pixels, -1))  # fmt: skip
    return crop


def _allocate_sums(pixel_count: int) -> tuple[Ints, Ints]:
    """Return a uint16 row of B, G, R sums, and a view of it with one uint64 per pixel.

    A uint64 also overlaps the next pixel's first sum, so the row has one spare element. Adding two
    adds all channels at once, since no 16-bit sum is large enough to carry into the next.
    """
    sums = np.empty(3 * pixel_count + 1, np.uint16)
    return sums, np.ndarray(pixel_count, np.uint64, sums, 0, (6,))


@functools.lru_cache(maxsize=256)
def _get_sample_offsets(side: int, pixels: int) -> Ints:
    """Return 3 * `pixels` offsets. Unsigned indices spare Numba's test for a negative one."""
    return ((2 * np.arange(3 * pixels) + 1) * side // (6 * pixels)).astype(np.uint32)


@kernel
def _sample_rows(
    rows: Image,
    left: int,
    top: int,
    offsets: Ints,
    column_sums: Ints,
    packed_column_sums: Ints,
    area_sums: Ints,
    packed_area_sums: Ints,
    crop: Image,
) -> None:
    u16, u32 = np.uint16, np.uint32
    for y in range(len(crop)):
        upper = rows[top + offsets[3 * y], 3 * left :]
        middle = rows[top + offsets[3 * y + 1], 3 * left :]
        lower = rows[top + offsets[3 * y + 2], 3 * left :]
        for i in range(len(column_sums) - 1):
            column_sums[i] = u16(upper[i]) + u16(middle[i]) + u16(lower[i])
        for x in range(len(crop)):
            first, second, third = offsets[3 * x], offsets[3 * x + 1], offsets[3 * x + 2]
            packed_area_sums[x] = (
                packed_column_sums[first] + packed_column_sums[second] + packed_column_sums[third]
            )
        output = crop[y]
        for i in range(len(output)):
            output[i] = u32(u32(u16(area_sums[i] + 4)) * u32(7282)) >> 16  # 7282 / 65536 = 1 / 9
