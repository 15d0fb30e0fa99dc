"""A directory into which another program writes fingerprint scans."""

import contextlib
import logging
import os
import re
import stat
import threading
import time
from collections.abc import Callable
from pathlib import Path

from inotify_simple import INotify, flags

from edged.errors import EdgedError
from edged.imaging.files import STILL_SUFFIXES
from edged.protocol.messages import REQUEST_ID_PATTERN

DEBOUNCE_SECONDS = 0.1
"""A file that is modified again within this time after it was closed is incomplete."""

WRITE_COMPLETED = flags.CLOSE_WRITE | flags.MOVED_TO
DIRECTORY_REMOVED = flags.DELETE_SELF | flags.MOVE_SELF | flags.UNMOUNT | flags.IGNORED

log = logging.getLogger(__name__)


class ScanDirectoryWatcher:
    """Calls `on_scan(stem, data)` for each image that is closed or moved in, and deletes it.

    `data` has at most `max_bytes` + 1 bytes. Files that predate the start are ignored, since their
    owner is no longer at the sensor.
    """

    def __init__(
        self, directory: Path, max_bytes: int, on_scan: Callable[[str, bytes], None]
    ) -> None:
        self._directory, self._max_bytes, self._on_scan = directory, max_bytes, on_scan
        self._is_closed = False
        self._inotify = INotify()
        self._add_watch()
        self._thread = threading.Thread(target=self._run, name="scan directory", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError):
            self._inotify.rm_watch(self._watch_descriptor)  # Its event wakes the thread.
        self._thread.join(2)
        self._inotify.close()

    def _add_watch(self) -> None:
        mask = WRITE_COMPLETED | flags.MODIFY | flags.DELETE_SELF | flags.MOVE_SELF
        try:
            self._directory.mkdir(mode=0o770, parents=True, exist_ok=True)
            self._watch_descriptor = self._inotify.add_watch(self._directory, mask)
        except OSError as error:
            raise EdgedError(f"{self._directory}: cannot be watched: {error.strerror}") from None

    def _run(self) -> None:
        due_times: dict[str, float] = {}
        while not self._is_closed:
            timeout_ms = None
            if due_times:
                timeout_ms = round(1000 * max(0, min(due_times.values()) - time.monotonic())) + 1
            for event in self._inotify.read(timeout_ms):
                if event.mask & DIRECTORY_REMOVED:
                    if event.wd == self._watch_descriptor and not self._is_closed:
                        self._add_watch()
                elif event.mask & WRITE_COMPLETED:
                    due_times[event.name] = time.monotonic() + DEBOUNCE_SECONDS
                elif event.mask & flags.MODIFY:
                    due_times.pop(event.name, None)
            for name in [name for name, due in due_times.items() if due <= time.monotonic()]:
                del due_times[name]
                self._consume_file(self._directory / name)

    def _consume_file(self, path: Path) -> None:
        if path.name.startswith(".") or path.suffix.lower() not in STILL_SUFFIXES:
            return
        try:
            with open(path, "rb", opener=_open_without_following) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    return
                data = file.read(self._max_bytes + 1)
            path.unlink()
        except FileNotFoundError:
            return
        except OSError as error:
            log.warning("%s: cannot read and delete a scan: %s", self._directory, error.strerror)
            return
        self._on_scan(path.stem if re.match(REQUEST_ID_PATTERN, path.stem) else "unnamed", data)


def _open_without_following(name: str, mode: int) -> int:
    """Neither follow a symbolic link out of the directory, nor block on a pipe."""
    return os.open(name, mode | os.O_NOFOLLOW | os.O_NONBLOCK)
