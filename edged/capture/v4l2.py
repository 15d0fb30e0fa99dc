"""USB cameras and other Video4Linux devices."""

import os
import sys
import time
from pathlib import Path

import cv2

from edged.capture.source import Frame
from edged.errors import SourceError
from edged.imaging.scale import LONG_SIDE, SHORT_SIDE

BUFFER_COUNT = 2
"""With one, many drivers deliver every other frame."""
MAX_QUEUED_FRAMES = 4
"""A driver may grant more buffers than `BUFFER_COUNT`."""
MAX_QUEUE_DELAY = 0.2
"""Seconds beyond the camera's latency after which a queued frame is dropped."""
MAX_PLAUSIBLE_AGE = 3600.0
"""Seconds. An older timestamp is on another clock."""


class V4l2Source:
    """A `Source` with the driver's timestamps. `spec` is a device number or path."""

    def __init__(self, spec: str) -> None:
        # OpenCV's read-timeout parameter makes a V4L2 open fail, so only this variable sets it.
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "3")
        self._latency = 0.0
        if sys.platform == "linux" or not spec.isdigit():
            self._name = f"/dev/video{int(spec)}" if spec.isdigit() else spec
            _check_access(self._name)
            self._video = cv2.VideoCapture(self._name, cv2.CAP_V4L2)
        else:  # A laptop that runs the demo.
            self._name = f"camera {spec}"
            self._video = cv2.VideoCapture(int(spec))
        if not self._video.isOpened():
            raise SourceError(
                f"{self._name}: in use by another program (the edged service?), or not a camera"
            )
        # Requests only: the driver grants the nearest that it has, and reports success regardless.
        self._video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        self._video.set(cv2.CAP_PROP_FRAME_WIDTH, LONG_SIDE)
        self._video.set(cv2.CAP_PROP_FRAME_HEIGHT, SHORT_SIDE)
        self._video.set(cv2.CAP_PROP_FPS, 30)
        self._video.set(cv2.CAP_PROP_BUFFERSIZE, BUFFER_COUNT)

    def read(self) -> Frame:
        """Return the next frame that did not wait in the driver's queue, with its true age."""
        stale_count = 0
        for _ in range(2 * MAX_QUEUED_FRAMES):
            if not self._video.grab():
                raise SourceError(
                    f"{self._name}: no frame; it is unplugged, or in use by another program"
                )
            capture_time = self._get_capture_time()
            age = time.monotonic() - capture_time
            if age <= self._latency + MAX_QUEUE_DELAY:
                self._latency = min(self._latency, age)
            elif stale_count < MAX_QUEUED_FRAMES:
                stale_count += 1
                continue
            else:  # The queue is drained, so this age is the camera's own latency.
                self._latency = age
            is_decoded, image = self._video.retrieve()
            if is_decoded:  # An occasional damaged JPEG is normal on USB.
                return Frame(image, capture_time)
        raise SourceError(f"{self._name}: its frames are damaged; try another USB port")

    def close(self) -> None:
        self._video.release()

    def _get_capture_time(self) -> float:
        """Return the driver's timestamp if it is on the monotonic clock, else the current time."""
        now, timestamp = time.monotonic(), self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000
        is_usable = (
            sys.platform == "linux" and timestamp > 0 and 0 <= now - timestamp < MAX_PLAUSIBLE_AGE
        )
        return timestamp if is_usable else now


def _check_access(device: str) -> None:
    if not Path(device).exists():
        others = ", ".join(map(str, sorted(Path("/dev/v4l/by-id").glob("*-index0"))))
        raise SourceError(f"{device}: no such camera; {others or 'no USB camera'} is plugged in")
    if not os.access(device, os.R_OK | os.W_OK):
        raise SourceError(f"{device}: permission denied; the user must be in the group `video`")
