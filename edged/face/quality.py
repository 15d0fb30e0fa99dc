"""Image quality measurements of a face."""

import math
from typing import NamedTuple

import numpy as np

from edged.face.view import find_content
from edged.imaging.arrays import Floats, Image, Ints
from edged.imaging.geometry import (
    Face,
    compute_intersection_area,
    crop_square,
    get_centre,
    get_size,
)
from edged.imaging.jit import kernel
from edged.protocol.verdict import Box

CROP_PIXELS, THUMBNAIL_PIXELS = 64, 8
BLOCK_PIXELS = CROP_PIXELS // THUMBNAIL_PIXELS
MARGIN_ROWS, MARGIN_COLUMNS = 8, 12  # leave the centre of the face
CENTRE_AREA = (CROP_PIXELS - 2 * MARGIN_ROWS) * (CROP_PIXELS - 2 * MARGIN_COLUMNS)
CLIPPED_LEVEL = 245
HEAD_SCALE = 1.6  # face sizes


class Quality(NamedTuple):
    """Measurements of a face, and of the square around it at 64 px."""

    width: float  # frame pixels
    turn: float  # the absolute value of `Face.turn`
    light: float  # the 90th percentile of the centre's luma, 0 to 255
    clipped: float  # the overexposed fraction of the centre, 0 to 1
    sharpness: float  # the Laplacian over 2 px divided by that over 6 px; 1/9 at maximum blur
    colour: float  # RMS chroma that a tinted grey image could not have, in 8-bit levels
    context: float = 1.0  # the fraction of the head's square that is inside the frame, 0 to 1
    roll: float = 0.0  # the absolute value of `Face.roll`
    confidence: float = 1.0  # the detector's, 0 to 1


class QualityMeasurement(NamedTuple):
    quality: Quality
    thumbnail: Floats  # 8x8x3 BGR, 0 to 255; shows when another image replaces this one


def measure_quality(frame: Image, face: Face) -> QualityMeasurement:
    """Measure a face in an HxWx3 BGR frame."""
    crop = crop_square(frame, face.box, 1.0, CROP_PIXELS).reshape(CROP_PIXELS, -1)
    thumbnail = np.empty((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS, 3), np.float32)
    luma = np.empty((CROP_PIXELS, CROP_PIXELS), np.int32)
    column_sums = np.zeros((THUMBNAIL_PIXELS, 3 * CROP_PIXELS), np.int32)
    measurements = _measure_crop(crop, thumbnail, luma, column_sums, np.zeros(256, np.int32))
    context = _measure_context(frame, face.box)
    quality = Quality(
        face.box.width, abs(face.turn), *measurements, context, abs(face.roll), face.confidence
    )
    return QualityMeasurement(quality, thumbnail)


def _measure_context(frame: Image, box: Box) -> float:
    (x, y), side = get_centre(box), HEAD_SCALE * get_size(box)
    head = Box(x - side / 2, y - side / 2, side, side)
    return compute_intersection_area(head, Box(*find_content(frame, box))) / side**2


@kernel
def _measure_crop(
    crop: Image, thumbnail: Floats, luma: Ints, column_sums: Ints, histogram: Ints
) -> tuple[float, float, float, float]:
    """Fill `thumbnail` from a 64x192 interleaved crop; return light, clipped, sharpness, colour.

    `luma` is scratch space, as are `column_sums` and `histogram`, which must be zero.
    """
    for y in range(CROP_PIXELS):
        row, sums = crop[y], column_sums[y // BLOCK_PIXELS]
        for x in range(CROP_PIXELS):
            luma[y, x] = (29 * row[3 * x] + 150 * row[3 * x + 1] + 77 * row[3 * x + 2]) >> 8
        for x in range(3 * CROP_PIXELS):
            sums[x] += row[x]
    for y in range(THUMBNAIL_PIXELS):
        for x in range(THUMBNAIL_PIXELS):
            for channel in range(3):
                total = 0
                for offset in range(BLOCK_PIXELS):
                    total += column_sums[y, 3 * (x * BLOCK_PIXELS + offset) + channel]
                thumbnail[y, x, channel] = total / BLOCK_PIXELS**2

    fine_edges = coarse_edges = clipped_count = 0
    for y in range(MARGIN_ROWS, CROP_PIXELS - MARGIN_ROWS):
        for x in range(MARGIN_COLUMNS, CROP_PIXELS - MARGIN_COLUMNS):
            centre = 4 * luma[y, x]
            fine = luma[y - 2, x] + luma[y + 2, x] + luma[y, x - 2] + luma[y, x + 2]
            coarse = luma[y - 6, x] + luma[y + 6, x] + luma[y, x - 6] + luma[y, x + 6]
            fine_edges += abs(centre - fine)
            coarse_edges += abs(centre - coarse)
            clipped_count += luma[y, x] >= CLIPPED_LEVEL
        for x in range(MARGIN_COLUMNS, CROP_PIXELS - MARGIN_COLUMNS):
            histogram[np.uint8(luma[y, x])] += 1
    light, brighter_count = 255, histogram[255]
    while brighter_count < CENTRE_AREA // 10:
        light -= 1
        brighter_count += histogram[light]
    sharpness = fine_edges / (coarse_edges or 1)
    return float(light), clipped_count / CENTRE_AREA, sharpness, _measure_chroma(thumbnail)


@kernel
def _measure_chroma(thumbnail: Floats) -> float:
    """The RMS distance of the colours from the line through black and their mean."""
    blue_sum = green_sum = red_sum = 0.0
    for y in range(THUMBNAIL_PIXELS):
        for x in range(THUMBNAIL_PIXELS):
            blue_sum += thumbnail[y, x, 0]
            green_sum += thumbnail[y, x, 1]
            red_sum += thumbnail[y, x, 2]
    squared_norm = blue_sum * blue_sum + green_sum * green_sum + red_sum * red_sum + 1e-6
    residual = 0.0
    for y in range(THUMBNAIL_PIXELS):
        for x in range(THUMBNAIL_PIXELS):
            blue, green, red = thumbnail[y, x, 0], thumbnail[y, x, 1], thumbnail[y, x, 2]
            along = (blue * blue_sum + green * green_sum + red * red_sum) / squared_norm
            b, g, r = blue - along * blue_sum, green - along * green_sum, red - along * red_sum
            residual += b * b + g * g + r * r
    return math.sqrt(residual / THUMBNAIL_PIXELS**2)
