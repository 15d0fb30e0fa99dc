import contextlib
import json
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.terminal import MessageFormatter
from tests.broker import WAIT_TIMEOUT, Mosquitto, find_free_port, wait_until
from tests.command import get_error_line
from tests.harness import EDGED_COMMAND, FakeDoor, create_face_verdict, create_key_file


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@contextlib.contextmanager
def run_watch(broker, *options):
    """Yield a function that waits for a number of output lines and returns them."""
    path = broker.directory / "watch.txt"
    command = [*EDGED_COMMAND, "watch", "--broker", broker.url, *options]

    def wait_for_lines(count):
        wait_until(lambda: path.read_text().count("\n") > count, f"{count} lines")
        return path.read_text().splitlines()[1:]

    with path.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_until(lambda: "watching" in path.read_text())
            yield wait_for_lines
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(WAIT_TIMEOUT) == 0


def test_it_shows_the_changes_of_every_door(broker):
    with (
        run_watch(broker) as wait_for_lines,
        FakeDoor(broker.url, None, "front") as front,
        FakeDoor(broker.url, None, "back") as back,
    ):
        for door, state in [(front, "live"), (front, "live"), (back, "spoof"), (front, "spoof")]:
            door.send_verdict(create_face_verdict(state))
        rows = [line.split()[1:3] for line in wait_for_lines(5)]
    assert [state for name, state in rows if name == "front"] == ["online", "live", "spoof"]
    assert [state for name, state in rows if name == "back"] == ["online", "spoof"]


def test_with_a_key_it_shows_a_passive_live_and_marks_a_forgery(broker, tmp_path):
    key = create_key_file(tmp_path)
    with (
        run_watch(broker, "--key-file", key, "door") as wait_for_lines,
        FakeDoor(broker.url, key, calibrated=False) as door,
    ):
        door.send_verdict(create_face_verdict("live"))
        wait_for_lines(2)
        publisher = broker.subscribe("nothing")
        publisher.publish("edged/other/verdict", "{}")
        publisher.publish("edged/door/verdict", '{"verdict": "live"}')
        assert [" ".join(line.split()[1:]) for line in wait_for_lines(3)] == [
            "door online",
            "door live score 0.97 (passive: opens no door)",
            "door REJECTED not signed with this key",
        ]


def test_json_lines_tell_verified_and_rejected_verdicts_apart(broker, tmp_path):
    key = create_key_file(tmp_path)
    with (
        run_watch(broker, "--json", "--key-file", key) as wait_for_lines,
        FakeDoor(broker.url, key) as door,
    ):
        door.send_verdict(create_face_verdict("spoof"))
        wait_for_lines(2)
        broker.subscribe("nothing").publish("edged/door/verdict", '{"verdict": "live"}')
        online, verdict, forgery = map(json.loads, wait_for_lines(3))
    assert online == {"type": "availability", "camera": "door", "availability": "online"}
    assert (verdict["type"], verdict["verdict"], verdict["verified"]) == ("verdict", "spoof", True)
    assert forgery == {"type": "rejected", "camera": "door", "error": "not signed with this key"}


def test_an_absent_broker_is_an_error():
    assert "cannot connect" in get_error_line(
        "watch", "--broker", f"mqtt://127.0.0.1:{find_free_port()}"
    )


@given(
    st.text(st.characters(exclude_characters="/")),
    st.sampled_from(["verdict", "stats", "availability"]),
    st.binary() | st.just(b"\x1b[2J\nlive"),
    st.booleans(),
)
def test_untrusted_payloads_stay_one_printable_line(name, leaf, payload, as_json):
    line = MessageFormatter(as_json=as_json).format_message(f"edged/{name}/{leaf}", payload)
    assert (line or "").isprintable()
