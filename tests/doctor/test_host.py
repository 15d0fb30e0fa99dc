import time

import pytest

from edged.config import Config
from edged.doctor import host


@pytest.mark.parametrize(
    ("flags", "expected_grade", "expected_fix"),
    [("50000", "ok", ""), ("50005", "warn", "power supply"), ("8", "warn", "heat sink")],
)
def test_throttled_pi(write_board_files, flags, expected_grade, expected_fix):
    write_board_files({"proc/device-tree/model": "Raspberry Pi 3 Model B\0"})
    write_board_files({"sys/devices/platform/soc/soc:firmware/get_throttled": flags})
    [finding] = host.check_board(Config())
    assert finding.grade == expected_grade
    assert expected_fix in finding.fix and "Pi 3" in finding.text


def test_unset_clock_fails(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 5000.0)
    [finding] = host.check_clock(Config())
    assert finding.grade == "FAIL" and "set-ntp" in finding.fix
