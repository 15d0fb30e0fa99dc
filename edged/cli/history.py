"""`edged history`."""

import re
import sys
import time
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edged.cli.connection import FILE

if TYPE_CHECKING:
    from edged.protocol.history import Entry

KINDS = ["answer", "attack", "fault", "health", "model", "settings"]
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_time(text: str) -> float:
    """Convert an age (90m, 2h, 7d), a time of today (8:02) or ISO 8601 to Unix seconds."""
    text = text.strip()
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", text.lower()):
        return time.time() - float(age[1]) * UNIT_SECONDS[age[2]]
    iso_text = re.sub(r"(^|[ T])(\d:)", r"\g<1>0\2", text.upper())
    if re.match(r"\d\d:", iso_text):
        iso_text = f"{datetime.now().date()} {iso_text}"
    try:
        return datetime.fromisoformat(iso_text).timestamp()
    except ValueError, OverflowError:
        raise ValueError(f"expected 2h, 8:02 or 2027-01-31T08:02, got {text!r}") from None


@click.command()
@click.option("--config", "config_file", type=FILE, help="The daemon's config.")
@click.option("--camera", metavar="NAME", help="Only this camera or scanner.")
@click.option("--since", type=parse_time, metavar="TIME", help="2h, 8:02 or 2027-01-31T08:02.")
@click.option("--until", type=parse_time, metavar="TIME", help="In the same forms.")
@click.option("--verdict", type=click.Choice(["live", "spoof", "unknown"], False))
@click.option("--kind", type=click.Choice(KINDS, False))
@click.option("--request-id", metavar="ID", help="Only the answer to this request.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per entry.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def history(
    config_file: Path | None, limit: int | None, as_json: bool, as_csv: bool, **criteria: Any
) -> None:
    """Print the recorded answers, attacks, faults and changes, oldest first."""
    import msgspec

    from edged.adapters.history.reader import HistoryReader
    from edged.config import Config, load_config
    from edged.protocol.history import Filter, format_csv

    if as_json and as_csv:
        raise click.UsageError("--json and --csv cannot be combined")
    config = load_config(config_file) if config_file else Config()
    reader, selection = HistoryReader(config.get_history_path()), Filter(**criteria)
    newest = reader.get_entries(selection, limit or 1)  # Fails before any output.
    entries = reversed(newest) if limit else reader.iterate_entries(selection)
    if as_csv:
        sys.stdout.writelines(format_csv(entries))
    elif as_json:
        for batch in batched(entries, 1000, strict=False):
            sys.stdout.write(msgspec.json.Encoder().encode_lines(batch).decode())
    elif newest:
        sys.stdout.writelines(map(format_line, entries))
    else:
        click.echo("No entry matches.", err=True)


def format_line(entry: Entry) -> str:
    local_time = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time))
    reason = entry.reason if entry.reason != entry.verdict else None
    assurance = entry.assurance if entry.verdict in ("live", None) else None
    request = entry.request_id and f"request {entry.request_id}"
    details = filter(None, [entry.verdict, reason, assurance, request, entry.detail])
    return f"{local_time}  {entry.camera}  {entry.kind:8}  {'  '.join(details)}\n"
