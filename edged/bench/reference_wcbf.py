"""Equations 5 to 9 of the WCBF paper in vectorised NumPy: the reference for the kernel."""

import math

import numpy as np

from edged.descriptors.wcbf import PATTERN_COUNT, get_margin
from edged.imaging.arrays import Flags, Floats, Image, Ints


def compute_reference_wcbf(
    grey: Image,
    threshold: float,
    *,
    sigma: float = 1.5,
    radius: int = 2,
    levels: int = 27,
    gain: float = 1.0,
    mask: Flags | None = None,
) -> Ints:
    """What `edged.descriptors.wcbf.wcbf` computes, but for rounding at a bin's boundary."""
    margin = get_margin(sigma, radius)
    height, width = grey.shape
    if min(height, width) <= 2 * margin:
        return np.zeros((levels, PATTERN_COUNT), np.int64)
    image = grey.astype(np.float64)

    def get_shifted_view(dy: int, dx: int) -> Floats:
        return image[margin + dy : height - margin + dy, margin + dx : width - margin + dx]

    def sample_neighbour(angle: float) -> Floats:
        y, x = round(-radius * math.sin(angle), 9), round(radius * math.cos(angle), 9)
        value = np.zeros_like(centre)
        for dy in {math.floor(y), math.ceil(y)}:
            for dx in {math.floor(x), math.ceil(x)}:
                value += (1 - abs(y - dy)) * (1 - abs(x - dx)) * get_shifted_view(dy, dx)
        return value

    centre = get_shifted_view(0, 0)

    # Equations 5 to 7, cut off at three sigmas and brought back to a sum of zero.
    filter_radius = get_margin(sigma, 0)
    ys, xs = np.mgrid[-filter_radius : filter_radius + 1, -filter_radius : filter_radius + 1]
    exponent = (xs**2 + ys**2) / (2 * sigma**2)
    gaussian = np.exp(-exponent)
    log = (exponent - 1) * gaussian / (math.pi * sigma**4)
    log -= gaussian * log.sum() / gaussian.sum()
    response = np.zeros_like(centre)
    for dy, dx, weight in zip(ys.flat, xs.flat, log.flat, strict=True):
        response += weight * get_shifted_view(dy, dx)

    # Equation 8, and the mid-tread quantiser.
    excitation = np.arctan(gain * response / np.maximum(centre, 1))
    level = np.rint(excitation * levels / math.pi).astype(np.int64) + levels // 2

    # Equation 9.
    ring = [sample_neighbour(m * math.pi / 4) for m in range(8)]
    differences = [ring[m] - ring[m + 4] for m in range(4)] + [centre - (sum(ring) + centre) / 9]
    pattern = sum((np.abs(d) >= threshold) << m for m, d in enumerate(differences))

    bins = level * PATTERN_COUNT + pattern
    bins = bins.ravel() if mask is None else bins[mask[margin:-margin, margin:-margin]]
    return np.bincount(bins, minlength=levels * PATTERN_COUNT).reshape(levels, PATTERN_COUNT)
