"""`edged run` on real recordings. The starter model has seen these cameras: this checks wiring."""

import contextlib
import re
import socket
import subprocess
from unittest import mock

import pytest

from edged.config import Camera, Config, View
from edged.inference.model import STARTER_PATH
from tests.broker import WAIT_TIMEOUT, Mosquitto, find_free_port
from tests.command import get_error_line, run_edged
from tests.harness import (
    EDGED_COMMAND,
    create_key_file,
    get_sample_recordings,
    run_edged_process,
    validate_payload,
)


@pytest.fixture
def in_process(monkeypatch):
    """Keeps `edged run` from changing the signal handlers, logging and heap of the test process."""
    monkeypatch.setattr("edged.daemon.Supervisor", mock.Mock())
    monkeypatch.setattr("edged.daemon.limit_malloc_arenas", mock.Mock())
    monkeypatch.setattr("edged.daemon.freeze_startup_objects", contextlib.nullcontext)
    monkeypatch.setattr("edged.system.logs.configure_logging", mock.Mock())


def test_a_recording_waits_for_the_broker_and_plays_to_its_end(tmp_path, sample, weights):
    broker = Mosquitto(tmp_path)
    source = get_sample_recordings(sample)[0]
    command = [*EDGED_COMMAND, "run", "--source", source, "--broker", broker.url]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as daemon:
        assert "YuNet" in next(daemon.stderr)
        next(line for line in daemon.stderr if "cannot connect" in line)
        with broker:
            subscriber = broker.subscribe()
            assert (daemon.wait(WAIT_TIMEOUT), daemon.stdout.read()) == (0, "")
            subscriber.wait_for_availability("offline")
    assert subscriber.get_payloads("edged/door/availability") == [b"online", b"offline"]
    verdicts = subscriber.get_verdicts()
    for verdict in verdicts:
        validate_payload(verdict)
        assert (verdict["calibrated"], verdict["assurance"]) == (False, "passive")
    assert [verdict["seq"] for verdict in verdicts] == list(range(1, len(verdicts) + 1))
    assert verdicts[0]["verdict"] == verdicts[-1]["verdict"] == "unknown"
    assert subscriber.get_verdicts(verdict="live")


def test_a_recording_ends_without_a_broker_and_the_cascade_needs_no_weights(sample):
    url = f"mqtt://me:hunter2@127.0.0.1:{find_free_port()}"
    options = ["--broker", url, "--detector", "cascade", "--no-second-opinion"]
    result = run_edged_process("run", "--source", get_sample_recordings(sample)[0], *options)
    assert (result.returncode, result.stderr.count("cannot connect")) == (0, 1)
    assert "cascade" in result.stderr.splitlines()[0] and "hunter2" not in result.stderr


def test_options_override_the_config(tmp_path, monkeypatch, in_process):
    configs = []
    monkeypatch.setattr("edged.daemon.run_daemon", lambda read: configs.append(read()) or 0)
    path = tmp_path / "edged.toml"
    path.write_text('second_opinion = true\n[[camera]]\nsource = "0"\nrotate = 180')
    overrides = ["--source", "1", "--name", "a", "--loop", "--view", "--no-second-opinion"]
    for options in ([], overrides):
        assert run_edged("run", "--config", path, *options).exit_code == 0
    assert configs == [
        Config(second_opinion=True, cameras=(Camera("0", rotate=180),)),
        Config(second_opinion=False, cameras=(Camera("1", "a", 180, loop=True),), view=View()),
    ]


def test_missing_weights_prevent_the_start(in_process):
    assert "edged models fetch" in get_error_line("run", "--source", "/dev/fake/door")


def test_bad_input_gets_one_line(tmp_path, weights, in_process):
    def write_file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    key = create_key_file(tmp_path)
    clip = ["--source", write_file("clip.mp4", "not a video"), "--key-file", key]
    camera = '[[camera]]\nsource = "/dev/fake/door"\n'
    two_cameras = write_file("two.toml", f'{camera}{camera}name = "back"')
    scanner = write_file("scanner.toml", f'[[scanner]]\nname = "finger"\nmodel = "{STARTER_PATH}"')
    with socket.create_server(("127.0.0.1", 0)) as server:
        view = write_file("view.toml", f"{camera}[view]\nport = {server.getsockname()[1]}")
        for options, cause in [
            ([], "nothing to do"),
            (["--config", tmp_path / "absent.toml"], "absent.toml: No such file"),
            (["--config", tmp_path], "Is a directory"),
            (["--config", write_file("typo.toml", "modle = 1")], "typo.toml: .*field `modle`"),
            (["--config", two_cameras, "--name", "a"], "for one camera"),
            (["--config", scanner], "faces"),
            (["--config", view], "cannot listen"),
            (["--source", "rtsp://me:hunter2/@127.0.0.1/a"], "expected rtsp://"),
            (["--source", "ftp://me:hunter2@127.0.0.1/a"], "expected rtsp://"),
            ([*clip, "--name", "a/#"], "name"),
            ([*clip, "--broker", "127.0.0.1"], "must be mqtt://"),
            ([*clip, "--key-file", write_file("short", "hunter2")], "at least 32"),
            ([*clip, "--model", write_file("model.onnx", "text")], "model.onnx"),
            (clip, "clip.mp4: not an image or a video"),
        ]:
            line = get_error_line(
                "run", "--broker", f"mqtt://127.0.0.1:{find_free_port()}", *options
            )
            assert re.search(cause, line) and "hunter2" not in line, line
