"""Jetson CSI cameras, through a GStreamer subprocess: OpenCV's wheels lack GStreamer."""

import functools
import os
import time

import cv2
import numpy as np

from edged.capture.source import Frame
from edged.capture.subprocess_pipe import SubprocessPipe
from edged.errors import SourceError
from edged.imaging.arrays import Image
from edged.imaging.scale import LONG_SIDE, SHORT_SIDE

OPEN_TIMEOUT = 15.0
READ_TIMEOUT = 3.0
MAX_READ_GAP = 0.2
"""Seconds between reads after which the frame in the pipe is stale."""
ADVICE = "check the ribbon cable, then `sudo systemctl restart nvargus-daemon`"


def _build_command(sensor_id: int, descriptor: int) -> list[str]:
    stages = (
        f"nvarguscamerasrc sensor-id={sensor_id}",
        "video/x-raw(memory:NVMM),width=1920,height=1080,framerate=30/1",
        "nvvidconv",
        f"video/x-raw,format=BGRx,width={LONG_SIDE},height={SHORT_SIDE}",
        "queue leaky=downstream max-size-buffers=1",
        f"fdsink fd={descriptor} sync=false",
    )
    return ["gst-launch-1.0", "-q", *" ! ".join(stages).split()]


class ArgusSource:
    """A `Source` of 960x540 frames, timestamped when their first byte arrives."""

    def __init__(self, sensor_id: int) -> None:
        self._name = f"argus:{sensor_id}"
        # With DISPLAY set, Argus opens EGL on that X server, and fails if it is remote or absent.
        environment = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
        try:
            self._pipe = SubprocessPipe(functools.partial(_build_command, sensor_id), environment)
        except OSError as error:
            raise SourceError(
                f"{self._name}: cannot run gst-launch-1.0 ({error.strerror}); "
                "run `sudo apt install gstreamer1.0-tools`"
            ) from None
        self._bgrx = np.empty((SHORT_SIDE, LONG_SIDE, 4), np.uint8)
        try:
            self._read_buffer(OPEN_TIMEOUT)
        except SourceError:
            self.close()
            raise
        self._last_sample = self._sample_pixels()
        self._last_change_time = self._last_read_time

    def read(self) -> Frame:
        if time.monotonic() - self._last_read_time > MAX_READ_GAP:
            self._read_buffer(READ_TIMEOUT)
            self._last_change_time = self._last_read_time
        capture_time = self._read_buffer(READ_TIMEOUT)
        sample = self._sample_pixels()
        if not np.array_equal(sample, self._last_sample):
            self._last_sample, self._last_change_time = sample, capture_time
        elif capture_time - self._last_change_time > READ_TIMEOUT:
            raise SourceError(f"{self._name}: the camera repeats one frame; {ADVICE}")
        return Frame(cv2.cvtColor(self._bgrx, cv2.COLOR_BGRA2BGR), capture_time)

    def close(self) -> None:
        self._pipe.close()

    def _read_buffer(self, timeout: float) -> float:
        """Read one frame into `_bgrx`, and return the monotonic time of its first byte."""
        try:
            start_time = self._pipe.read_into(self._bgrx.data.cast("B"), time.monotonic() + timeout)
        except TimeoutError:
            raise SourceError(f"{self._name}: no frame for {timeout:g} s; {ADVICE}") from None
        except EOFError:
            lines = self._pipe.read_log()
            errors = (line for line in lines if "error" in line.lower() or "erroneous" in line)
            cause = next(errors, "no error message").strip()
            raise SourceError(f"{self._name}: GStreamer stopped ({cause}); {ADVICE}") from None
        self._last_read_time = time.monotonic()
        return start_time

    def _sample_pixels(self) -> Image:
        return self._bgrx[::8, ::8].copy()
