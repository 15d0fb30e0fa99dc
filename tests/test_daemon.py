"""The whole process: signals, systemd, several cameras, and faults of the broker and the disk."""

import base64
import collections
import functools
import json
import resource
import shutil
import signal
import time
from pathlib import Path

import onnx
import pytest

from edged.inference.model import STARTER_PATH
from tests.broker import WAIT_TIMEOUT, wait_until, write_password_file
from tests.command import run_edged
from tests.harness import (
    open_notify_socket,
    run_scripted_daemon,
    validate_payload,
    wait_for_next_verdict,
)

REQUEST_TOPIC = "edged/door/request"


@pytest.fixture(scope="module")
def shared_daemon(tmp_path_factory):
    directory = tmp_path_factory.mktemp("daemon")
    shutil.copy(STARTER_PATH, directory / "site.onnx")
    options = {"top": 'model = "site.onnx"', "camera": "share_crop = true"}
    with run_scripted_daemon(directory, **options) as daemon:
        yield daemon


@pytest.fixture
def daemon(shared_daemon):
    """A daemon whose camera is available and shows a live face."""
    shared_daemon.subscriber.messages[:] = [
        message for message in shared_daemon.subscriber.messages if "verdict" not in message.topic
    ]
    shared_daemon.send_command("camera door live")
    wait_for_next_verdict(shared_daemon.subscriber, verdict="live")
    shared_daemon.subscriber.wait_for_availability("online")
    yield shared_daemon
    shared_daemon.send_command("camera door stalled")  # Saves CPU during the other tests.


def wait_for_notification(notifications, line):
    return next(lines for lines in notifications if line in lines)


def test_a_crop_is_signed_and_sent_only_to_its_requester(daemon):
    answer = daemon.client.ask("door", 30, crop=True)
    topic = f"edged/door/answer/{answer.request_id}"
    [payload] = wait_until(lambda: daemon.subscriber.get_json(topic))
    validate_payload(payload)
    assert base64.b64decode(payload["crop"]) == answer.crop and list(payload)[-1] == "sig"
    assert daemon.subscriber.get_verdicts(request_id=answer.request_id) == []


def test_a_flood_gets_one_answer_per_id_and_invalid_requests_get_none(daemon):
    subscriber, request_ids = daemon.subscriber, [f"flood-{index}" for index in range(200)]
    for request_id in request_ids:
        for payload in ({"id": request_id}, {"id": request_id}, b"\xff{", {"id": 7}):
            subscriber.publish(REQUEST_TOPIC, payload)
    subscriber.publish(REQUEST_TOPIC, {"id": "flood-huge", "padding": "x" * 1_000_000})
    subscriber.publish(REQUEST_TOPIC, {"id": "flood-end", "timeout": 0.1})

    def count_answers():
        answered_ids = (verdict.get("request_id", "") for verdict in subscriber.get_verdicts())
        return collections.Counter(name for name in answered_ids if name.startswith("flood"))

    wait_until(lambda: len(count_answers()) >= 201)
    assert daemon.client.ask("door", 30).live
    assert count_answers() == dict.fromkeys([*request_ids, "flood-end"], 1)
    assert subscriber.get_verdicts(reason="busy")
    assert daemon.log.count("a request was ignored") <= 6


@pytest.mark.parametrize("fault", ["absent", "crashing"])
def test_a_lost_camera_is_offline(daemon, fault):
    daemon.send_command("camera door", fault)
    daemon.subscriber.wait_for_availability("offline")
    wait_until(lambda: daemon.subscriber.get_json("edged/door/stats")[-1]["health"] == "no_camera")
    assert daemon.client.ask("door", 0.1).reason == "no_camera"
    assert "hunter2" not in daemon.log


def test_corrupt_frames_do_not_flood_the_log(daemon):
    daemon.send_command("camera door corrupt")
    assert daemon.client.ask("door", 0.5).reason == "error"
    assert 1 <= daemon.log.count("the analysis of a frame failed") <= 6


def test_the_client_does_not_depend_on_the_daemons_wall_clock(daemon):
    daemon.send_command("clock -86400")
    try:
        answer = daemon.client.ask("door", 30)
    finally:
        daemon.send_command("clock 0")
    assert answer.live and answer.time == pytest.approx(time.time() - 86400, abs=60)


def test_an_exception_in_a_callback_loses_only_that_message(daemon):
    daemon.send_command("break edged.service.requests:RequestQueue.add_request")
    daemon.subscriber.publish(REQUEST_TOPIC, {"id": "lost"})
    daemon.wait_for_log("was not handled")
    daemon.send_command("restore edged.service.requests:RequestQueue.add_request")
    assert daemon.client.ask("door", 30).live


