"""Colour local binary patterns (Ojala et al. 2002, doi:10.1109/TPAMI.2002.1017623)."""

import numpy as np

from edged.descriptors.plan import Runner, run_now
from edged.imaging.arrays import Floats, Image, Ints
from edged.imaging.jit import kernel

PLANE_COUNT, BIN_COUNT = 6, 256
LUMA_PLANE = 3
FREQUENCY_OFFSET = 1e-3
"""Added to a bin's relative frequency before the logarithm."""
CHUNK = 1024
"""Pixels converted at a time. Constant offsets let the compiler rule out overlapping arrays."""

_BITS = np.arange(BIN_COUNT)[:, None] >> np.arange(8) & 1
_MIRRORED_CODES = _BITS[:, [4, 3, 2, 1, 0, 7, 6, 5]] @ (1 << np.arange(8))
_FOLDED_BINS = np.unique(np.minimum(np.arange(BIN_COUNT), _MIRRORED_CODES), return_inverse=True)[
    1
].astype(np.uint16)
FOLDED_BIN_COUNT = int(_FOLDED_BINS.max()) + 1


def convert_colour_planes(bgr: Image, run: Runner = run_now) -> Image:
    """Return the 6xHxW planes H, S, V, Y, Cr, Cb of an HxWx3 BGR image, all uint8.

    The values equal those of OpenCV's 8-bit conversions, so hue is in [0, 180).
    """
    height, width, _ = bgr.shape
    planes = np.empty((PLANE_COUNT, height * width), np.uint8)
    pixels = np.ascontiguousarray(bgr, np.uint8).reshape(-1)
    run(_convert_pixels, pixels, np.empty(3 * CHUNK, np.uint8), planes)
    return planes.reshape(PLANE_COUNT, height, width)


def lbp(planes: Image, margin: int = 0, run: Runner = run_now) -> Ints:
    """Return Px256 int32 counts of the 3x3 patterns at the interior pixels of PxHxW uint8 planes.

    A bit is set where the neighbour is at least the centre plus `margin` (capped at 255). Bit 0 is
    the right-hand neighbour and the others follow anticlockwise. With no margin the counts are
    invariant to any increasing change of brightness; a margin ignores sensor noise instead. They
    are never invariant to rotation or scale.
    """
    plane_count, height, width = planes.shape
    counts = np.zeros((plane_count, BIN_COUNT), np.int32)
    if min(height, width) >= 3:
        rows = np.ascontiguousarray(planes, np.uint8).reshape(plane_count, -1)
        codes = np.empty((height - 2) * width - 2, np.uint8)
        run(_count_patterns, rows, width, margin, codes, np.empty(4 * BIN_COUNT, np.int32), counts)
    return counts


def compute_log_frequencies(counts: Ints, run: Runner = run_now, *, fold: bool = True) -> Floats:
    """Return log(relative frequency + 0.001) of each row of int32 `counts`, as flat float32.

    With `fold`, the rows are `lbp`'s 256 bins, and left-right mirror images share one of 144 bins.
    """
    bins = _FOLDED_BINS if fold else np.arange(counts.shape[1], dtype=_FOLDED_BINS.dtype)
    frequencies = np.empty((len(counts), FOLDED_BIN_COUNT if fold else len(bins)), np.float32)
    run(_fold_counts, counts, bins, frequencies)
    run(np.log, frequencies, frequencies)
    return frequencies.ravel()


@kernel
def _fold_counts(counts: Ints, bins: Ints, frequencies: Floats) -> None:
    for row in range(len(counts)):
        total = 0
        for code in range(len(bins)):
            total += counts[row, code]
        weight = np.float32(1 / total if total else 1.0)
        for index in range(frequencies.shape[1]):
            frequencies[row, index] = FREQUENCY_OFFSET
        for code in range(len(bins)):
            frequencies[row, bins[code]] += np.float32(counts[row, code]) * weight


