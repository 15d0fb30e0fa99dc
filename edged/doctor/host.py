"""Checks of the board and its clock."""

import ctypes
import platform
import sys
import time
from pathlib import Path

from edged.config import Config
from edged.doctor.finding import Finding, Findings
from edged.system import board

SECONDS_PER_DAY = 86400
TIME_ERROR = 5
"""The result of adjtimex(2) while the clock is not synchronised."""


def check_board(_: Config) -> Findings:
    facts = [board.get_model_name() or platform.machine(), f"Python {platform.python_version()}"]
    if (degrees := board.read_temperature()) is not None:
        facts.append(f"{degrees:.0f} C")
    throttling = board.read_throttling() or []
    text = ", ".join(facts + [cause.replace("_", " ") for cause in throttling])
    if "under_voltage" in throttling:
        yield Finding("warn", text, "use the board's own power supply, and a short cable")
    elif throttling:
        yield Finding("warn", text, "add a heat sink or a fan, and keep the case out of the sun")
    else:
        yield Finding("ok", text)


def check_clock(_: Config) -> Findings:
    now = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(time.time()))
    fix = "run `sudo timedatectl set-ntp true`; subscribers compare `valid_until` with their clock"
    if time.time() < Path(__file__).stat().st_mtime - SECONDS_PER_DAY:
        yield Finding("FAIL", f"{now} is before edged was installed", fix)
    elif _is_clock_unsynchronised():
        yield Finding("warn", f"{now}, not synchronised", fix)
    else:
        yield Finding("ok", now)


def _is_clock_unsynchronised() -> bool:
    query = ctypes.create_string_buffer(512)  # A `struct timex` of zeros sets nothing.
    return sys.platform == "linux" and int(ctypes.CDLL(None).adjtimex(query)) == TIME_ERROR
