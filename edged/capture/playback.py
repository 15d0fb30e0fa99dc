"""A recording as a real-time source."""

import itertools
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from edged.capture.source import Frame
from edged.errors import EdgedError, SourceError
from edged.imaging.arrays import Image
from edged.imaging.files import read_frames
from edged.imaging.video import DEFAULT_FPS


class PlaybackSource:
    """A `Source` paced by the recording's timestamps, from the first `read` until `stop_event`."""

    def __init__(self, path: Path, loop: bool, stop_event: threading.Event) -> None:
        self._path, self._stop_event = path, stop_event
        self._start_time: float | None = None
        frames = self._decode_frames(loop)
        self._frames = itertools.chain([next(frames)], frames)

    def read(self) -> Frame | None:
        for seconds, image in self._frames:
            if self._start_time is None:
                self._start_time = time.monotonic() - seconds
            delay = self._start_time + seconds - time.monotonic()
            if delay < 0:  # Do not speed up to catch up: the vote's windows are in seconds.
                self._start_time -= delay
            if self._stop_event.wait(max(0.0, delay)):
                break
            return Frame(image, time.monotonic())
        return None

    def close(self) -> None:
        self._frames = itertools.chain()

    def _decode_frames(self, loop: bool) -> Iterator[tuple[float, Image]]:
        offset = seconds = 0.0
        try:
            while True:
                for seconds, image in read_frames(self._path):
                    yield offset + seconds, image
                if not loop:
                    return
                offset += seconds + 1 / DEFAULT_FPS
        except EdgedError as error:
            raise SourceError(str(error)) from None
        except OSError as error:
            raise SourceError(f"{self._path}: {error.strerror}") from None
