"""The history file: its schema, its version and its limits.

The table has no secondary index, so recording an entry writes about one page.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from edged.errors import EdgedError
from edged.protocol.history import Entry

APPLICATION_ID = int.from_bytes(b"edgd")
SCHEMA_VERSION = 1
PAGE_BYTES = 4096
DELETE_BATCH_ROWS = 200
TABLE_SHARE, WAL_SHARE = 0.7, 0.2
"""Shares of `max_bytes`. The rest is for the index of the WAL, and for growth between prunes."""

COLUMNS = Entry.__struct_fields__
INSERT = f"INSERT INTO entries ({', '.join(COLUMNS[1:])}) VALUES (?{', ?' * (len(COLUMNS) - 2)})"
SCHEMA = f"""
    PRAGMA page_size = {PAGE_BYTES};
    PRAGMA auto_vacuum = INCREMENTAL;
    BEGIN;
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, camera TEXT NOT NULL, kind TEXT NOT NULL,
        verdict TEXT, reason TEXT, assurance TEXT, score REAL, request_id TEXT, model TEXT,
        detail TEXT
    ) STRICT;
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {SCHEMA_VERSION};
    COMMIT;
"""


@contextlib.contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Raise SQLite and file errors as an EdgedError that names `path`."""
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeError) as error:
        raise EdgedError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """Open an existing file in autocommit mode; `mode` is "ro" or "rw"."""
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, autocommit=True, check_same_thread=False)


def has_schema(connection: sqlite3.Connection) -> bool:
    """Return False for an empty database. Raises DatabaseError for any other unknown one."""
    if not connection.execute("SELECT 1 FROM sqlite_schema").fetchone():
        return False
    if get_pragma(connection, "application_id") != APPLICATION_ID:
        raise sqlite3.DatabaseError("not an edged history; set another [history] path")
    if (version := get_pragma(connection, "user_version")) != SCHEMA_VERSION:
        raise sqlite3.DatabaseError(
            f"history version {version} is not supported, expected {SCHEMA_VERSION}; upgrade edged"
        )
    return True


def get_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def open_for_writing(path: Path, max_bytes: float) -> sqlite3.Connection:
    """Create the file with mode 0600 if it is missing. A commit survives `kill -9` unsynced."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    wal_pages = min(1000, int(WAL_SHARE * max_bytes / PAGE_BYTES))
    with contextlib.ExitStack() as cleanup:
        connection = connect(path, "rw")
        cleanup.callback(connection.close)
        if not has_schema(connection):
            connection.executescript(SCHEMA)
        connection.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            PRAGMA cache_size = 64;
            PRAGMA wal_autocheckpoint = {wal_pages};
            PRAGMA journal_size_limit = {wal_pages * PAGE_BYTES};
        """)
        cleanup.pop_all()
    return connection


def delete_batch(connection: sqlite3.Connection, min_time: float, max_bytes: float) -> bool:
    """Delete some of the oldest entries if a limit is exceeded, and return whether any were.

    Only entries at the start of the log expire. One that was recorded before the clock was set
    therefore stays as long as its neighbours.
    """
    max_pages = TABLE_SHARE * max_bytes / PAGE_BYTES
    page_count = get_pragma(connection, "page_count")
    is_oversized = page_count - get_pragma(connection, "freelist_count") > max_pages
    oldest = connection.execute(
        "SELECT id, time FROM entries ORDER BY id LIMIT ?", [DELETE_BATCH_ROWS]
    )
    last_id = None
    for entry_id, time in oldest.fetchall():
        if time >= min_time and not is_oversized:
            break
        last_id = entry_id
    if last_id is None:
        return False
    connection.execute("DELETE FROM entries WHERE id <= ?", [last_id])
    if page_count > max_pages + 16:  # The limit was lowered; otherwise free pages are reused.
        connection.executescript("PRAGMA incremental_vacuum")
    return True
