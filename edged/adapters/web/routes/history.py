"""The history, its export and the stored snapshots."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from edged.adapters.web.context import Context
from edged.adapters.web.protocols import HistoryQueries
from edged.adapters.web.routing import Router
from edged.adapters.web.throttling import iterate_in_executor
from edged.protocol.history import Entry, Filter, format_csv

router = Router()


class HistoryQuery(Filter, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class HistoryEntry(Entry, frozen=True, kw_only=True):
    """`snapshot` is the URL path of an attack's picture, while one is stored."""

    snapshot: str | None


@router.add("GET", "/api/v1/history")
def list_history(context: Context, query: HistoryQuery) -> list[HistoryEntry]:
    """List history entries, newest first. For the next page, pass the last `id` as `before_id`."""
    return [
        HistoryEntry(
            **msgspec.structs.asdict(entry),
            snapshot=f"/api/v1/history/{entry.id}/snapshot"
            if _find_snapshot(context, entry)
            else None,
        )
        for entry in _get_history(context).get_entries(query, query.limit)
    ]


@router.add("GET", "/api/v1/history.csv", returns="text/csv")
def export_history(context: Context, query: Filter) -> Response:
    """Export every matching entry as CSV, oldest first."""
    history = _get_history(context)
    history.get_entries(query, 1)  # Report an unreadable file before the response starts.
    return StreamingResponse(
        iterate_in_executor(format_csv(history.iterate_entries(query))),
        headers={"Content-Disposition": 'attachment; filename="edged-history.csv"'},
        media_type="text/csv",
    )


@router.add("GET", "/api/v1/history/refusals")
def count_refusals(context: Context, query: Filter) -> dict[str, int]:
    """Count the matching answers that were not `live`, by reason."""
    return _get_history(context).count_refusals(query)


@router.add("GET", "/api/v1/history/{entry_id:int}/snapshot", returns="image/jpeg")
def get_snapshot(context: Context, entry_id: int) -> Response:
    """Get the picture of an attack, if `[snapshots]` is on."""
    for entry in _get_history(context).get_entries(Filter(before_id=min(entry_id + 1, 2**53)), 1):
        if entry.id == entry_id and (path := _find_snapshot(context, entry)):
            return Response(path.read_bytes(), media_type="image/jpeg")
    raise HTTPException(404, f"no snapshot is stored for entry {entry_id}")


def _get_history(context: Context) -> HistoryQueries:
    if context.history is None:
        raise HTTPException(404, "the history is off; set `enabled = true` under [history]")
    return context.history


def _find_snapshot(context: Context, entry: Entry) -> Path | None:
    if entry.kind != "attack" or context.snapshots is None:
        return None
    path = context.snapshots.get_path(entry.camera, entry.time)
    return path if path.exists() else None
