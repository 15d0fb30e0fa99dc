"""Formatting of broker messages for a terminal, as text or as JSON lines."""

import json
import time
from typing import Any

import click
import msgspec

from edged.client import Rejected, Verifier
from edged.protocol.messages import Report, Stats

VERDICT_COLOURS = {"live": "green", "spoof": "red", "unknown": "yellow"}
MAX_TRACKED_NAMES = 10_000
MAX_PAYLOAD_BYTES = 1_000_000


def sanitize_text(text: str, max_length: int = 200) -> str:
    """Truncate untrusted text and replace its control characters."""
    return "".join(character if character.isprintable() else "?" for character in text[:max_length])


def format_report(report: Report) -> str:
    """Return one line, coloured for `click.echo`."""
    parts = [] if report.score is None else [f"score {report.score:.2f}"]
    if report.verdict == "unknown":
        parts.append(f"{report.reason}: {report.advice}")
    if len(report.faces) > 1:
        parts.append(f"({len(report.faces)} faces)")
    if report.verdict == "live":
        note = ": opens no door" if report.assurance == "passive" else ""
        parts.append(f"({report.assurance}{note})")
    state = click.style(f"{report.verdict:7}", fg=VERDICT_COLOURS[report.verdict], bold=True)
    return f"{state}  {sanitize_text('  '.join(parts))}".rstrip()


def format_stats(stats: Stats) -> str:
    parts = [stats.health, f"{stats.fps:.1f} fps", f"{stats.dropped} dropped"]
    if stats.memory_mb is not None:
        parts.append(f"{stats.memory_mb:.0f} MB")
    if stats.temperature is not None:
        parts.append(f"{stats.temperature:.0f} C")
    return f"stats    {sanitize_text(', '.join(parts + (stats.throttling or []) + stats.warnings))}"


class MessageFormatter:
    """Formats the messages of any number of cameras. Repeated verdicts need `show_repeats`."""

    def __init__(
        self, verifier: Verifier | None = None, show_repeats: bool = False, as_json: bool = False
    ) -> None:
        self._verifier, self._show_repeats, self._as_json = verifier, show_repeats, as_json
        self._last_states: dict[str, tuple[str, str, str]] = {}

    def format_message(self, topic: str, payload: bytes) -> str | None:
        """Return the line for a message on `edged/<name>/<leaf>`, or None to show nothing."""
        _, name, leaf = topic.split("/", 2)
        message: Report | Stats | str | Exception | None
        try:
            message = self._decode_message(name, leaf, payload)
        except Rejected as error:
            message = error
        except ValueError, msgspec.DecodeError, RecursionError:
            message = ValueError(f"unreadable message on {sanitize_text(leaf)}")
        if message is None:
            return None
        if self._as_json:
            return json.dumps({"type": leaf, "camera": name} | self._build_fields(name, message))
        return f"{time.strftime('%H:%M:%S')}  {sanitize_text(name, 64):12}  {_format_text(message)}"

    def _decode_message(self, name: str, leaf: str, payload: bytes) -> Report | Stats | str | None:
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"the payload exceeds {MAX_PAYLOAD_BYTES} bytes")
        if leaf == "availability":
            self._last_states.pop(name, None)
            return sanitize_text(payload.decode(), 20) or None
        if leaf == "stats":
            return msgspec.json.decode(payload, type=Stats)
        if leaf != "verdict":
            return None
        if self._verifier:
            report = self._verifier.verify(name, payload)
        else:
            report = msgspec.json.decode(payload, type=Report)
        is_shown = report.request_id is not None or self._record_state(name, report)
        return report if is_shown or self._show_repeats else None

    def _record_state(self, name: str, report: Report) -> bool:
        """Return whether the camera's state has changed."""
        state = report.verdict, report.reason[:64], report.assurance
        has_changed = self._last_states.get(name) != state
        if len(self._last_states) >= MAX_TRACKED_NAMES:
            self._last_states.clear()
        self._last_states[name] = state
        return has_changed

    def _build_fields(self, name: str, message: Report | Stats | str | Exception) -> dict[str, Any]:
        match message:
            case str():
                return {"availability": message}
            case Exception():
                return {"type": "rejected", "error": str(message)}
        fields: dict[str, Any] = msgspec.to_builtins(message) | {"camera": name}
        if isinstance(message, Report):
            fields["verified"] = self._verifier is not None
        return fields


def _format_text(message: Report | Stats | str | Exception) -> str:
    match message:
        case Report(request_id=str(request_id)):
            return f"{format_report(message)}  answers {sanitize_text(request_id, 40)}"
        case Report():
            return format_report(message)
        case Stats():
            return format_stats(message)
        case Rejected():
            return click.style(f"REJECTED {message}", fg="red")
    return str(message)
