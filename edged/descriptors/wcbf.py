"""Weber centralized binary fusion (Asera and Aritsugi 2019, doi:10.1587/transinf.2019EDL8044)."""

import functools
import math

import numpy as np

from edged.descriptors.plan import Runner, run_now
from edged.imaging.arrays import Flags, Floats, Image, Ints
from edged.imaging.jit import kernel

PATTERN_COUNT = 32
CHUNK = 1024
"""Pixels processed at a time, so that every buffer stays in a Cortex-A53's 32 kB cache."""


def wcbf(
    grey: Image,
    threshold: float | Floats,
    *,
    sigma: float = 1.5,
    radius: int = 2,
    levels: int = 27,
    gain: float = 1.0,
    mask: Flags | None = None,
    run: Runner = run_now,
) -> Ints:
    """Return `levels`x32 int32 counts of an HxW uint8 image's pixels, by excitation and pattern.

    The excitation is arctan(`gain` * LoG / pixel), where a black pixel counts as 1. It is quantised
    into an odd number of equal steps, of which the middle one contains zero. The pattern has eight
    interpolated neighbours on a circle, from the right-hand one anticlockwise. Bits 0 to 3 are set
    where opposite neighbours differ by at least `threshold` grey levels, and bit 4 where the pixel
    differs by as much from the mean of all nine. In a `Plan`, a `threshold` that changes between
    executions is a float64 array of one element.

    Only pixels inside the HxW `mask` and at least `get_margin` from the border are counted. The
    counts are invariant to a rotation by 180°, and to exposure if `threshold` is proportional to
    it; never to scale.
    """
    if grey.ndim != 2 or grey.dtype != np.uint8:
        raise ValueError(f"grey must be HxW uint8, got {grey.shape} {grey.dtype}")
    if mask is not None and mask.shape != grey.shape:
        raise ValueError(f"mask must have the shape of grey, {grey.shape}, got {mask.shape}")
    if not (sigma > 0 and radius >= 1 and levels % 2 and 0 < levels < 256 and math.isfinite(gain)):
        raise ValueError(
            "sigma and radius must be positive, gain finite, and levels odd and below 256, got "
            f"{sigma=}, {radius=}, {gain=}, {levels=}"
        )
    counts = np.zeros((levels, PATTERN_COUNT), np.int32)
    margin = get_margin(sigma, radius)
    if min(grey.shape) > 2 * margin:
        interior = np.s_[margin:-margin, margin:-margin]
        is_counted = np.zeros(grey.shape, np.uint8)
        is_counted[interior] = 1 if mask is None else mask[interior]
        pixels = np.ascontiguousarray(grey).reshape(-1)
        pixels.flags.writeable = False  # One compiled signature then serves Pillow's arrays too.
        run(
            _count_codes,
            pixels, is_counted.reshape(-1), grey.shape[1], margin, *_get_filter_taps(sigma),
            float(gain), int(radius), np.asarray(threshold, np.float64).reshape(1),
            np.empty((4, CHUNK + 2 * margin), np.float32), np.empty(CHUNK, np.uint8),
            np.empty(CHUNK, np.uint16), np.empty((4, counts.size + 1), np.int32),
            counts.reshape(-1),
        )  # fmt: skip
    return counts


def get_margin(sigma: float, radius: int) -> int:
    """Return the distance in pixels up to which `wcbf` reads around a pixel."""
    return max(math.ceil(3 * sigma), radius)


@functools.lru_cache(maxsize=32)
def _get_filter_taps(sigma: float) -> tuple[Floats, Floats]:
    """Return halves of the even filters g and d with LoG(x, y) = d(x) g(y) + g(x) d(y)."""
    extent = get_margin(sigma, 0)
    exponent = np.arange(-extent, extent + 1) ** 2 / (2 * sigma**2)
    gaussian = np.exp(-exponent)
    derivative = (exponent - 0.5) * gaussian / (math.pi * sigma**4)
    # Truncated and sampled, the filter would respond to constant brightness.
    derivative -= gaussian * derivative.sum() / gaussian.sum()
    return gaussian[extent:].astype(np.float32), derivative[extent:].astype(np.float32)


