"""History entries, their filter and their CSV form, shared by the store, the API and the CLI."""

import csv
import io
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

type Kind = Literal["answer", "attack", "fault", "health", "model", "settings"]

FORMULA_PREFIXES = ("=", "+", "-", "@")


class Entry(Struct, frozen=True, kw_only=True):
    """One recorded event. `time` is in Unix seconds; `id` grows in the order of recording."""

    id: int = 0
    time: float
    camera: str
    kind: Kind
    verdict: str | None = None
    reason: str | None = None
    assurance: str | None = None
    score: float | None = None
    request_id: str | None = None
    model: str | None = None
    detail: str | None = None


class Filter(Struct, frozen=True, forbid_unknown_fields=True):
    """Selects the entries that match every field that is set."""

    camera: str | None = None
    kind: Kind | None = None
    verdict: Literal["live", "spoof", "unknown"] | None = None
    reason: str | None = None
    request_id: str | None = None
    since: Annotated[float, Meta(ge=0, description="Unix seconds, inclusive")] | None = None
    until: Annotated[float, Meta(ge=0, description="Unix seconds, exclusive")] | None = None
    before_id: Annotated[int, Meta(ge=0, le=2**53, description="For paging")] | None = None


def format_time(seconds: float) -> str:
    """Return Unix `seconds` as local ISO 8601 time with its UTC offset."""
    text = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(seconds))  # Faster than datetime.
    return f"{text[:-5]}.{int(seconds % 1 * 1000):03}{text[-5:-2]}:{text[-2:]}"


def format_csv(entries: Iterable[Entry]) -> Iterator[str]:
    """Yield a CSV file in chunks: the header, then one row per entry."""
    yield _format_rows([Entry.__struct_fields__])
    for batch in batched(entries, 500, strict=False):
        ids, times, *columns = zip(*map(msgspec.structs.astuple, batch), strict=True)
        yield _format_rows(
            zip(ids, map(format_time, times), *map(_escape_formulas, columns), strict=True)
        )


def _format_rows(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


def _escape_formulas(column: Sequence[object]) -> Iterable[object]:
    """Prefix text that a spreadsheet would evaluate; a request id may start with = + or -."""
    escaped: dict[object, str] = {
        cell: f"'{cell}"
        for cell in set(column)
        if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_PREFIXES)
    }
    return map(escaped.get, column, column, strict=True)
