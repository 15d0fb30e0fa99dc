import json

import pytest

from edged.protocol.messages import Prompt
from edged.service.events import PromptEvent
from tests.broker import Mosquitto, find_free_port
from tests.command import get_error_line, run_edged
from tests.harness import FakeDoor, create_face_verdict, create_key_file, validate_payload


@pytest.fixture
def door(tmp_path):
    key = create_key_file(tmp_path)
    with Mosquitto(tmp_path) as broker, FakeDoor(broker.url, key) as door:
        door.url = broker.url
        door.command = ["ask", "door", "--broker", broker.url, "--key-file", key]
        yield door


@pytest.mark.parametrize(("state", "exit_status"), [("live", 0), ("spoof", 1), ("unknown", 1)])
def test_the_exit_status_is_0_only_for_live(door, state, exit_status):
    door.answer = create_face_verdict(state)
    result = run_edged(*door.command)
    assert (result.exit_code, result.stdout.split()[0]) == (exit_status, state)


def test_the_calibrated_option_refuses_a_challenge_on_an_uncalibrated_camera(door):
    door.answer = door.answer._replace(assurance="challenge")
    assert run_edged(*door.command, "--challenge", "--calibrated").exit_code == 0
    door.model.calibrated = False
    assert run_edged(*door.command, "--challenge").exit_code == 0
    assert run_edged(*door.command, "--challenge", "--calibrated").exit_code == 1
    result = run_edged(*door.command)
    assert result.exit_code == 1 and "not_calibrated" in result.stdout


@pytest.mark.parametrize("as_json", [False, True])
def test_the_prompts_of_a_challenge_are_printed(door, monkeypatch, as_json):
    def prompt_and_answer(verdict, pending, send_verdict=door.send_verdict):
        prompt = Prompt(pending.request.id, "left", "Turn left.\x1b[2J")
        door.dispatcher.publish(PromptEvent("door", 0.0, prompt))
        send_verdict(verdict._replace(assurance="challenge"), pending)

    monkeypatch.setattr(door, "send_verdict", prompt_and_answer)
    result = run_edged(*door.command, "--challenge", *["--json"] * as_json)
    assert (result.stderr if as_json else result.stdout).startswith("left     Turn left.?[2J\n")
    assert result.exit_code == 0 and "challenge" in result.stdout.splitlines()[-1]


def test_it_reads_a_config_prints_json_and_writes_the_crop(door, tmp_path):
    config, crop = tmp_path / "controller.toml", tmp_path / "face.jpg"
    config.write_text(f'key_file = "key"\n[broker]\nurl = "{door.url}"\nprotocol = "5"')
    result = run_edged("ask", "door", "--config", config, "--json", "--crop", crop)
    validate_payload(json.loads(result.stdout))
    assert crop.read_bytes() == b"a JPEG"


@pytest.mark.parametrize(("options", "exit_status"), [([], 1), (["--timeout", "0"], 2)])
def test_a_crop_is_private_and_an_earlier_one_never_survives(door, tmp_path, options, exit_status):
    crop = tmp_path / "face.jpg"
    crop.write_bytes(b"an earlier face")
    crop.chmod(0o644)
    assert run_edged(*door.command, "--crop", crop).exit_code == 0
    assert (crop.read_bytes(), crop.stat().st_mode & 0o777) == (b"a JPEG", 0o600)
    door.answer = create_face_verdict("spoof")
    assert run_edged(*door.command, "--crop", crop, *options).exit_code == exit_status
    assert not crop.exists()


def test_anything_but_a_verified_answer_is_an_error(door, tmp_path):
    command = [*door.command, "--timeout", "0.1"]
    assert "key" in get_error_line("ask", "door", "--broker", door.url)
    assert "not signed" in get_error_line(
        *command, "--key-file", create_key_file(tmp_path, "other")
    )
    assert "timeout" in get_error_line(*door.command, "--timeout", "nan")
    assert "at most 4 MB" in get_error_line(*command, "--scan", "/dev/zero")
    assert "name" in get_error_line("ask", "+", *command[2:])
    assert "refused" in get_error_line(*command, "--broker", f"mqtt://127.0.0.1:{find_free_port()}")
    door.answer = None
    assert "no answer" in get_error_line(*command)