@kernel(fastmath={"contract", "nnan", "nsz"})
def _count_codes(
    grey: Image,
    is_counted: Image,
    width: int,
    margin: int,
    gaussian: Floats,
    derivative: Floats,
    gain: float,
    radius: int,
    threshold: Floats,
    scratch: Floats,
    patterns: Image,
    codes: Ints,
    tallies: Ints,
    counts: Ints,
) -> None:
    # The casts keep Numba from widening to 64 bits, which would halve the lanes of a vector.
    f32, i32, u8, u16 = np.float32, np.int32, np.uint8, np.uint16
    extent, levels, limit = len(gaussian) - 1, len(counts) // PATTERN_COUNT, f32(threshold[0])
    smoothed, differentiated, response, ring_sum = scratch[0], scratch[1], scratch[2], scratch[3]
    # Neighbouring pixels often share a code; four tallies keep their increments independent.
    first, second, third, fourth = tallies[0], tallies[1], tallies[2], tallies[3]
    for index in range(len(first)):
        first[index] = second[index] = third[index] = fourth[index] = 0
    discard_code, levels_per_radian, middle = (
        u16(len(counts)),
        f32(levels / np.pi),
        i32(levels >> 1),
    )
    # A diagonal neighbour lies between four pixels, `near` or `near + 1` away on each axis.
    near = np.int64(radius * math.sqrt(0.5))
    far_weight = radius * math.sqrt(0.5) - near
    inner, outer = f32((1 - far_weight) * (1 - far_weight)), f32(far_weight * far_weight)
    side = f32(far_weight * (1 - far_weight))

    # Chunks of the flat image keep vectors full, and need no handling of row ends.
    start, end = margin * width + margin, len(grey) - margin * width - margin
    while start < end:
        if not is_counted[start]:
            start += 1
            continue
        size = CHUNK if end - start > CHUNK else end - start

        row = grey[start - extent :]
        g, d = gaussian[0], derivative[0]
        for i in range(size + 2 * extent):
            smoothed[i], differentiated[i] = g * f32(row[i]), d * f32(row[i])
        for tap in range(1, extent + 1):
            up, down = grey[start - extent - tap * width :], grey[start - extent + tap * width :]
            g, d = gaussian[tap], derivative[tap]
            for i in range(size + 2 * extent):
                pair = f32(u16(up[i] + down[i]))
                smoothed[i] += g * pair
                differentiated[i] += d * pair

        right, left = grey[start + radius :], grey[start - radius :]
        up, down = grey[start - radius * width :], grey[start + radius * width :]
        for i in range(size):
            east, west, north, south = f32(right[i]), f32(left[i]), f32(up[i]), f32(down[i])
            ring_sum[i] = east + west + north + south
            patterns[i] = u8(abs(east - west) >= limit) | u8(abs(north - south) >= limit) << 2
        for dx in range(1, -2, -2):
            step, bit = near * (dx - width), u8(5 - 3 * dx)
            a0, a1 = grey[start + step :], grey[start + step + dx :]
            a2, a3 = grey[start + step - width :], grey[start + step + dx - width :]
            b0, b1 = grey[start - step :], grey[start - step - dx :]
            b2, b3 = grey[start - step + width :], grey[start - step - dx + width :]
            for i in range(size):
                above = inner * f32(a0[i]) + side * f32(u16(a1[i] + a2[i])) + outer * f32(a3[i])
                below = inner * f32(b0[i]) + side * f32(u16(b1[i] + b2[i])) + outer * f32(b3[i])
                ring_sum[i] += above + below
                patterns[i] |= bit if abs(above - below) >= limit else u8(0)

        for i in range(size):
            response[i] = 0
        for tap in range(extent + 1):
            weight = f32(gain if tap else gain / 2)  # The middle tap is added twice.
            g, d = gaussian[tap] * weight, derivative[tap] * weight
            s0, s1 = smoothed[extent - tap :], smoothed[extent + tap :]
            d0, d1 = differentiated[extent - tap :], differentiated[extent + tap :]
            for i in range(size):
                response[i] += d * (s0[i] + s1[i]) + g * (d0[i] + d1[i])

        centre, selected = grey[start:], is_counted[start:]
        for i in range(size):
            pixel = f32(centre[i])
            differs = abs(f32(8) * pixel - ring_sum[i]) >= f32(9) * limit
            rise, run = abs(response[i]), pixel if pixel > f32(1) else f32(1)
            # A call to arctan would not vectorise. This polynomial is within 1.2e-5 of it on
            # [0, 1] (Abramowitz and Stegun, 4.4.47).
            t = (run if rise > run else rise) / (rise if rise > run else run)
            s = t * t
            tail = f32(0.1801410) + s * (f32(-0.0851330) + s * f32(0.0208351))
            angle = t * (f32(0.9998660) + s * (f32(-0.3302995) + s * tail))
            angle = f32(np.pi / 2) - angle if rise > run else angle
            steps = i32(angle * levels_per_radian + f32(0.5))
            steps = steps if steps < middle else middle
            level = i32(middle - steps) if response[i] < f32(0) else i32(middle + steps)
            code = u16(u16(level * PATTERN_COUNT) | u16(u8(differs) << 4) | patterns[i])
            codes[i] = code if selected[i] else discard_code
        for i in range(size >> 2):
            first[codes[4 * i]] += 1
            second[codes[4 * i + 1]] += 1
            third[codes[4 * i + 2]] += 1
            fourth[codes[4 * i + 3]] += 1
        for i in range(size & -4, size):
            first[codes[i]] += 1
        start += size

    for index in range(len(counts)):
        counts[index] = first[index] + second[index] + third[index] + fourth[index]
