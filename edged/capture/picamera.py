"""Raspberry Pi camera modules, through a picamera2 subprocess on the system Python."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from edged.capture import picamera_process
from edged.capture.picamera_process import CAMERAS, ERROR, FRAME, HEADER, MAX_TEXT_BYTES
from edged.capture.source import Frame
from edged.capture.subprocess_pipe import SubprocessPipe
from edged.errors import SourceError
from edged.imaging.scale import LONG_SIDE, SHORT_SIDE

OPEN_TIMEOUT = 20.0
READ_TIMEOUT = picamera_process.FRAME_TIMEOUT + 0.5
"""Longer than the subprocess's own timeout, whose message names the likely cause."""
MAX_SIDE = 2048


def parse_message(read_into: Callable[[memoryview], object]) -> Frame | list[str]:
    """Parse one message of `picamera_process`: a frame, or the list of camera ids.

    `read_into(buffer)` fills the buffer or raises. The header is validated before the payload is
    allocated, so a message takes at most 3 * `MAX_SIDE`² bytes.

    Raises:
        SourceError: The message reports an error, or is malformed.
    """
    header = bytearray(HEADER.size)
    read_into(memoryview(header))
    kind, length, width, height, timestamp_ns = HEADER.unpack(header)
    if kind == FRAME and max(width, height) <= MAX_SIDE and 0 < length == 3 * width * height:
        image = np.empty((height, width, 3), np.uint8)
        read_into(image.data.cast("B"))
        # The sensor uses CLOCK_BOOTTIME, which equals the monotonic clock as a Pi never suspends.
        return Frame(image, min(time.monotonic(), timestamp_ns / 1e9))
    if kind not in (ERROR, CAMERAS) or length > MAX_TEXT_BYTES:
        raise SourceError(
            f"malformed message from the capture subprocess: kind {kind!r}, {length} bytes, "
            f"{width}x{height}"
        )
    payload = bytearray(length)
    read_into(memoryview(payload))
    text = payload.decode(errors="replace")
    if kind == ERROR:
        raise SourceError(" ".join(text.split()))
    return text.splitlines()


class PiCameraSource:
    """A `Source` of 960x540 frames with the sensor's timestamps."""

    def __init__(self, index: int) -> None:
        self._name = f"picamera:{index}"
        self._pipe = _start_subprocess(self._name, index, LONG_SIDE, SHORT_SIDE)
        self._pipe.enlarge_buffer()
        try:
            _receive_message(self._pipe, self._name, OPEN_TIMEOUT, Frame)
        except SourceError:
            self.close()
            raise

    def read(self) -> Frame:
        return _receive_message(self._pipe, self._name, READ_TIMEOUT, Frame)

    def close(self) -> None:
        self._pipe.close()


def get_system_python() -> str:
    """Return the interpreter that has picamera2."""
    return os.environ.get("EDGED_SYSTEM_PYTHON") or "/usr/bin/python3"


def list_cameras() -> list[str]:
    """Return libcamera's ids of the camera modules. Raises `SourceError` without picamera2."""
    with contextlib.closing(_start_subprocess("picamera")) as pipe:
        return _receive_message(pipe, "picamera", OPEN_TIMEOUT, list)


def _start_subprocess(name: str, *arguments: int) -> SubprocessPipe:
    environment = {"LIBCAMERA_LOG_LEVELS": "*:WARN", **os.environ}
    # apt's picamera2 fails on any numpy but the system's, so edged's packages stay off the path.
    environment.pop("PYTHONHOME", None)
    environment["PYTHONPATH"] = os.pathsep.join(
        entry
        for entry in environment.get("PYTHONPATH", "").split(os.pathsep)
        if entry and not Path(entry).resolve().is_relative_to(Path(sys.prefix).resolve())
    )
    python = get_system_python()
    # -P keeps this package's directory off sys.path, and -s the user's site-packages.
    command = [python, "-P", "-s", picamera_process.__file__]
    try:
        return SubprocessPipe(
            lambda descriptor: [*command, *map(str, (descriptor, *arguments))], environment
        )
    except OSError as error:
        raise SourceError(
            f"{name}: cannot run {python} ({error.strerror}); set EDGED_SYSTEM_PYTHON to the "
            "Python that has picamera2"
        ) from None


def _receive_message[Message](
    pipe: SubprocessPipe, name: str, timeout: float, expected_type: type[Message]
) -> Message:
    deadline = time.monotonic() + timeout
    try:
        message = parse_message(lambda buffer: pipe.read_into(buffer, deadline))
    except SourceError as error:
        raise SourceError(f"{name}: {error}") from None
    except TimeoutError:
        raise SourceError(
            f"{name}: the capture subprocess sent nothing for {timeout:g} s"
        ) from None
    except EOFError:
        last_line = ["no error message", *pipe.read_log()][-1]
        raise SourceError(f"{name}: the capture subprocess exited ({last_line})") from None
    if not isinstance(message, expected_type):
        raise SourceError(f"{name}: unexpected message from the capture subprocess")
    return message
