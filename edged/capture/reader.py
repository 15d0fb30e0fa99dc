"""The capture thread, which reads a source continuously and keeps only its newest frame."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

import cv2

from edged.capture import cameras
from edged.capture.playback import PlaybackSource
from edged.capture.source import Frame, Source
from edged.config import Camera
from edged.errors import SourceError
from edged.imaging.arrays import Image
from edged.imaging.scale import to_qhd
from edged.imaging.video import rotate_image
from edged.source_spec import is_camera, is_url, validate_url

MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.25, 2.0  # seconds
JOIN_TIMEOUT = 2.0

log = logging.getLogger(__name__)


def orient_frame(image: Image, camera: Camera) -> Image:
    """Scale `image` to at most qHD, rotate it by `camera.rotate`, then apply `camera.flip`."""
    image = rotate_image(to_qhd(image), camera.rotate)
    return cv2.flip(image, 1) if camera.flip else image


class FrameReader:
    """Owns one source, and reopens it with exponential back-off when it fails.

    The thread calls `on_update` after each new frame, each failure and the end of the source. The
    constructor raises `SourceError` for an unreadable file or a malformed URL.
    """

    def __init__(self, camera: Camera, on_update: Callable[[], None]) -> None:
        self.is_camera = is_camera(camera.spec)
        self.dropped_count = 0
        """Frames that a newer one replaced before `take_frame`."""
        self.skipped_count = 0
        self.skip_until = 0.0
        """Frames captured before this monotonic time are discarded, and counted as skipped."""
        self.loss_count = 0
        """The number of source failures. Frames on either side of a loss are unrelated."""
        self.heartbeat_count = 0
        """Increases unless the source blocks. The watchdog reads it."""
        self.ended = False
        self.error: SourceError | None = None
        """Why a recording ended early."""
        self._camera, self._on_update = camera, on_update
        self._frame: Frame | None = None
        self._reopen_requested = False
        self._last_failure: str | None = None
        self._retry_delay = MIN_RETRY_DELAY
        self._lock, self._stop_event = threading.Lock(), threading.Event()
        if is_url(camera.spec):
            validate_url(camera.spec)
        self._initial_source = None if self.is_camera else self._open_source()
        self._thread = threading.Thread(target=self._run, name=f"{camera.name} source", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join(JOIN_TIMEOUT)

    def take_frame(self) -> Frame | None:
        """Return the newest frame and clear it. None if there is none since the last call."""
        with self._lock:
            frame, self._frame = self._frame, None
        return frame

    def set_camera(self, camera: Camera) -> None:
        """Apply `camera.rotate` and `camera.flip`. No frame in the old orientation is delivered."""
        if camera.spec != self._camera.spec:
            raise ValueError("the source of a running FrameReader cannot change")
        with self._lock:
            if (camera.rotate, camera.flip) != (self._camera.rotate, self._camera.flip):
                self._camera, self._frame = camera, None

    def request_reopen(self) -> None:
        """Treat the source as failed at its next frame, and reopen it."""
        self._reopen_requested = True

    def _open_source(self) -> Source:
        if self.is_camera:
            return cameras.open_camera(self._camera.spec)
        return PlaybackSource(Path(self._camera.spec), self._camera.loop, self._stop_event)

    def _run(self) -> None:
        while not self._stop_event.is_set():
            try:
                source, self._initial_source = self._initial_source or self._open_source(), None
                with contextlib.closing(source):
                    self._read_source(source)
                if not self.is_camera:
                    break
            except Exception as error:
                if not isinstance(error, SourceError):
                    # A driver's message may contain the URL, so report only the exception type.
                    error = SourceError(f"the source failed with {type(error).__name__}")
                if not (self.is_camera or self._camera.loop):
                    self.error = error
                    break
                self._handle_failure(str(error))
        self.ended = True
        self._on_update()

    def _read_source(self, source: Source) -> None:
        self._reopen_requested = False
        while not self._stop_event.is_set():
            frame = source.read()
            if frame is None and not self.is_camera:
                return
            if frame is None or self._reopen_requested:
                raise SourceError("the camera has stopped sending new frames")
            if frame.capture_time < self.skip_until:
                self.skipped_count += 1
                continue
            camera = self._camera
            frame = Frame(
                orient_frame(frame.image, camera), min(frame.capture_time, time.monotonic())
            )
            with self._lock:
                if camera is not self._camera:
                    continue
                self.dropped_count += self._frame is not None
                self._frame = frame
            self.heartbeat_count += 1
            self._on_update()
            if self._last_failure:
                log.info("%s: the camera is back", self._camera.name)
                self._last_failure, self._retry_delay = None, MIN_RETRY_DELAY

    def _handle_failure(self, message: str) -> None:
        if message != self._last_failure:
            log.warning("%s: %s; trying again", self._camera.name, message)
        self._last_failure = message
        self.take_frame()
        self.loss_count += 1
        self.heartbeat_count += 1
        self._on_update()
        self._stop_event.wait(self._retry_delay)
        self._retry_delay = min(2 * self._retry_delay, MAX_RETRY_DELAY)