@kernel(fastmath={"contract", "nnan", "nsz"})
def _convert_pixels(bgr: Image, channels: Image, planes: Image) -> None:
    # OpenCV's fixed-point arithmetic, in float32. Every value fits in 24 bits, so it is exact.
    # Numba would widen integers to 64 bits, which halves the lanes of a vector.
    i32, f32 = np.int32, np.float32
    one, half = f32(1), f32(0.5)
    for start in range(0, planes.shape[1], CHUNK):
        source, hue = bgr[3 * start :], planes[0, start : start + CHUNK]
        saturation, value, luma = planes[1, start:], planes[2, start:], planes[3, start:]
        red_difference, blue_difference = planes[4, start:], planes[5, start:]
        for i in range(len(hue)):
            channels[i] = source[3 * i]
            channels[i + CHUNK] = source[3 * i + 1]
            channels[i + 2 * CHUNK] = source[3 * i + 2]
        for i in range(len(hue)):
            b, g, r = f32(channels[i]), f32(channels[i + CHUNK]), f32(channels[i + 2 * CHUNK])
            high, low = (b, g) if b > g else (g, b)
            high, low = r if r > high else high, r if r < low else low
            span = high - low
            sector = b - r + f32(2) * span if high == g else r - g + f32(4) * span
            sector = g - b if high == r else sector
            # Division gives the entries of OpenCV's reciprocal tables, and a look-up would not
            # vectorise.
            per_span = f32(i32(f32(30 << 12) / (span if span > one else one) + half))
            per_high = f32(i32(f32(255 << 12) / (high if high > one else one) + half))
            angle = sector * per_span * f32(2**-12) + half
            hue[i] = i32(angle + f32(180) if angle < f32(0) else angle)
            saturation[i] = i32(span * per_high * f32(2**-12) + half)
            value[i] = i32(high)
        for i in range(len(hue)):
            b, g, r = f32(channels[i]), f32(channels[i + CHUNK]), f32(channels[i + 2 * CHUNK])
            y = f32(
                i32(f32(1868 / 2**14) * b + f32(9617 / 2**14) * g + f32(4899 / 2**14) * r + half)
            )
            red = (r - y) * f32(11682 / 2**14) + f32(128.5)
            luma[i] = i32(y)
            red_difference[i] = i32(red if red < f32(255) else f32(255))
            blue_difference[i] = i32((b - y) * f32(9241 / 2**14) + f32(128.5))


@kernel
def _count_patterns(
    planes: Image, width: int, margin: int, codes: Image, tallies: Ints, counts: Ints
) -> None:
    u8 = np.uint8
    ceiling = u8(255 - margin)
    for plane in range(len(planes)):
        # One loop over the flat plane keeps vectors full however narrow the image is. The codes
        # that straddle two rows are computed but not counted.
        up, row, down = planes[plane], planes[plane, width:], planes[plane, 2 * width :]
        for i in range(len(codes)):
            level = u8((row[i + 1] if row[i + 1] < ceiling else ceiling) + u8(margin))
            codes[i] = (
                u8(row[i + 2] >= level)
                | u8(up[i + 2] >= level) << 1
                | u8(up[i + 1] >= level) << 2
                | u8(up[i] >= level) << 3
                | u8(row[i] >= level) << 4
                | u8(down[i] >= level) << 5
                | u8(down[i + 1] >= level) << 6
                | u8(down[i + 2] >= level) << 7
            )
        # Neighbouring pixels often share a code; four tallies keep their increments independent.
        for code in range(4 * BIN_COUNT):
            tallies[code] = 0
        first, second = tallies, tallies[BIN_COUNT:]
        third, fourth = tallies[2 * BIN_COUNT :], tallies[3 * BIN_COUNT :]
        for start in range(0, len(codes), width):
            line = codes[start : start + width - 2]
            for x in range(len(line) >> 2):
                first[line[4 * x]] += 1
                second[line[4 * x + 1]] += 1
                third[line[4 * x + 2]] += 1
                fourth[line[4 * x + 3]] += 1
            for x in range(len(line) & -4, len(line)):
                first[line[x]] += 1
        for code in range(BIN_COUNT):
            counts[plane, code] = first[code] + second[code] + third[code] + fourth[code]