def test_sighup_refuses_bad_input_and_otherwise_switches_the_model(daemon):
    subscriber, model_path = daemon.subscriber, daemon.config.with_name("site.onnx")
    old = subscriber.wait_for_verdict(verdict="live")
    availability = subscriber.get_payloads("edged/door/availability")
    for count, (path, data) in enumerate([(model_path, b"truncated"), (daemon.config, b"")], 1):
        original = path.read_bytes()
        path.write_bytes(data)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("the reload is refused", count)
        path.write_bytes(original)
    assert "the config no longer lists door" in daemon.log
    assert wait_for_next_verdict(subscriber, verdict="live")["model"] == old["model"]
    graph = onnx.load(STARTER_PATH)
    graph.doc_string = "the same members under another id"
    onnx.save(graph, model_path)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    new = daemon.client.ask("door", 30)
    assert new.live and new.model != old["model"] and new.run == old["run"]
    assert subscriber.get_verdicts(model=new.model)[0]["reason"] == "collecting"
    assert subscriber.get_payloads("edged/door/availability") == availability


def test_sigkill_loses_no_answer_and_a_restart_ignores_old_requests(daemon, monkeypatch):
    old = daemon.client.ask("door", 30)
    daemon.kill()
    monkeypatch.setenv("STATE_DIRECTORY", daemon.environment["STATE_DIRECTORY"])
    lines = run_edged("history", "--config", daemon.config, "--json").stdout.splitlines()
    assert old.request_id in [json.loads(line).get("request_id") for line in lines]
    daemon.subscriber.wait_for_availability("offline")
    daemon.subscriber.publish(REQUEST_TOPIC, {"id": "old"}, retain=True)
    daemon.start()
    daemon.subscriber.wait_for_availability("online")
    answer = daemon.client.ask("door", 30)
    assert answer.live and answer.run != old.run
    assert daemon.subscriber.get_verdicts(request_id="old") == []
    assert not list(daemon.config.parent.rglob("*.jpg"))


@pytest.mark.parametrize(
    ("signal_number", "is_abstract"), [(signal.SIGTERM, False), (signal.SIGINT, True)]
)
def test_systemd_is_notified_and_a_stop_is_clean(tmp_path, signal_number, is_abstract):
    cameras = {"door": "live", "back": "empty"}
    with (
        run_scripted_daemon(tmp_path, start=False, cameras=cameras) as daemon,
        open_notify_socket(daemon, is_abstract) as notifications,
    ):
        subscriber = daemon.subscriber
        daemon.environment["WATCHDOG_USEC"] = "1000000"
        daemon.start()
        assert next(notifications)[1].startswith("EXTEND_TIMEOUT_USEC=")
        wait_for_notification(notifications, "READY=1")
        assert "WATCHDOG=1" in wait_for_notification(notifications, "STATUS=door: ok, back: ok")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for_notification(notifications, "RELOADING=1")
        wait_for_notification(notifications, "READY=1")
        daemon.send_command("set edged.service.supervisor:POLL_INTERVAL -1")  # No more pings.
        subscriber.publish("edged/back/request", {"id": "pending", "timeout": 30})
        subscriber.publish("edged/back/request", {"id": "later", "timeout": 0.1})
        subscriber.wait_for_verdict("back", request_id="later")
        wait_for_next_verdict(subscriber, verdict="live")
        daemon.process.send_signal(signal_number)
        wait_for_notification(notifications, "STOPPING=1")
        assert daemon.process.wait(WAIT_TIMEOUT) == 0
        for name in cameras:
            subscriber.wait_for_availability("offline", name)
        assert subscriber.get_verdicts()[-1]["verdict"] == "unknown"
        assert len(subscriber.get_verdicts("back", request_id="pending", verdict="unknown")) == 1
        assert "Traceback" not in daemon.log


@pytest.mark.parametrize(
    "method",
    [
        "edged.service.camera:CameraWorker._process_input",
        "edged.capture.reader:FrameReader._handle_failure",
        "paho.mqtt.client:Client.loop_misc",
    ],
)
def test_the_failure_of_any_thread_ends_the_process(tmp_path, method):
    with run_scripted_daemon(tmp_path) as daemon:
        daemon.subscriber.wait_for_availability("online")
        daemon.send_command("break", method)
        if "FrameReader" in method:
            daemon.send_command("camera door absent")
        assert daemon.process.wait(WAIT_TIMEOUT) == 1
        daemon.subscriber.wait_for_availability("offline")
        assert "failed: injected fault" in daemon.log


