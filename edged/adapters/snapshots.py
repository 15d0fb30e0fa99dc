"""Storage of one image per attack, bounded by size and age."""

import logging
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import cv2

from edged.config import Snapshots
from edged.errors import EdgedError
from edged.service.dispatcher import Dispatcher
from edged.service.events import AlertEvent, Event, StatsEvent
from edged.system.atomic import PRIVATE_MODE, write_atomically

FILE_NAME_PATTERN = re.compile(r"spoof-[\w-]+-\d{8}T\d{6}\.\d{6}Z\.jpg")
PRUNE_INTERVAL = 600.0
"""In seconds."""
MAX_QUEUED_EVENTS = 16
"""Bounds the memory of the frames that wait for a slow disk."""

log = logging.getLogger(__name__)


class SnapshotStore:
    """An output that writes the frame of each `AlertEvent` as a JPEG with mode 0600."""

    def __init__(self, settings: Snapshots) -> None:
        self._settings = settings
        self._prune_time = time.monotonic()
        settings.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def subscribe(self, dispatcher: Dispatcher) -> None:
        """Register as an output. The periodic statistics serve as the timer for pruning."""
        dispatcher.add_output(
            "snapshots", self, event_types=(AlertEvent, StatsEvent), queue_size=MAX_QUEUED_EVENTS
        )

    def get_path(self, camera_name: str, unix_time: float) -> Path:
        """Return the path for the `AlertEvent` with this name and time. It may not exist."""
        timestamp = datetime.fromtimestamp(unix_time, UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        return self._settings.folder / f"spoof-{camera_name}-{timestamp}.jpg"

    def handle_event(self, event: Event) -> None:
        if isinstance(event, AlertEvent) and event.image is not None:
            jpeg = cv2.imencode(".jpg", event.image)[1].tobytes()
            path = self.get_path(event.name, event.time)
            try:
                write_atomically(path, jpeg, mode=PRIVATE_MODE, sync=False)
            except EdgedError as error:
                log.warning("%s: no snapshot was stored: %s", event.name, error)
        elif time.monotonic() < self._prune_time:
            return
        self._prune_time = time.monotonic() + PRUNE_INTERVAL
        try:
            self._prune_files()
        except OSError as error:
            log.warning("%s: cannot delete snapshots: %s", self._settings.folder, error.strerror)

    def _prune_files(self) -> None:
        """Keep the newest snapshots that fit. Files with other names are never deleted."""
        paths = self._settings.folder.iterdir()
        files = [(path.stat(), path) for path in paths if FILE_NAME_PATTERN.fullmatch(path.name)]
        remaining_bytes = self._settings.max_megabytes * 1e6
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            remaining_bytes -= stat.st_size
            if remaining_bytes < 0 or time.time() - stat.st_mtime > self._settings.max_days * 86400:
                path.unlink()
