"""Simulated prints of live scans, as further spoofs for a model with encoder features.

The encoder responds to the shape of the ridges, which a print of a live scan keeps. Trained on
casts alone, it would pass many such prints.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from edged.datasets.recording import Recording
from edged.fingerprint.features import ScanFeatureExtractor
from edged.imaging.arrays import Floats, Image
from edged.training.fingerprint.data import map_scans

RIDGE_LEVEL, VALLEY_LEVEL = 60, 190


def simulate_print(grey: Image, seed: int) -> Image:
    """Return an HxW uint8 scan binarised, then blurred and with noise as from a sensor."""
    random = np.random.default_rng([seed, zlib.crc32(grey.tobytes())])
    threshold = cv2.GaussianBlur(grey, (0, 0), 5) + random.uniform(-12, 12)
    binary = np.where(grey > threshold, VALLEY_LEVEL, RIDGE_LEVEL).astype(np.float32)
    blurred = cv2.GaussianBlur(binary, (0, 0), random.uniform(0.6, 1.6))
    noise = random.normal(0, random.uniform(1, 4), grey.shape)
    return np.clip(blurred + noise, 0, 255).astype(np.uint8)


def extract_print_features(
    extractor: ScanFeatureExtractor, fingers: Sequence[Recording], seed: int
) -> dict[str, Floats]:
    """Return by recording name the features of a simulated print of one scan of each finger."""

    def extract_row(grey: Image) -> Floats | None:
        region = extractor.recipe.find_ridges(grey)
        if region.problem:
            return None
        return extractor.extract_features(simulate_print(grey, seed), region)

    middle_scans = [replace(f, files=(f.files[len(f.files) // 2],)) for f in fingers]
    results, _ = map_scans(extract_row, middle_scans)
    return {finger.name: row for finger, _, row in results if row is not None}
