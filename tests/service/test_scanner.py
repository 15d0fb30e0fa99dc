"""A real daemon with a fingerprint scanner and no camera, on synthetic scans."""

import base64
import hashlib
import signal
import subprocess
import sys

import numpy as np
import pytest

from edged.client import Verifier
from edged.fingerprint import MAX_SCAN_BYTES
from edged.protocol.messages import Request
from edged.protocol.verdict import Reason, Verdict
from tests import scans
from tests.broker import Mosquitto, wait_until
from tests.command import run_edged
from tests.harness import Daemon, FakeClock, run_scripted_daemon, validate_payload
from tests.service.harness import create_scanner_worker

LIVE, SPOOF = (
    scans.encode_image(scans.render_scan()),
    scans.encode_image(scans.render_scan("latex")),
)
WIDTH, HEIGHT = scans.SIZE


@pytest.fixture(scope="module")
def scanner_table(tmp_path_factory):
    model = scans.train_model(tmp_path_factory.mktemp("model"))
    return f'[[scanner]]\nname = "finger"\nmodel = "{model}"\nfolder = "drop"'


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, scanner_table):
    directory = tmp_path_factory.mktemp("daemon")
    with (
        Mosquitto(directory) as broker,
        Daemon(directory, broker.url, tables=scanner_table) as daemon,
    ):
        daemon.directory, daemon.subscriber = directory, broker.subscribe("edged/#")
        daemon.subscriber.wait_for_availability("online", "finger")
        yield daemon
        assert daemon.stop(signal.SIGTERM) == 0
        daemon.subscriber.wait_for_availability("offline", "finger")


@pytest.mark.parametrize(
    ("scan", "verdict", "reason"),
    [
        (LIVE, "live", "live"),
        (SPOOF, "spoof", "spoof"),
        (scans.encode_image(np.full((HEIGHT, WIDTH), 200, np.uint8)), "unknown", "blank_scan"),
        (scans.encode_image(scans.render_scan(size=(256, 288))), "unknown", "wrong_sensor"),
        (LIVE[:100], "unknown", "undecodable"),
        (None, "unknown", "undecodable"),
        (bytes(MAX_SCAN_BYTES + 1), "unknown", "oversized"),
        (bytes(2 * MAX_SCAN_BYTES), "unknown", "oversized"),
    ],
    ids=["live", "spoof", "blank", "other size", "cut", "none", "large", "huge"],
)
def test_a_scan_gets_a_signed_answer(daemon, scan, verdict, reason):
    answer = daemon.client.ask("finger", 30, scan=scan)
    assert (answer.verdict, answer.reason) == (verdict, reason)
    validate_payload(daemon.subscriber.wait_for_verdict("finger", request_id=answer.request_id))


def test_bad_base64_is_answered_and_not_logged(daemon):
    text = base64.b64encode(LIVE).decode()
    daemon.subscriber.publish("edged/finger/request", {"id": "bad", "scan": text + "!"})
    assert daemon.subscriber.wait_for_verdict("finger", request_id="bad")["reason"] == "undecodable"
    assert text[:20] not in daemon.log and "PNG" not in daemon.log


def test_each_file_in_the_directory_is_answered_and_none_is_stored(daemon):
    scans_by_name = {f"scan-{index}": SPOOF if index % 2 else LIVE for index in range(50)}
    for name, scan in scans_by_name.items():
        (daemon.directory / "drop" / f"{name}.png").write_bytes(scan)
    for name, scan in scans_by_name.items():
        answer = daemon.subscriber.wait_for_verdict("finger", request_id=name)
        assert answer["verdict"] == ("live" if scan is LIVE else "spoof")
        assert answer["scan_sha256"] == hashlib.sha256(scan).hexdigest()
    payload = daemon.subscriber.get_payloads("edged/finger/verdict")[-1]
    assert Verifier(daemon.key_file).verify("finger", payload).request_id == "scan-49"
    assert list(daemon.directory.rglob("*.png")) == []
    validate_payload(
        wait_until(lambda: daemon.subscriber.get_json("edged/finger/event"))[0], "event"
    )


def test_a_scanner_works_beside_a_camera_and_from_the_shell(tmp_path, scanner_table):
    (tmp_path / "scan.png").write_bytes(LIVE)
    with run_scripted_daemon(tmp_path, tables=scanner_table) as daemon:
        daemon.subscriber.wait_for_verdict(verdict="live")
        daemon.subscriber.wait_for_availability("online", "finger")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("reloaded")
        result = run_edged(
            "ask", "finger", "--config", daemon.config, "--scan", tmp_path / "scan.png"
        )
        assert (result.exit_code, result.stdout.split()[0]) == (0, "live")


@pytest.mark.parametrize(
    ("is_calibrated", "seconds", "reason"),
    [(True, 2.5, "live"), (True, 3.5, "too_slow"), (False, 0, "not_calibrated")],
)
def test_a_live_scan_needs_a_validated_model_and_the_requests_timeout(
    is_calibrated, seconds, reason
):
    def analyze_scan(_):
        clock.advance(seconds)
        return Verdict("live", Reason.LIVE)

    clock = FakeClock()
    worker = create_scanner_worker(analyze_scan, clock, is_calibrated)
    future = worker.submit_request(Request("a", scan=LIVE))
    worker.run_iteration()
    answer = future.result(0)
    assert (answer.reason, answer.valid_until) == (reason, clock.time() + 1)


def test_the_daemon_loads_no_scikit_learn():
    code = "import sys, edged.daemon, edged.service.camera, edged.service.scanner"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'sklearn' not in sys.modules"], check=True
    )
