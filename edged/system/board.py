"""Facts about the board and a process. A reading is None where the system does not provide it."""

import os
import re
from pathlib import Path

import psutil

ROOT = Path("/")
MEGABYTE = 2**20

PI_THROTTLING_FLAGS = ("under_voltage", "frequency_capped", "throttled", "soft_temperature_limit")
"""Bits 0 to 3 of the firmware's `get_throttled`. Bits 16 to 19, the past, are ignored."""


def get_model_name() -> str | None:
    """For example "Raspberry Pi 4 Model B Rev 1.4"."""
    return _read_attribute(ROOT / "proc/device-tree/model") or None


def is_raspberry_pi() -> bool:
    return "Raspberry Pi" in (get_model_name() or "")


def is_jetson() -> bool:
    return (ROOT / "etc/nv_tegra_release").exists()


def read_offline_cores() -> str:
    """The kernel's list of offline CPU cores, such as "2-3"; empty if all are online."""
    return _read_attribute(ROOT / "sys/devices/system/cpu/offline")


def read_temperature() -> float | None:
    """The highest temperature of the chip's thermal zones, in degrees Celsius."""
    millidegrees = [
        _read_attribute(zone / "temp")
        for zone in ROOT.glob("sys/class/thermal/thermal_zone*")
        if _read_attribute(zone / "type") != "PMIC-Die"  # Constant at 100 on a Jetson Nano.
    ]
    degrees = (round(int(text) / 1000, 1) for text in millidegrees if text.isdigit())
    return max(degrees, default=None)


def read_throttling() -> list[str] | None:
    """The current causes of CPU throttling, from `PI_THROTTLING_FLAGS`; empty if there is none."""
    for path in ROOT.glob("sys/devices/platform/soc*/*firmware/get_throttled"):
        if text := _read_attribute(path):
            bits = int(text, 16)
            return [flag for index, flag in enumerate(PI_THROTTLING_FLAGS) if bits >> index & 1]
    cooling_states = [
        _read_attribute(device / "cur_state")
        for device in ROOT.glob("sys/class/thermal/cooling_device*")
        if re.search("cpufreq|^cpu-balanced$", _read_attribute(device / "type"))
    ]
    if not cooling_states:
        return None
    return ["throttled"] if any(state not in ("", "0") for state in cooling_states) else []


def get_memory_mb(pid: int | None = None) -> float:
    """Resident memory of process `pid` (default: this one), in units of 2**20 bytes."""
    return round(psutil.Process(pid).memory_info().rss / MEGABYTE, 1)


def get_anonymous_memory_mb(pid: int | None = None) -> float:
    """Resident memory without mapped files, whose eviction by the kernel could hide a leak."""
    memory = psutil.Process(pid).memory_info()
    return round((memory.rss - memory.shared) / MEGABYTE, 1)


def get_peak_memory_mb(pid: int | None = None) -> float | None:
    """Peak resident memory. psutil lacks it on Linux, and `ru_maxrss` includes the parent's."""
    status = _read_attribute(Path(f"/proc/{pid or os.getpid()}/status"))
    match = re.search(r"^VmHWM:\s*(\d+) kB", status, re.MULTILINE)
    return round(int(match[1]) / 1024, 1) if match else None


def _read_attribute(path: Path) -> str:
    """The text of a /proc or /sys file; empty if it is absent or unreadable."""
    try:
        with path.open("rb", buffering=0) as file:
            return (file.read(8192) or b"").decode(errors="replace").strip("\0\n ")
    except OSError:
        return ""
