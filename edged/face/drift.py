"""Detecting that the faces at a camera no longer look like the calibration's recordings."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edged.face.quality import QualityMeasurement, measure_quality
from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import Face
from edged.inference.model import Model
from edged.protocol.verdict import Verdict

SAMPLE_INTERVAL = 1.0  # seconds
WINDOW_SIZE = 30  # samples, so half a minute of faces in view
RECORDED_PERCENTILES = 2, 98


class Statistic(NamedTuple):
    """`tolerance` is the factor by which the recorded range is widened at each end."""

    tolerance: float
    low_text: str
    high_text: str


STATISTICS = {
    "width": Statistic(1.25, "smaller", "larger"),
    "light": Statistic(1.35, "darker", "brighter"),
    "sharpness": Statistic(1.25, "more blurred", "sharper"),
    "warmth": Statistic(1.2, "bluer", "redder"),
}


def measure_statistics(measurement: QualityMeasurement) -> list[float]:
    """Return the positive value of each of STATISTICS, in that order."""
    quality = measurement.quality
    blue, _, red = measurement.thumbnail.mean(axis=(0, 1)).tolist()
    return [quality.width, quality.light, quality.sharpness, (red + 1) / (blue + 1)]


def compute_ranges(statistics: Floats) -> dict[str, tuple[float, float]]:
    """Return each statistic's accepted range, given the (N, 4) values of the live recordings."""
    lows, highs = np.percentile(statistics, RECORDED_PERCENTILES, axis=0).tolist()
    return {
        name: (round(low / statistic.tolerance, 3), round(high * statistic.tolerance, 3))
        for (name, statistic), low, high in zip(STATISTICS.items(), lows, highs, strict=True)
    }


class DriftMonitor:
    """Compares recent faces at one camera with a site model's ranges. Use it from one thread."""

    def __init__(self, model: Model, camera_name: str) -> None:
        binding = model.card.site.find_camera(camera_name) if model.card.site else None
        self._ranges = binding.ranges if binding else {}
        self._samples: deque[list[float]] = deque(maxlen=WINDOW_SIZE)
        self._last_sample_time = -math.inf
        self._warning: str | None = None

    def update(self, frame: Image, verdict: Verdict, timestamp: float) -> str | None:
        """Sample the largest face of a qHD BGR frame if one is due, and return the warning.

        A warning starts when three quarters of the window are out of range, and ends below half.
        Faces judged `spoof` count too: drift can be the cause of that verdict.
        """
        is_due = not 0 <= timestamp - self._last_sample_time < SAMPLE_INTERVAL
        if self._ranges and verdict.faces and is_due:
            self._last_sample_time = timestamp
            measurement = measure_quality(frame, Face(verdict.faces[0].box))
            self._samples.append(measure_statistics(measurement))
            self._warning = self._describe_drift(WINDOW_SIZE * (0.5 if self._warning else 0.75))
        return self._warning

    def _describe_drift(self, min_count: float) -> str | None:
        changes = []
        columns = np.array(self._samples).T
        for (name, statistic), values in zip(STATISTICS.items(), columns, strict=True):
            low, high = self._ranges.get(name, (-math.inf, math.inf))
            if np.count_nonzero(values < low) >= min_count:
                changes.append(statistic.low_text)
            elif np.count_nonzero(values > high) >= min_count:
                changes.append(statistic.high_text)
        if not changes:
            return None
        return (
            f"faces are {' and '.join(changes)} than in the calibration's recordings;"
            " record in these conditions and train again"
        )
