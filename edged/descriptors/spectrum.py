"""The log spectrum of an image's noise residual, in which moiré and halftone appear as peaks."""

import cv2
import numpy as np

from edged.descriptors.glcm import LEVELS
from edged.descriptors.median import compute_median_residual
from edged.descriptors.plan import Runner, run_now
from edged.imaging.arrays import Floats, Image, Ints
from edged.imaging.jit import kernel

# floor(log(1 + m)) counts the k >= 1 for which m² >= (e^k - 1)².
POWER_THRESHOLDS = (np.expm1(np.arange(1, LEVELS)) ** 2).astype(np.float32)
ROW_ALIGNMENT = 32
"""Rows are quantised in whole vectors: a scalar remainder would cost more than a narrow row."""


def compute_log_spectrum(grey: Image, run: Runner = run_now) -> Image:
    """Return min(15, floor(log(1 + |F|))) as Hx((W - 1) // 2) uint8, for an HxW uint8 image.

    F is the Fourier transform of the median residual. A real image's spectrum is symmetric, so only
    the positive horizontal frequencies are kept.
    """
    residual = compute_median_residual(grey, run)
    run(cv2.dft, residual, residual)
    height, width = grey.shape[0], (grey.shape[1] - 1) // 2
    powers = np.zeros(width + -width % ROW_ALIGNMENT, np.float32)
    levels = np.empty(height * width + ROW_ALIGNMENT, np.uint8)
    run(_quantise_powers, residual, width, powers, np.empty(len(powers), np.int32), levels)
    return levels[: height * width].reshape(height, width)


@kernel
def _quantise_powers(
    packed: Floats, width: int, powers: Floats, row_levels: Ints, levels: Image
) -> None:
    # In OpenCV's packed layout, columns 2k - 1 and 2k are the real and imaginary parts of k.
    for y in range(len(packed)):
        row, output = packed[y, 1:], levels[y * width :]
        for x in range(width):
            powers[x] = row[2 * x] * row[2 * x] + row[2 * x + 1] * row[2 * x + 1]
        for x in range(len(powers)):
            level = np.int32(0)
            for k in range(LEVELS - 1):
                level = np.int32(level + np.int32(powers[x] >= POWER_THRESHOLDS[k]))
            row_levels[x] = level
        # In the loop above, the compiler would narrow each comparison's result to a byte.
        for x in range(len(powers)):  # The next row overwrites the excess.
            output[x] = row_levels[x]
