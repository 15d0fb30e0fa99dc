"""Histograms of oriented gradients (Dalal and Triggs 2005, doi:10.1109/CVPR.2005.177)."""

import functools
import math

import numpy as np

from edged.descriptors.plan import Runner, run_now
from edged.imaging.arrays import Floats, Image, Ints
from edged.imaging.jit import kernel

ORIENTATIONS = 8
LANES = 8
"""Histograms per cell, used by its columns in turn so that no addition waits for the last one."""
NOISE_MAGNITUDE = 6.0
"""The gradient magnitude, in grey levels, that `compute_folded_hog` treats as noise."""


def compute_gradient_cells(grey: Image, cell: int, run: Runner = run_now) -> Floats:
    """Return (H // cell)x(W // cell)x8 float32 mean gradient magnitudes of an HxW uint8 image.

    The last axis is the unsigned direction in bins of 22.5°. Gradients are central differences, and
    zero across the image's border.
    """
    height, width = grey.shape
    cells = np.empty((height // cell, width // cell, ORIENTATIONS), np.float32)
    run(
        _accumulate_gradients,
        np.ascontiguousarray(grey, np.uint8),
        cell,
        _get_histogram_offsets(cells.shape[1], cell),
        np.zeros(width, np.int16),
        np.empty(width, np.float32),
        np.empty(width, np.uint32),
        np.zeros(cells.shape[1] * LANES * ORIENTATIONS, np.float32),
        cells,
    )
    return cells


def hog(grey: Image, cell: int, epsilon: float = 1e-5, run: Runner = run_now) -> Floats:
    """Return `compute_gradient_cells` with each cell divided by sqrt(norm² + `epsilon`²).

    The result is invariant to contrast where gradients exceed `epsilon` grey levels. By default it
    equals scikit-image's `hog` with 8 orientations, 1x1 blocks and the L2 norm.
    """
    cells = compute_gradient_cells(grey, cell, run)
    run(_normalise_cells, cells.reshape(-1, ORIENTATIONS), epsilon)
    return cells


def compute_folded_hog(grey: Image, cell: int, run: Runner = run_now) -> Floats:
    """Return `hog` at `NOISE_MAGNITUDE`, with the right half mirrored and added to the left."""
    cells = hog(grey, cell, NOISE_MAGNITUDE, run)
    half = (cells.shape[1] + 1) // 2
    folded = np.empty((len(cells), half, ORIENTATIONS), np.float32)
    run(np.add, cells[:, :half], cells[:, : -half - 1 : -1, ::-1], folded)
    return folded


@functools.lru_cache(maxsize=8)
def _get_histogram_offsets(cell_count: int, cell: int) -> Ints:
    """Return for each pixel column the offset of its histogram."""
    cell_index, column = np.divmod(np.arange(cell_count * cell), cell)
    return np.asarray((cell_index * LANES + column % LANES) * ORIENTATIONS, np.uint32)


@kernel
def _normalise_cells(cells: Floats, epsilon: float) -> None:
    for index in range(len(cells)):
        sum_of_squares = epsilon * epsilon
        for direction in range(ORIENTATIONS):
            sum_of_squares += cells[index, direction] * cells[index, direction]
        for direction in range(ORIENTATIONS):
            cells[index, direction] /= np.float32(math.sqrt(sum_of_squares))


@kernel
def _accumulate_gradients(
    grey: Image,
    cell: int,
    offsets: Ints,
    horizontal: Ints,
    magnitudes: Floats,
    bins: Ints,
    histograms: Floats,
    cells: Floats,
) -> None:
    height, width = grey.shape
    f32, i16, u16 = np.float32, np.int16, np.uint16
    for cell_row in range(len(cells)):
        for y in range(cell_row * cell, (cell_row + 1) * cell):
            step = 1 if 0 < y < height - 1 else 0
            above, row, below = grey[y - step], grey[y], grey[y + step]
            for x in range(width - 2):
                horizontal[x + 1] = i16(row[x + 2]) - i16(row[x])
            for x in range(len(offsets)):
                gx, gy = f32(horizontal[x]), f32(below[x]) - f32(above[x])
                magnitudes[x] = math.sqrt(gx * gx + gy * gy)
            for x in range(len(offsets)):
                dx, dy = horizontal[x], i16(i16(below[x]) - i16(above[x]))
                ax, ay = u16(dx if dx > 0 else i16(-dx)), u16(dy if dy > 0 else i16(-dy))
                # Rotate the second quadrant onto the first and compare slopes: no arctangent.
                is_second = ((i16(dx ^ dy) < 0) & (dy != 0)) | (dx == 0)
                run, rise = (ay, ax) if is_second else (ax, ay)
                # No ratio of two 8-bit values lies between 70 / 169 and tan 22.5°.
                is_above_22 = u16(rise * 169) > u16(run * 70)
                is_above_67 = u16(rise * 70) >= u16(run * 169)
                steps = u16(is_above_22) + u16(rise >= run) + u16(is_above_67)
                bins[x] = offsets[x] + u16(4 * is_second + steps)
            for x in range(len(offsets)):
                histograms[bins[x]] += magnitudes[x]
        for cell_column in range(cells.shape[1]):
            means = cells[cell_row, cell_column]
            lanes = histograms[cell_column * LANES * ORIENTATIONS :]
            for direction in range(ORIENTATIONS):
                total = f32(0)
                for lane in range(LANES):
                    total += lanes[lane * ORIENTATIONS + direction]
                means[direction] = total / f32(cell * cell)
        for index in range(len(histograms)):
            histograms[index] = 0
