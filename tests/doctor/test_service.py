import os
import time

import pytest

from edged.adapters.history.writer import History
from edged.config import Broker, Camera, Config
from edged.doctor import run_service_checks
from edged.doctor.cameras import check_cameras
from edged.doctor.service import check_service
from edged.service.events import HealthEvent
from edged.service.registry import Service
from tests.broker import find_free_port, wait_until

CONFIG = Config(cameras=(Camera("/dev/video999"),))


@pytest.fixture
def set_systemd_status(tmp_path, monkeypatch):
    """Returns a function that sets what a fake systemctl reports of the service."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write_systemctl(state, status=""):
        path = tmp_path / "systemctl"
        path.write_text(f"#!/bin/sh\necho 'StatusText={status}'; echo ActiveState={state}\n")
        path.chmod(0o755)

    return write_systemctl


@pytest.mark.parametrize(
    ("state", "status", "expected_grade"),
    [
        ("active", "back: no_camera, door: ok (no broker)", "ok"),
        ("active", "back: ok, door: no_camera", "FAIL"),
        ("inactive", "door: ok", "FAIL"),
    ],
)
def test_camera_that_the_service_holds(set_systemd_status, state, status, expected_grade):
    set_systemd_status(state, status)
    assert [finding.grade for finding in check_cameras(CONFIG)] == [expected_grade]


def test_warnings_come_from_the_systemd_status(set_systemd_status):
    set_systemd_status("active", "back: ok [history_slow], door: ok [drift, rotate] (no broker)")
    drift, rotate = check_service(CONFIG)
    assert (drift.grade, "drifted" in drift.text, "`rotate`" in rotate.fix) == ("warn", True, True)


def test_without_systemd_warnings_come_from_the_history(set_systemd_status):
    set_systemd_status("inactive")
    for warnings, expected_grade in [(None, "ok"), (("drift",), "warn"), ((), "ok")]:
        if warnings is not None:
            history = History(CONFIG)
            history.handle_event(HealthEvent("door", time.time(), "ok", warnings))
            history.close()
        assert [finding.grade for finding in check_service(CONFIG)] == [expected_grade]


def test_checks_inside_the_daemon_cover_each_camera(weights):
    config = Config(broker=Broker(f"mqtt://127.0.0.1:{find_free_port()}"), cameras=CONFIG.cameras)
    service = Service(lambda: config)
    service.start()
    try:
        wait_until(lambda: service.workers["door"].health)
        findings = dict(run_service_checks(service))
    finally:
        service.stop()
    assert findings["broker"].grade == "FAIL" and "kernels" not in findings
    assert findings["camera"].grade == "FAIL" and "no_camera" in findings["camera"].text
    assert findings["model"].grade == "warn" and "not calibrated" in findings["model"].text