def test_a_hung_worker_starves_the_watchdog_and_ends_the_process(tmp_path):
    with (
        run_scripted_daemon(tmp_path, start=False) as daemon,
        open_notify_socket(daemon) as notifications,
    ):
        daemon.start()
        daemon.send_command("set edged.service.supervisor:POLL_INTERVAL 0.1")
        daemon.send_command("set edged.service.registry:STOP_TIMEOUT 0.1")
        wait_for_notification(notifications, "STATUS=door: ok")
        daemon.send_command("hang edged.face.pipeline:Liveness.update")
        daemon.send_command("set edged.service.worker:HANG_TIMEOUT 1.5")
        ping_count = 0
        while "STOPPING=1" not in next(notifications):
            ping_count += 1
        assert ping_count <= 10  # Of the 15 polls until the timeout.
        assert daemon.process.wait(WAIT_TIMEOUT) == 1
        daemon.subscriber.wait_for_availability("offline")
        assert "door hangs" in daemon.log


def test_each_camera_has_its_own_verdict_and_a_lost_one_delays_none(tmp_path):
    cameras = {"absent": "absent", "stalled": "stalled", "front": "live", "back": "spoof"}
    tables = '[snapshots]\nfolder = "snapshots"'
    with run_scripted_daemon(tmp_path, cameras=cameras, tables=tables) as daemon:
        subscriber = daemon.subscriber
        subscriber.wait_for_availability("online", "front")
        assert daemon.client.ask("front", 30).live
        assert daemon.client.ask("back", 30).verdict == "spoof"
        for name in ("absent", "stalled"):
            assert subscriber.wait_for_verdict(name)["reason"] == "no_camera"
            subscriber.wait_for_availability("offline", name)
        [event] = wait_until(lambda: subscriber.get_json("edged/back/event"))
        validate_payload(event, "event")
        [snapshot] = wait_until(lambda: list((tmp_path / "snapshots").glob("*.jpg")))
        assert snapshot.name.startswith("spoof-back-")
        assert subscriber.get_verdicts("back", verdict="live") == []
        daemon.send_command("camera absent live")
        subscriber.wait_for_verdict("absent", verdict="live")
        assert daemon.log.count("no such camera") == 1
        daemon.send_command("set edged.service.registry:STOP_TIMEOUT 0.3")
        assert daemon.stop(signal.SIGTERM) == 0  # Although one source never returns.


def test_verdicts_resume_after_broker_faults_and_none_is_late(tmp_path):
    (tmp_path / "password").write_text("hunter2\n")
    login = 'username = "door"\npassword_file = "password"\nprotocol = "5"'
    with run_scripted_daemon(tmp_path, start=False, broker=login) as daemon:
        broker, subscriber = daemon.broker, daemon.subscriber

        def restart_broker(password):
            broker.kill()
            passwords = write_password_file(tmp_path / "passwd", door=password)
            broker.settings = "allow_anonymous true", passwords
            broker.start()

        broker.kill()
        daemon.start()
        daemon.wait_for_log("cannot connect")
        restart_broker("another")
        daemon.wait_for_log("refuses the connection")
        for _ in range(2):
            restart_broker("hunter2")
            wait_for_next_verdict(subscriber, verdict="live")
            subscriber.wait_for_availability("online")
        broker.freeze()
        freeze_time = time.time()
        time.sleep(1.5)
        last_valid_time = time.time() - 0.75
        broker.resume()
        wait_for_next_verdict(subscriber, verdict="live")
        live_times = [verdict["time"] for verdict in subscriber.get_verdicts(verdict="live")]
        assert not [seconds for seconds in live_times if freeze_time < seconds < last_valid_time]
        assert "hunter2" not in daemon.log and len(daemon.log.splitlines()) < 12


def test_a_full_disk_stops_no_verdict(tmp_path):
    tables = '[snapshots]\nfolder = "snapshots"'
    with run_scripted_daemon(tmp_path, start=False, tables=tables) as daemon:
        daemon.start(log_path=Path("/dev/full"))
        daemon.subscriber.wait_for_verdict(verdict="live")
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        daemon.send_command("camera door spoof")
        wait_until(lambda: daemon.subscriber.get_payloads("edged/door/event"))
        assert daemon.client.ask("door", 30).verdict == "spoof"
        get_stats = functools.partial(daemon.subscriber.get_json, "edged/door/stats")
        wait_until(lambda: get_stats()[-1]["warnings"] == ["history_failed"])
        assert daemon.stop(signal.SIGTERM) == 0
        assert list((tmp_path / "snapshots").iterdir()) == []
