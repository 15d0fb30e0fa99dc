"""The two examples that open a door, with a fake GPIO line for the relay."""

import contextlib
import importlib
import os
import subprocess
import sys
import time
from unittest import mock

import pytest

from edged.errors import EdgedError
from edged.protocol.verdict import Verdict
from tests.broker import WAIT_TIMEOUT, Mosquitto, wait_until
from tests.harness import FakeDoor, create_face_verdict, create_key_file
from tests.requirements import ROOT

NO_FACE, LIVE = Verdict("unknown", "no_face"), create_face_verdict("live")
TWO_FACES = LIVE._replace(faces=LIVE.faces + create_face_verdict("live", 2).faces)
OPENED = "opened: calibrated"
MATCH_TOPIC = "frigate/tracked_object_update"


@pytest.fixture
def door(tmp_path):
    (tmp_path / "allowed.txt").write_text("# staff\r\n0042\r\nZoë 李\r\n\r\n", encoding="utf-8-sig")
    with Mosquitto(tmp_path) as broker, FakeDoor(broker.url, create_key_file(tmp_path)) as door:
        (tmp_path / "controller.toml").write_text(f'key_file="key"\nbroker.url="{broker.url}"')
        door.broker = broker
        yield door


def start_example(name, directory, *options):
    command = [sys.executable, ROOT / "deploy" / name, "controller.toml", "door", "allowed.txt"]
    with (directory / "log").open("w") as log:
        return subprocess.Popen(
            [*command, "--pin", "17", *options],
            stdin=subprocess.PIPE,
            stderr=log,
            cwd=directory,
            env=os.environ | {"GPIOZERO_PIN_FACTORY": "mock"},
        )


def read_log(directory):
    return (directory / "log").read_text().splitlines()


def get_log_line_after(directory, action):
    line_count = len(read_log(directory))
    action()
    return wait_until(lambda: read_log(directory)[line_count:])[0]


def test_badge_opens_only_with_a_calibrated_live(door, tmp_path):
    with start_example("door_relay.py", tmp_path) as process:

        def send_badge(badge):
            line = badge + b"\r\n"
            return get_log_line_after(tmp_path, lambda: os.write(process.stdin.fileno(), line))

        for badge in (b"42", b"", b"# staff", b"\xff"):
            assert send_badge(badge) == "locked: the badge is not listed"
        assert door.requests == []
        assert send_badge(b"0042") == OPENED
        door.model.calibrated = False
        assert send_badge(b"0042") == "locked: unknown (not_calibrated)"
        door.model.calibrated, door.answer = True, create_face_verdict("spoof")
        assert "locked: spoof" in send_badge(b"0042")
        door.broker.kill()
        assert "locked: cannot connect" in send_badge(b"0042")
    assert process.returncode == 0


def test_challenge_option_requests_a_challenge(door, create_controller):
    door.answer = LIVE._replace(assurance="challenge")
    door.model.calibrated = False
    with mock.patch("periphery.GPIO", autospec=True):
        with_challenge, without_challenge = create_controller("--challenge"), create_controller()
    with with_challenge.relay, without_challenge.relay:
        assert with_challenge.open_if_live() and not without_challenge.open_if_live()


def test_queued_badge_is_not_paired_with_a_later_face(door, tmp_path):
    door.answer = None
    with start_example("door_relay.py", tmp_path) as process:
        process.communicate(b"0042\n0042\n", WAIT_TIMEOUT)
    first, second = read_log(tmp_path)
    assert "no answer" in first and "too long ago" in second


@pytest.fixture
def create_controller(door, tmp_path, monkeypatch):
    """Returns a function that builds door_relay.Door in this process, from command-line options."""
    monkeypatch.syspath_prepend(ROOT / "deploy")
    module = importlib.import_module("door_relay")
    monkeypatch.setattr(module, "OPEN_SECONDS", 0.05)
    arguments = [str(tmp_path / "controller.toml"), "door", "allowed.txt", "--pin", "112"]
    return lambda *options: module.Door(module.build_parser("").parse_args([*arguments, *options]))


@pytest.mark.parametrize(
    ("options", "initial_level", "expected_writes"),
    [([], "low", [True, False]), (["--active-low"], "high", [False, True])],
)
def test_line_pulses_once_and_only_for_live(
    door, create_controller, options, initial_level, expected_writes
):
    with mock.patch("periphery.GPIO", autospec=True) as gpio_class:
        controller, line = create_controller(*options), gpio_class.return_value
    gpio_class.assert_called_once_with("/dev/gpiochip0", 112, initial_level)
    for state in ("spoof", "unknown", "live"):
        door.answer = create_face_verdict(state)
        assert controller.open_if_live() == (state == "live")
    wait_until(lambda: line.write.call_count == 2)
    controller.relay.close()
    assert [call.args[0] for call in line.write.call_args_list] == expected_writes
    line.close.assert_called_once()


