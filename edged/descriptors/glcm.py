"""Grey-level co-occurrence (Haralick et al. 1973, doi:10.1109/TSMC.1973.4309314)."""

import math

import numpy as np

from edged.descriptors.plan import Runner, run_now
from edged.imaging.arrays import Floats, Image, Ints
from edged.imaging.jit import kernel

LEVELS = 16
OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, 2), (1, 1), (2, 0), (1, -1))
"""Distances 1 and 2 at 0°, 45°, 90° and 135° as (down, right), rounded as in scikit-image."""
PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "ASM")

OUTSIDE = LEVELS
"""The level of the padding around the image."""
PADDING = 2
_DISTINCT_OFFSETS, _OFFSET_INDICES = np.unique(OFFSETS, axis=0, return_inverse=True)


def glcm(levels: Image, run: Runner = run_now) -> Floats:
    """Return 6x8 float32: the `PROPERTIES` of the symmetric co-occurrence matrices at `OFFSETS`.

    `levels` is HxW uint8, of which only the low four bits count. The result equals scikit-image's
    `graycoprops`.
    """
    height, width = levels.shape
    padded = np.full((height + PADDING, width + 2 * PADDING), OUTSIDE, np.uint8)
    matrices = np.empty((len(_DISTINCT_OFFSETS), LEVELS * LEVELS), np.int32)
    triples = np.empty((LEVELS + 1) ** 2 * LEVELS, np.int32)
    run(_count_pairs, np.ascontiguousarray(levels, np.uint8), _DISTINCT_OFFSETS, padded,
        np.empty(width, np.uint16), triples, matrices)  # fmt: skip
    properties = np.empty((len(PROPERTIES), len(OFFSETS)), np.float32)
    run(_compute_properties, matrices, _OFFSET_INDICES, properties)
    return properties


@kernel
def _count_pairs(
    levels: Image, offsets: Ints, padded: Image, codes: Ints, triples: Ints, matrices: Ints
) -> None:
    height, width = levels.shape
    for y in range(height):
        source, row = levels[y], padded[y, PADDING:]
        for x in range(width):
            row[x] = source[x] & 15
    # Increments do not vectorise, so each serves two offsets: it counts a pixel together with both
    # neighbours, and the two matrices are the marginal sums.
    for j in range(0, len(offsets), 2):
        k = j + 1
        for code in range(len(triples)):
            triples[code] = 0
        for y in range(height):
            row = padded[y, PADDING:]
            first = padded[y + offsets[j, 0], PADDING + offsets[j, 1] :]
            second = padded[y + offsets[k, 0], PADDING + offsets[k, 1] :]
            for x in range(width):
                codes[x] = (first[x] * (LEVELS + 1) + second[x]) * LEVELS + row[x]
            for x in range(width):
                triples[codes[x]] += 1
        first_matrix, second_matrix = matrices[j], matrices[k]
        for a in range(LEVELS):
            first_counts = triples[a * (LEVELS + 1) * LEVELS :]
            first_sums = first_matrix[a * LEVELS :]
            for level in range(LEVELS):
                total = np.int32(0)
                for b in range(LEVELS + 1):
                    total = np.int32(total + first_counts[b * LEVELS + level])
                first_sums[level] = total
        for code in range(LEVELS * LEVELS):
            total = np.int32(0)
            for a in range(LEVELS + 1):
                total = np.int32(total + triples[a * (LEVELS + 1) * LEVELS + code])
            second_matrix[code] = total


@kernel
def _compute_properties(matrices: Ints, matrix_indices: Ints, properties: Floats) -> None:
    for index in range(len(matrix_indices)):
        counts, total = matrices[matrix_indices[index]], 0
        for code in range(LEVELS * LEVELS):
            total += 2 * counts[code]
        contrast = dissimilarity = homogeneity = moment = mean = square = product = 0.0
        for i in range(LEVELS):
            for j in range(LEVELS):
                count = counts[i * LEVELS + j] + counts[j * LEVELS + i]
                if count:
                    frequency, distance = count / total, i - j if i > j else j - i
                    contrast += frequency * (distance * distance)
                    dissimilarity += frequency * distance
                    homogeneity += frequency / (1 + distance * distance)
                    moment += frequency * frequency
                    mean += frequency * i
                    square += frequency * i * i
                    product += frequency * i * j
        variance = square - mean * mean
        properties[0, index] = contrast
        properties[1, index] = dissimilarity
        properties[2, index] = homogeneity
        properties[3, index] = math.sqrt(moment)
        properties[4, index] = (product - mean * mean) / variance if variance > 1e-12 else 1.0
        properties[5, index] = moment
