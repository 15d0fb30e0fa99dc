"""What a running service reports about itself, through systemd and its history."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from edged.adapters.history.reader import HistoryReader
from edged.config import Config
from edged.doctor.finding import Finding, Findings
from edged.errors import EdgedError
from edged.protocol.history import Filter

ROTATE_FIX = "set `rotate` for this camera, in the console or in the config"
WARNINGS = {
    "drift": (
        "recent faces have drifted away from the calibration recordings",
        "check the lens, the aim and the light; then record in this light and calibrate again",
    ),
    "binding_mismatch": (
        "the model was calibrated for another camera, resolution, rotation or flip",
        "restore that setting, or calibrate again",
    ),
    "rotate": ("faces appear sideways or upside down", ROTATE_FIX),
    "history_failed": ("the history cannot be written", "free some disk space, and read the log"),
    "history_slow": ("the history's disk is slow", "use a faster card, or set [history] path"),
}
"""A worker's warning code -> (text, fix)."""


class WorkerStatus(NamedTuple):
    health: str
    warnings: list[str]


def check_service(config: Config) -> Findings:
    statuses = read_systemd_status()
    findings = []
    for name in [camera.name for camera in config.cameras] + [s.name for s in config.scanners]:
        status = statuses.get(name)
        codes = status.warnings if status else _read_recorded_warnings(config, name)
        findings += describe_warnings(name, codes)
    yield from findings or [Finding("ok", "no warnings")]


def describe_warnings(name: str, codes: Iterable[str]) -> list[Finding]:
    descriptions = (WARNINGS.get(code, (code, "read the log")) for code in codes)
    return [Finding("warn", f"{name}: {text}", fix) for text, fix in descriptions]


def read_systemd_status() -> dict[str, WorkerStatus]:
    """Parse the service's STATUS line, such as "front: ok [drift], back: no_camera"."""
    if not shutil.which("systemctl"):
        return {}
    command = ["systemctl", "show", "--property", "StatusText,ActiveState", "edged"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    if "ActiveState=active" not in output:
        return {}
    return {
        name: WorkerStatus(health, re.findall(r"\w+", warnings))
        for name, health, warnings in re.findall(r"([\w-]+): (\w+)(?: \[(.*?)\])?", output)
    }


def _read_recorded_warnings(config: Config, name: str) -> list[str]:
    """Return the warnings of the latest change of health, for a daemon outside systemd."""
    reader = HistoryReader(config.get_history_path())
    try:
        entries = [
            entry
            for kind in ("health", "fault")
            for entry in reader.get_entries(Filter(camera=name, kind=kind), 1)
        ]
    except EdgedError:  # The daemon has never run, or keeps no history.
        return []
    latest = max(entries, key=lambda entry: entry.id, default=None)
    return re.findall(r"\w+", latest.detail or "") if latest else []
