"""Changes between frames, measured on a sparse grid of samples."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edged.imaging.arrays import Flags, Floats, Image
from edged.imaging.jit import kernel
from edged.protocol.verdict import Box

SAMPLE_STEP = 16  # pixels; the smallest face that is scored covers nine samples
HISTORY_LENGTH = 8  # frames; a stalled capture pipeline may cycle through its last few buffers
DENSITY = 3  # baseline samples per step; odd, so that one coincides with each sample
MATCH_RADIUS = 2  # baseline samples, about 11 px
MIN_CHANGED_SAMPLES = 6
# In 8-bit levels.
CHANGE_THRESHOLD = 16
BLACK_LEVEL = 24  # limited-range video has its black at 16
REPEAT_TOLERANCE = 0.2  # of the mean absolute difference


class FrameHistory:
    """Samples of one camera's last few HxWx3 frames, which all have the same shape."""

    def __init__(self, height: int, width: int) -> None:
        self._columns, self._rows = width // SAMPLE_STEP + 1, height // SAMPLE_STEP + 1
        self._samples = np.zeros((HISTORY_LENGTH + 1, self._rows, self._columns, 3), np.uint8)
        self._newest = self._samples[0]
        self._baseline = np.zeros((DENSITY * self._rows, DENSITY * self._columns, 3), np.uint8)
        self._frame_count = 0

    def add_frame(self, frame: Image) -> None:
        self._newest = self._samples[self._frame_count % len(self._samples)]
        self._frame_count += 1
        cv2.resize(frame, (self._columns, self._rows), self._newest)

    def get_brightness(self) -> float:
        """The mean level of the newest frame, 0 to 255."""
        return sum(cv2.mean(self._newest)) / 3

    def set_baseline(self, frame: Image) -> None:
        """Compare later frames with `frame`, so that a slow change accumulates."""
        cv2.resize(frame, self._baseline.shape[1::-1], self._baseline)

    def has_changed(self) -> bool:
        baseline = self._baseline[DENSITY // 2 :: DENSITY, DENSITY // 2 :: DENSITY]
        return _has_samples_above(cv2.absdiff(self._newest, baseline), CHANGE_THRESHOLD)

    def has_new_object(self, excluded: Sequence[Box]) -> bool:
        """Whether a 2x2 block of samples outside `excluded` has colours that are new to its area.

        An object that moves by up to MATCH_RADIUS since the baseline is not new.
        """
        is_new = np.ones((self._rows, self._columns), np.bool_)
        for box in excluded:
            top, bottom, left, right = self._get_sample_range(box)
            is_new[top:bottom, left:right] = False
        return _has_new_block(self._newest, self._baseline, is_new)

    def is_black(self) -> bool:
        """Whether the newest frame is unlit. Clipping removes its noise, so it repeats exactly."""
        return not _has_samples_above(self._newest, BLACK_LEVEL)

    def is_repeat(self, box: Box | None = None) -> bool:
        """Whether the newest frame equals an earlier one: nearly within `box`, else exactly."""
        top, bottom, left, right, tolerance = 0, self._rows, 0, self._columns, 0.0
        if box:
            top, bottom, left, right = self._get_sample_range(box)
            tolerance = REPEAT_TOLERANCE * 3 * max(0, right - left) * max(0, bottom - top)
        samples = self._samples[: self._frame_count]
        newest_index = (self._frame_count - 1) % len(self._samples)
        return _has_match(samples, newest_index, top, bottom, left, right, tolerance)

    def _get_sample_range(self, box: Box) -> tuple[int, int, int, int]:
        """Return the (top, bottom, left, right) indices of the samples in `box`."""
        x, y, width, height = box
        bottom = min(self._rows, math.ceil((y + height) / SAMPLE_STEP))
        right = min(self._columns, math.ceil((x + width) / SAMPLE_STEP))
        return max(0, int(y / SAMPLE_STEP)), bottom, max(0, int(x / SAMPLE_STEP)), right


def _has_samples_above(samples: Image, level: int) -> bool:
    return int(np.count_nonzero(samples > level)) >= MIN_CHANGED_SAMPLES


@kernel
def estimate_shift(old: Floats, new: Floats) -> tuple[float, float]:
    """How far a small HxWxC image has moved right and down, in fractions of its sides.

    One step of Lucas and Kanade's method (1981), which is valid up to about a pixel.
    """
    height, width, channel_count = new.shape
    xx = yy = 1.0  # Regularisation: a flat image does not move.
    xy = xt = yt = 0.0
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            for c in range(channel_count):
                dx = new[y, x + 1, c] - new[y, x - 1, c] + old[y, x + 1, c] - old[y, x - 1, c]
                dy = new[y + 1, x, c] - new[y - 1, x, c] + old[y + 1, x, c] - old[y - 1, x, c]
                dt = 4 * (old[y, x, c] - new[y, x, c])
                xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                xt, yt = xt + dx * dt, yt + dy * dt
    determinant = xx * yy - xy * xy
    determinant = determinant if determinant > 1 else 1.0
    return (yy * xt - xy * yt) / determinant / width, (xx * yt - xy * xt) / determinant / height


@kernel
def _has_match(
    samples: Image, index: int, top: int, bottom: int, left: int, right: int, tolerance: float
) -> bool:
    """Whether another of the NxHxWx3 `samples` is within an L1 distance of the one at `index`."""
    for other in range(len(samples)):
        distance, y = 0, top
        while other != index and y < bottom and distance <= tolerance:
            for x in range(left, right):
                for c in range(3):
                    distance += abs(np.int32(samples[index, y, x, c]) - samples[other, y, x, c])
            y += 1
        if other != index and distance <= tolerance:
            return True
    return False


@kernel
def _has_new_block(samples: Image, baseline: Image, is_new: Flags) -> bool:
    """Clear `is_new` where the baseline has a sample's colour nearby; stop at a 2x2 block."""
    rows, columns = is_new.shape
    reach, width = MATCH_RADIUS, 2 * MATCH_RADIUS + 1
    for y in range(rows):
        for x in range(columns):
            for step in range(width * width):
                if not is_new[y, x]:
                    break
                offset = (step + width * width // 2) % (width * width)  # The centre comes first.
                i = DENSITY * y + DENSITY // 2 + offset // width - reach
                j = DENSITY * x + DENSITY // 2 + offset % width - reach
                if 0 <= i < DENSITY * rows and 0 <= j < DENSITY * columns:
                    is_different = False
                    for c in range(3):
                        difference = np.int32(samples[y, x, c]) - baseline[i, j, c]
                        is_different |= abs(difference) > CHANGE_THRESHOLD
                    is_new[y, x] = is_different
            is_column_new = y > 0 and is_new[y, x] and is_new[y - 1, x]
            if is_column_new and x > 0 and is_new[y, x - 1] and is_new[y - 1, x - 1]:
                return True
    return False
