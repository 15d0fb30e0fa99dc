"""What the daemon injects from other adapters and higher layers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from edged.protocol.history import Entry, Filter


class HistoryQueries(Protocol):
    def get_entries(self, selection: Filter, limit: int) -> list[Entry]: ...
    def iterate_entries(self, selection: Filter) -> Iterator[Entry]: ...
    def count_refusals(self, selection: Filter) -> dict[str, int]: ...


class SnapshotPaths(Protocol):
    def get_path(self, camera_name: str, time: float, /) -> Path: ...


class Finding(Protocol):
    @property
    def grade(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def fix(self) -> str: ...
