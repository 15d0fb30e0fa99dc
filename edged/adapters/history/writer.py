"""The dispatcher output that records events in the history file."""

import contextlib
import json
import logging
import sqlite3
import threading
import time
from collections import deque
from functools import partial

import msgspec

from edged.adapters.history import database
from edged.adapters.history.reader import HistoryReader
from edged.config import Config
from edged.errors import EdgedError
from edged.protocol.history import Entry
from edged.service import events

MAX_BACKLOG_ENTRIES = 1000
PRUNE_INTERVAL_ENTRIES = 50
MAINTENANCE_INTERVAL_SECONDS = 60.0

log = logging.getLogger(__name__)


class History(HistoryReader):
    """Commits each entry before `handle_event` returns.

    Entries that cannot be written, as on a full disk, stay in a bounded backlog and are retried.
    The periodic fsync runs on a maintenance thread, so an answer does not wait for the SD card.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config.get_history_path())
        self._max_bytes = config.history.max_megabytes * 1e6
        self._max_age = config.history.max_days * 86400
        self._connection: sqlite3.Connection | None = None
        self._backlog: deque[Entry] = deque(maxlen=MAX_BACKLOG_ENTRIES)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        # A failure recurs on the first event, which reports it in the health.
        with contextlib.suppress(EdgedError), database.translate_errors(self.path):
            self._connect()
        self._thread = threading.Thread(target=self._run_maintenance, name="history", daemon=True)
        self._thread.start()

    def handle_event(self, event: events.Event) -> None:
        if entry := convert_event(event):
            self.record_entry(entry)

    def record_entry(self, entry: Entry) -> None:
        """Raises EdgedError if `entry` had to stay in the backlog."""
        if entry.detail:  # It may quote a file name that is not UTF-8, which SQLite rejects.
            detail = entry.detail.encode(errors="backslashreplace").decode()
            entry = msgspec.structs.replace(entry, detail=detail)
        with self._lock, database.translate_errors(self.path):
            self._backlog.append(entry)
            self._flush_backlog()

    def maintain(self) -> None:
        """Retry the backlog, apply the limits and sync. Writes nothing if nothing has changed."""
        with database.translate_errors(self.path):
            with self._lock:
                self._flush_backlog()
            while self._delete_batch() and not self._closed.wait(0.01):
                pass
            with contextlib.closing(database.connect(self.path, "rw")) as connection:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            self._connection = database.open_for_writing(self.path, self._max_bytes)
        return self._connection

    def _flush_backlog(self) -> None:
        connection = self._connect()
        while self._backlog:
            values = msgspec.structs.astuple(self._backlog[0])[1:]
            entry_id = connection.execute(database.INSERT, values).lastrowid or 0
            self._backlog.popleft()
            if entry_id % PRUNE_INTERVAL_ENTRIES == 0:
                database.delete_batch(connection, 0, self._max_bytes)

    def _delete_batch(self) -> bool:
        with self._lock:
            min_time = time.time() - self._max_age
            return database.delete_batch(self._connect(), min_time, self._max_bytes)

    def _run_maintenance(self) -> None:
        while not self._closed.is_set():
            try:
                self.maintain()
            except EdgedError as error:
                log.warning("history maintenance failed: %s", str(error))
            self._closed.wait(MAINTENANCE_INTERVAL_SECONDS)


def convert_event(event: events.Event) -> Entry | None:
    """Return the entry for `event`, without any picture, or None if it is not recorded."""
    create_entry = partial(Entry, time=event.time, camera=event.name)
    match event:
        case events.VerdictEvent(report=report, route=route) if route:
            return create_entry(
                kind="answer",
                verdict=report.verdict,
                reason=report.reason,
                assurance=report.assurance,
                score=report.score,
                request_id=report.request_id,
                model=report.model,
                detail=route.origin,
            )
        case events.AlertEvent(alert=alert) if alert.event_type == "spoof":
            return create_entry(kind="attack", verdict="spoof", reason="spoof", score=alert.score)
        case events.HealthEvent(health=health, warnings=warnings):
            is_running = health in ("ok", "stopped")
            if is_running and (health == "stopped" or not warnings):
                return create_entry(kind="health", reason=health)
            reason = warnings[0] if is_running else health
            return create_entry(kind="fault", reason=reason, detail=", ".join(warnings) or None)
        case events.ModelEvent():
            assurance = "calibrated" if event.is_calibrated else "passive"
            return create_entry(
                kind="model", assurance=assurance, model=event.model_id, detail=event.summary
            )
        case events.SettingsEvent(changes=changes):
            pairs = (f"{key} = {json.dumps(value, default=str)}" for key, value in changes.items())
            return create_entry(kind="settings", detail=", ".join(pairs))
    return None
