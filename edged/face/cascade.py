"""The built-in detector: the `alt2` Haar cascade in OpenCV's wheel. It finds frontal faces only."""

import math
import threading
from importlib import resources

import cv2
import numpy as np

from edged.imaging.arrays import Image
from edged.imaging.geometry import Face, fit_window, get_size
from edged.imaging.scale import resize
from edged.protocol.verdict import Box

FULL_FRAME_AREA = 240 * 180  # pixels
REGION_PIXELS = 60
REGION_SCALE = 1.6  # face sizes
MAX_SIZE_RATIO = 1.2  # between the expected face and one found in its region
YUNET_BOX = Box(0.10, 0.03, 0.79, 0.98)
"""The median YuNet box, in fractions of the cascade's square."""


class Cascade:
    name = "cascade"

    def __init__(self) -> None:
        path = resources.files("cv2") / "data" / "haarcascade_frontalface_alt2.xml"
        self._classifier = cv2.CascadeClassifier(str(path))
        self._equalizer = cv2.createCLAHE(2.0, (4, 4))  # for backlit faces
        self._lock = threading.Lock()  # neither object is thread-safe

    def detect_full_frame(self, frame: Image) -> list[Face]:
        height, width = frame.shape[:2]
        scale = math.sqrt(FULL_FRAME_AREA / (height * width))
        small = resize(frame, max(1, round(width * scale)), max(1, round(height * scale)))
        grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
        with self._lock:
            squares = self._classifier.detectMultiScale(self._equalizer.apply(grey), 1.2, 2)
        return [_convert_square(*(np.asarray(square) / scale).tolist()) for square in squares]

    def detect_in_region(
        self, frame: Image, box: Box, roll: float = 0.0, is_precise: bool = False
    ) -> list[Face]:
        region_side = REGION_SCALE * get_size(box)
        left, top, side, _ = fit_window(frame, box, region_side, region_side)
        small = resize(frame[top : top + side, left : left + side], REGION_PIXELS, REGION_PIXELS)
        grey = cv2.equalizeHist(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY))
        scale = side / REGION_PIXELS
        expected_side = box.width / YUNET_BOX.width / scale
        min_size = (round(expected_side / MAX_SIZE_RATIO),) * 2
        max_size = (round(expected_side * MAX_SIZE_RATIO),) * 2
        # Only one face of this size fits the region, so average all ungrouped detections.
        with self._lock:
            squares = self._classifier.detectMultiScale(grey, 1.1, 0, 0, min_size, max_size)
        if not len(squares):
            return []
        x, y, width, height = (np.mean(squares, axis=0) * scale).tolist()
        return [_convert_square(left + x, top + y, width, height)]

    def estimate_roll(self, frame: Image, face: Face, is_full_circle: bool) -> float:
        return 0.0

    def detect_rotated(self, frame: Image) -> list[Face]:
        return []


def _convert_square(x: float, y: float, width: float, height: float) -> Face:
    x, y = x + YUNET_BOX.x * width, y + YUNET_BOX.y * height
    return Face(Box(x, y, YUNET_BOX.width * width, YUNET_BOX.height * height))