def test_missing_gpio_chip_is_named(create_controller, tmp_path):
    with pytest.raises(EdgedError, match=r"gpiochip9, line 112: .*No such file"):
        create_controller("--chip", str(tmp_path / "gpiochip9"))


class FrigateBridge:
    """Plays both Frigate and edged for a running frigate_door.py."""

    def __init__(self, door, directory):
        self.door, self.directory = door, directory
        self.subscriber = door.broker.subscribe("edged/door/verdict")

    def publish_verdict(self, verdict):
        message_count = len(self.subscriber.messages)
        self.door.send_verdict(verdict)
        wait_until(lambda: len(self.subscriber.messages) > message_count)
        time.sleep(0.005)  # A verdict's time is rounded to a millisecond.

    def play_visit(self, *verdicts, answer=LIVE, before=NO_FACE, decoy=None, **changes):
        """Publish `verdicts` and then a match, and return the line that the example logs."""
        self.publish_verdict(before)
        start_time, self.door.answer = time.time(), answer
        time.sleep(0.005)
        for verdict in verdicts:
            verdict() if callable(verdict) else self.publish_verdict(verdict)
        match = {"type": "face", "id": f"{start_time}-x1y2z3", "camera": "porch", "name": "Zoë 李"}
        match |= {"score": 0.95, "timestamp": time.time()}

        def publish_match():
            if decoy:
                self.subscriber.publish(MATCH_TOPIC, match | decoy)
            self.subscriber.publish(MATCH_TOPIC, match | changes)

        return get_log_line_after(self.directory, publish_match)

    def get_response_to(self, verdict):
        return get_log_line_after(self.directory, lambda: self.publish_verdict(verdict))


@pytest.fixture
def bridge(door, tmp_path):
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(start_example("frigate_door.py", tmp_path, "--camera=porch"))
        stack.callback(process.terminate)
        wait_until(lambda: "watching" in read_log(tmp_path))
        yield FrigateBridge(door, tmp_path)
    assert process.returncode == 0


def test_frigate_match_opens_only_for_the_single_face_of_the_visit(bridge):
    visit, wrong_visit = bridge.play_visit, "did not show exactly one face"
    assert visit(create_face_verdict("unknown"), LIVE) == OPENED
    assert "not a confident match" in visit(LIVE, name="a stranger")
    for decoy in ({"camera": "garage"}, {"type": "lpr"}, {"name": None}, {"id": "x"}):
        assert "not a confident match" in visit(LIVE, score=0.5, decoy=decoy)
    assert "the match is old" in visit(LIVE, timestamp=time.time() - 5)
    for verdicts in (
        [],
        [TWO_FACES],
        [create_face_verdict("spoof"), LIVE],
        [create_face_verdict("unknown", 7), LIVE],
    ):
        assert wrong_visit in visit(*verdicts)
    assert wrong_visit in visit(LIVE, before=Verdict("unknown", "no_camera"))
    assert wrong_visit in visit(LIVE, id=f"{time.time() - 100}-unseen")
    assert "locked: spoof" in visit(LIVE, answer=create_face_verdict("spoof"))
    assert wrong_visit in bridge.get_response_to(LIVE)
    for answer in (TWO_FACES, create_face_verdict("live", 2)):
        assert "not the one that was matched" in visit(LIVE, answer=answer)
        assert wrong_visit in bridge.get_response_to(LIVE)


def test_frigate_match_stays_pending_until_its_face_is_live(bridge):
    collecting = create_face_verdict("unknown")
    assert bridge.play_visit(collecting, answer=collecting) == "locked: unknown (collecting)"
    bridge.door.answer = LIVE
    assert bridge.get_response_to(LIVE) == OPENED
    request_count = len(bridge.door.requests)
    assert "not a confident match" in bridge.play_visit(LIVE, name="a stranger")
    assert len(bridge.door.requests) == request_count


def test_missed_verdict_disqualifies_the_visit(bridge):
    def drop_verdict():
        bridge.door.send_verdict(LIVE, age=1)  # It has expired, so it is not delivered.

    assert "did not show exactly one face" in bridge.play_visit(LIVE, drop_verdict, LIVE)
    # Here only the answer's `seq` reveals the gap.
    assert bridge.play_visit(LIVE, drop_verdict).startswith("locked")
