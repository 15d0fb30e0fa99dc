import gc
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from edged.client import Broker, Client, EdgedError, Prompt, Rejected, Verifier
from edged.protocol.signing import read_key, sign_payload
from edged.service.events import PromptEvent
from tests.broker import WAIT_TIMEOUT, Mosquitto, wait_until
from tests.harness import FakeDoor, create_face_verdict, create_key_file

VERDICT_TOPIC = "edged/door/verdict"


@pytest.fixture
def key(tmp_path):
    return create_key_file(tmp_path)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def door(broker, key):
    with FakeDoor(broker.url, key) as door:
        yield door


@pytest.fixture
def live_payload(broker, door):
    """The bytes of a genuine rolling `live`."""
    subscriber = broker.subscribe(VERDICT_TOPIC)
    door.send_verdict(create_face_verdict("live"))
    return wait_until(lambda: subscriber.get_payloads(VERDICT_TOPIC))[0]


@pytest.fixture
def client_clock(monkeypatch):
    """Its `offset` is added to the client's monotonic clock."""
    clock = SimpleNamespace(offset=0.0, time=time.time)
    clock.monotonic = lambda: time.monotonic() + clock.offset
    monkeypatch.setattr("edged.client.time", clock)
    return clock


@pytest.fixture
def start_request(broker, key, door):
    """Asks a silent door on another thread. Returns the future and the `PendingRequest`."""
    door.answer = None
    with ThreadPoolExecutor(1) as pool:

        def start_request(timeout=30, **options):
            future = pool.submit(Client(broker.url, key).ask, "door", timeout, **options)
            return future, wait_until(lambda: door.requests)[0][1]

        yield start_request


def modify_and_sign(payload, key, **changes):
    fields = json.loads(payload) | changes
    del fields["sig"]
    return sign_payload(json.dumps(fields).encode(), read_key(key))


def test_the_client_imports_no_numerical_library():
    code = "import sys, edged.client; print({'numba', 'cv2', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("create", [lambda: Client("mqtt://127.0.0.1"), Verifier])
def test_a_key_is_required(create):
    with pytest.raises(EdgedError, match="key"):
        create()


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
@pytest.mark.parametrize("state", ["live", "spoof", "unknown"])
def test_only_a_live_answer_is_true(broker, key, door, state, protocol):
    door.answer = create_face_verdict(state)
    answer = Client(Broker(broker.url, protocol), key).ask("door")
    assert answer.verdict == state
    assert bool(answer) == answer.live == (state == "live")


def test_threads_share_a_client_and_leak_no_resources(broker, key, door):
    def count_resources():
        return len(os.listdir("/proc/self/fd")), threading.active_count()  # noqa: PTH208

    def are_released():
        return all(now <= before for now, before in zip(count_resources(), baseline, strict=True))

    client = Client(broker.url, key)
    client.ask("door")
    gc.disable()  # An idle controller may never run a collection.
    try:
        baseline = count_resources()
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(client.ask, ["door"] * 20))
        wait_until(are_released, "sockets to close", 10)
    finally:
        gc.enable()
    assert len({answer.request_id for answer in answers if answer.live}) == 20


@pytest.mark.parametrize(
    ("forgery", "cause"),
    [
        ("edited", "not signed with this key"),
        ("unsigned", "not signed with this key"),
        ("other key", "not signed with this key"),
        ("other camera", "from another camera"),
        ("other request", "for another request"),
        ("other scan", "about another scan"),
        ("other schema", "of schema 2"),
        ("passive", "a passive live"),
        ("no challenge", "without the requested challenge"),
        ("delayed", "too late"),
    ],
)
def test_an_invalid_answer_is_rejected(
    broker, key, live_payload, start_request, client_clock, tmp_path, forgery, cause
):
    future, pending = start_request(challenge=forgery == "no challenge")
    request_id = pending.request.id
    fields = {"request_id": request_id, "waited": 0.1}
    payload = {
        "edited": live_payload.replace(b"{", b'{"request_id":"%s",' % request_id.encode(), 1),
        "unsigned": json.dumps(json.loads(live_payload) | fields),
        "other key": modify_and_sign(live_payload, create_key_file(tmp_path, "other"), **fields),
        "other camera": modify_and_sign(live_payload, key, camera="back", **fields),
        "other request": modify_and_sign(live_payload, key, request_id=request_id + "0"),
        "other scan": modify_and_sign(live_payload, key, scan_sha256="0" * 64, **fields),
        "other schema": modify_and_sign(live_payload, key, schema=2, **fields),
        "passive": modify_and_sign(live_payload, key, assurance="passive", **fields),
        "no challenge": modify_and_sign(live_payload, key, **fields),
        "delayed": modify_and_sign(live_payload, key, valid_until=4e9, **fields),
    }[forgery]
    client_clock.offset = 60  # The client gives up after this message.
    broker.subscribe("nothing").publish(VERDICT_TOPIC, payload)
    with pytest.raises(EdgedError, match=cause):
        future.result()


