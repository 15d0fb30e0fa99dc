"""The unit files, as the real systemd-analyze reads them."""

import re
import shutil
import subprocess
import sys

import pytest

from tests import requirements

SYSTEMD = requirements.ROOT / "systemd"
AFTER_237 = (
    "ExecCondition", "LoadCredential", "OOMPolicy", "ProcSubset", "ProtectClock", "ProtectHostname",
    "ProtectKernelLogs", "ProtectProc", "RestartSteps", "RestrictSUIDSGID", "SystemCallFilter",
)  # fmt: skip


def read_settings(path):
    return dict(re.findall(r"^(\w+)=(.*)", path.read_text(), re.MULTILINE))


@pytest.fixture
def analyze(tmp_path):
    """Runs systemd-analyze on the unit with some drop-ins, and with programs that exist here."""
    program = requirements.require_program("systemd-analyze")
    unit = tmp_path / "edged.service"
    text = (SYSTEMD / unit.name).read_text()
    unit.write_text(text.replace("/opt/edged/current/bin/edged", sys.executable))

    def run(drop_ins, *arguments):
        (tmp_path / "edged.service.d").mkdir()
        for drop_in in drop_ins:
            shutil.copy(next(SYSTEMD.rglob(drop_in)), tmp_path / "edged.service.d")
        return subprocess.run([program, *arguments, unit], capture_output=True, text=True)

    return run


@pytest.mark.parametrize("drop_ins", [[], ["hardening.conf"], ["hardening.conf", "jetson.conf"]])
def test_verifies_without_a_warning(analyze, drop_ins):
    result = analyze(drop_ins, "verify", "--recursive-errors=no")
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.parametrize("drop_ins", [["hardening.conf"], ["hardening.conf", "jetson.conf"]])
def test_exposure_is_low(analyze, drop_ins):
    result = analyze(drop_ins, "security", "--offline=true", "--threshold=25")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["edged.service", "edged-door@.service", "jetson.conf"])
def test_nano_units_use_only_settings_of_systemd_237(name):
    assert not read_settings(SYSTEMD / name).keys() & set(AFTER_237)


def test_nothing_stops_the_jit_or_hides_the_cameras():
    used = read_settings(SYSTEMD / "edged.service") | read_settings(
        SYSTEMD / "edged.service.d/hardening.conf"
    )
    harmful = {"MemoryDenyWriteExecute", "PrivateDevices", "ProtectClock", "ProcSubset"}
    assert not used.keys() & harmful
    assert "AF_NETLINK" in used["RestrictAddressFamilies"]


def test_the_launcher_warms_the_cache_that_the_service_reads():
    [cache] = re.findall(r"NUMBA_CACHE_DIR=\S+", (SYSTEMD / "edged.service").read_text())
    assert f"export {cache} " in (requirements.ROOT / "deploy/launcher.sh").read_text()


def test_door_unit_verifies_without_a_warning(tmp_path):
    unit = tmp_path / "edged-door@front.service"
    text = (SYSTEMD / "edged-door@.service").read_text()
    unit.write_text(text.replace("/opt/edged/current/bin/python", sys.executable))
    command = [
        requirements.require_program("systemd-analyze"),
        "verify",
        "--recursive-errors=no",
        unit,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
