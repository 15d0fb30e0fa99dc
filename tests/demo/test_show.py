"""`edged demo`, with its real broker and daemon."""

import itertools
import json
import os
import re
import signal
import subprocess

import cv2
import pytest

from edged.demo import scene
from tests import requirements
from tests.broker import WAIT_TIMEOUT
from tests.harness import EDGED_COMMAND, run_edged_process

pytestmark = pytest.mark.usefixtures("weights")

VERDICT_LINE = re.compile(r"^\d\d:\d\d:\d\d +demo +(live|spoof|unknown)\b", re.MULTILINE)
DEMO_TIMEOUT = 240


def run_demo(*arguments):
    """Return the output of a successful `edged demo`."""
    command = [*EDGED_COMMAND, "demo", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEMO_TIMEOUT)
    assert (result.returncode, result.stderr) == (0, "")
    assert "REJECTED not signed" not in result.stdout
    return result.stdout


def get_decided_states(output):
    """Return the sequence of `live` and `spoof` in `output`, without repeats."""
    states = (state for state in VERDICT_LINE.findall(output) if state != "unknown")
    return [state for state, _ in itertools.groupby(states)]


def test_the_scene_shows_a_live_face_a_challenge_and_an_attack():
    output = run_demo()
    introduction, empty, portrait, challenge, tablet, *_ = output.split("\n--- ")
    assert "simulated" in introduction and "no_face" in empty
    states = [get_decided_states(section) for section in (empty, portrait, challenge, tablet)]
    assert states == [[], ["live"], ["live"], ["spoof"]]
    assert "(passive: opens no door)" in portrait
    assert challenge.count("Prompt: Turn your head") >= 2 and "The door opens." in challenge
    answer = json.loads(output.splitlines()[-1])
    assert (answer["verdict"], answer["assurance"]) == ("live", "challenge")


def test_without_weights_the_scene_has_no_challenge(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # A directory below it cannot be created, so nothing is downloaded.
    monkeypatch.setenv("EDGED_MODELS", str(tmp_path / "file/weights"))
    output = run_demo()
    assert "the demo runs on the built-in detector" in output
    assert output.count("needs YuNet") == 1 and "Prompt:" not in output
    assert get_decided_states(output) == ["live", "spoof"]


@pytest.mark.parametrize("kind", ["live", "spoof"])
def test_a_real_recording_gets_its_verdict(sample, kind):
    (recording,) = (sample / "cam10" / kind).iterdir()
    assert get_decided_states(run_demo("--source", recording)) == [kind]


def test_a_relative_source_path_is_played(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("my door.png", scene.render_empty_still())
    output = run_demo("--source", "my door.png")
    assert "no_face" in output and "simulated" not in output


@pytest.mark.parametrize("source", ["absent.mp4", "/dev/video999"])
def test_a_missing_source_is_one_line(source):
    result = run_edged_process("demo", "--source", source)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout, source in line) == (2, "", True)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_daemon_and_no_files(signal_number, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*EDGED_COMMAND, "demo"], start_new_session=True, **pipes) as demo:
        assert any("online" in line for line in demo.stdout)
        demo.send_signal(signal_number)
        assert (demo.wait(WAIT_TIMEOUT), demo.stderr.read()) == (0, "")
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
    assert not list(tmp_path.glob("edged-demo-*"))


def test_make_passes_a_source_on_as_text(tmp_path):
    name = "a 'b' \"c\" $d `e` $(f).mp4"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/edged").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "bin/edged").chmod(0o755)
    command = [
        requirements.require_program("make"),
        "-s",
        "-o",
        tmp_path / ".demo",
        f"VENV={tmp_path}",
    ]
    output = subprocess.check_output(
        [*command, "demo", f"SOURCE={name}"], cwd=requirements.ROOT, text=True
    )
    assert output.splitlines() == ["demo", "--source", name]