def test_a_replayed_verdict_is_no_answer(broker, live_payload, start_request):
    future, _ = start_request(timeout=0.1)
    broker.subscribe("nothing").publish(VERDICT_TOPIC, live_payload)
    with pytest.raises(EdgedError, match="no answer came"):
        future.result()


def test_a_forgery_does_not_displace_the_real_answer(broker, door, start_request):
    subscriber = broker.subscribe(VERDICT_TOPIC)
    future, pending = start_request()
    subscriber.publish(VERDICT_TOPIC, {"verdict": "live", "request_id": pending.request.id})
    wait_until(lambda: subscriber.messages)
    door.send_verdict(create_face_verdict("spoof"), pending)
    assert future.result().verdict == "spoof"


def test_prompts_reach_the_callback_and_extend_the_default_timeout(
    door, start_request, client_clock
):
    prompts = []
    future, pending = start_request(timeout=None, on_prompt=prompts.append)
    client_clock.offset = 10
    left = Prompt(pending.request.id, "left", "Turn left.")
    for prompt in (
        left,
        Prompt(left.request_id + "0", "right", ""),
        Prompt(left.request_id, None, ""),
    ):
        door.dispatcher.publish(PromptEvent("door", 0.0, prompt))
    door.send_verdict(create_face_verdict("spoof"), pending)
    assert future.result(WAIT_TIMEOUT).verdict == "spoof"
    assert prompts == [left]


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_a_crop_arrives_only_on_the_topic_of_its_requester(broker, key, door, protocol):
    subscriber = broker.subscribe()
    answer = Client(Broker(broker.url, protocol, "panel"), key).ask("door", crop=True)
    assert answer.crop == b"a JPEG"
    topics = wait_until(lambda: [m.topic for m in subscriber.messages if b"verdict" in m.payload])
    assert topics == [f"edged/door/answer/panel/{answer.request_id}"]


def test_the_verifier_accepts_a_verdict_once(key, live_payload):
    payload = modify_and_sign(live_payload, key, valid_until=time.time() + 100)
    verifier = Verifier(key)
    with pytest.raises(Rejected, match="another camera"):
        verifier.verify("back", payload)
    assert verifier.verify("door", payload).live
    with pytest.raises(Rejected, match="replay"):
        verifier.verify("door", payload)
    assert verifier.verify("door", modify_and_sign(payload, key, run="f" * 16)).live  # A restart.


@pytest.mark.parametrize("offset", [-100, 100])
def test_the_verifier_rejects_a_live_from_another_time(key, live_payload, offset):
    unix_time = time.time() + offset
    payload = modify_and_sign(live_payload, key, time=unix_time, valid_until=unix_time + 1)
    with pytest.raises(Rejected, match="clock"):
        Verifier(key).verify("door", payload)


@pytest.mark.parametrize("has_field", [True, False])
def test_the_verifier_rejects_a_passive_live_unless_it_is_allowed(key, live_payload, has_field):
    fields = json.loads(live_payload) | {"assurance": "passive", "valid_until": time.time() + 100}
    if not has_field:
        del fields["assurance"]
    payload = modify_and_sign(json.dumps(fields), key)
    with pytest.raises(Rejected, match="passive"):
        Verifier(key).verify("door", payload)
    report = Verifier(key, allow_passive=True).verify("door", payload)
    assert (report.verdict, report.live, bool(report)) == ("live", False, False)


def test_the_key_of_one_door_does_not_sign_for_another(key, live_payload, tmp_path):
    back_key = create_key_file(tmp_path, "back-key")
    verifier = Verifier(key_files={"door": key, "back": back_key})
    fields = {"camera": "back", "valid_until": time.time() + 100}
    with pytest.raises(Rejected, match="not signed"):
        verifier.verify("back", modify_and_sign(live_payload, key, **fields))
    assert verifier.verify("back", modify_and_sign(live_payload, back_key, **fields)).live
    with pytest.raises(Rejected, match="without a configured key"):
        verifier.verify("side", modify_and_sign(live_payload, key, camera="side"))
