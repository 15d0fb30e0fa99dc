"""Queries on the history file, from any thread or process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edged.adapters.history import database
from edged.protocol.history import Entry, Filter

PAGE_ROWS = 1000
COMPARISONS = {"since": "time >= ?", "until": "time < ?", "before_id": "id < ?"}


class HistoryReader:
    """Each query has its own short connection, so a slow consumer never blocks a checkpoint.

    Methods raise EdgedError if the file is unreadable.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def get_entries(self, selection: Filter, limit: int) -> list[Entry]:
        """Return the newest `limit` matching entries, newest first."""
        return self._select_entries(selection, "ORDER BY id DESC LIMIT ?", limit)

    def iterate_entries(self, selection: Filter) -> Iterator[Entry]:
        """Yield every matching entry, oldest first."""
        last_id = 0
        while page := self._select_entries(
            selection, "AND id > ? ORDER BY id LIMIT ?", last_id, PAGE_ROWS
        ):
            yield from page
            last_id = page[-1].id

    def count_refusals(self, selection: Filter) -> dict[str, int]:
        """Count the matching answers that are not `live` by reason, most frequent first."""
        tail = "AND kind = 'answer' AND verdict != 'live' GROUP BY reason ORDER BY 2 DESC"
        return dict(self._select("reason, count(*)", selection, tail))

    def _select_entries(self, selection: Filter, tail: str, *parameters: int) -> list[Entry]:
        rows = self._select(", ".join(database.COLUMNS), selection, tail, *parameters)
        return [Entry(**dict(zip(database.COLUMNS, row, strict=True))) for row in rows]

    def _select(self, columns: str, selection: Filter, tail: str, *parameters: int) -> list[Any]:
        fields = {name: getattr(selection, name) for name in Filter.__struct_fields__}
        values = {name: value for name, value in fields.items() if value is not None}
        conditions = " AND ".join(COMPARISONS.get(name, f"{name} = ?") for name in values)
        query = f"SELECT {columns} FROM entries WHERE {conditions or 'TRUE'} {tail}"
        with database.translate_errors(self.path):
            self.path.stat()  # SQLite would report a missing file without the cause.
            with contextlib.closing(database.connect(self.path, "ro")) as connection:
                if not database.has_schema(connection):
                    return []
                return connection.execute(query, [*values.values(), *parameters]).fetchall()
