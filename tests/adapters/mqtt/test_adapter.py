"""The MQTT adapter against real Mosquitto, and the page that documents it."""

import json
import re
import subprocess

import paho.mqtt.client as mqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edged.adapters.mqtt.adapter import build_route
from edged.config import Broker
from edged.protocol.messages import Alert, Request
from edged.protocol.schema import PAYLOAD_TYPES
from edged.protocol.verdict import Reason
from edged.service.events import AlertEvent
from edged.service.reports import MAX_SEND_AGE
from tests import requirements
from tests.broker import WAIT_TIMEOUT, Mosquitto, wait_until
from tests.harness import FakeDoor, create_face_verdict, create_key_file, validate_payload

MANUAL_PAGE = requirements.ROOT / "docs/mqtt.md"
LIVE, SPOOF = create_face_verdict("live"), create_face_verdict("spoof")
REQUEST_TOPIC = "edged/door/request"


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def door(broker, tmp_path):
    with FakeDoor(Broker(broker.url, "5"), create_key_file(tmp_path)) as door:
        yield door


def get_sequence_numbers(subscriber, count):
    wait_until(lambda: len(subscriber.get_verdicts()) >= count)
    return [verdict["seq"] for verdict in subscriber.get_verdicts()]


def test_only_availability_is_retained_and_a_clean_stop_publishes_offline(broker):
    subscriber = broker.subscribe()
    with FakeDoor(broker.url, None) as door:
        door.send_verdict(LIVE)
        door.dispatcher.publish(AlertEvent("door", 0.0, Alert("spoof", 0.02)))
        subscriber.wait_for_availability("online")
    subscriber.wait_for_availability("offline")
    late_subscriber = broker.subscribe()
    late_subscriber.publish("end", "")
    wait_until(lambda: late_subscriber.get_payloads("end"))
    retained = [(m.topic, m.payload) for m in late_subscriber.messages if m.retain]
    assert retained == [("edged/door/availability", b"offline")]


def test_an_expired_live_is_dropped_and_leaves_a_gap(broker, door):
    subscriber = broker.subscribe()
    door.send_verdict(LIVE, age=MAX_SEND_AGE)
    door.send_verdict(SPOOF, age=5)
    verdict = subscriber.wait_for_verdict()
    validate_payload(verdict)
    assert (verdict["verdict"], verdict["seq"]) == ("spoof", 2)


def test_an_expired_live_answer_is_replaced_by_too_slow(broker, door):
    subscriber, door.answer = broker.subscribe(), None
    subscriber.publish(REQUEST_TOPIC, {"id": "a"})
    [(_, pending)] = wait_until(lambda: door.requests)
    door.send_verdict(LIVE, pending, age=MAX_SEND_AGE)
    assert subscriber.wait_for_verdict(request_id="a")["reason"] == "too_slow"


def test_no_live_is_written_to_a_frozen_broker(broker, door, monkeypatch):
    subscriber, topics, publish = broker.subscribe(), [], door.connection.publish
    monkeypatch.setattr(
        door.connection, "publish", lambda *a, **k: (publish(*a, **k), topics.append(a[0]))
    )
    broker.freeze()
    door.send_verdict(LIVE, age=0.6)
    door.send_verdict(SPOOF)
    wait_until(lambda: "edged/door/verdict" in topics)
    broker.resume()
    assert subscriber.wait_for_verdict()["verdict"] == "spoof"


def test_seq_has_a_gap_exactly_when_a_verdict_was_missed(broker, door):
    subscriber = broker.subscribe()
    door.send_verdict(SPOOF)
    subscriber.publish(REQUEST_TOPIC, {"id": "a", "response_topic": "edged/door/answer/a"})
    wait_until(lambda: subscriber.get_payloads("edged/door/answer/a"))
    assert door.submit_request(Request("http-crop", crop=True)).result(WAIT_TIMEOUT).crop
    door.submit_request(Request("http"))
    assert get_sequence_numbers(subscriber, 2) == [1, 2]
    broker.kill()
    wait_until(lambda: not door.connection.is_connected)
    door.send_verdict(LIVE)
    broker.start()
    wait_until(lambda: len(subscriber.get_payloads("edged/door/availability")) == 2)
    subscriber.wait_for_availability("online")  # The restarted broker has received it again.
    door.send_verdict(SPOOF)
    assert get_sequence_numbers(subscriber, 3) == [1, 2, 4]


def test_a_crop_is_never_published_on_the_verdict_topic(broker, door):
    subscriber = broker.subscribe()
    subscriber.publish(REQUEST_TOPIC, {"id": "a", "crop": True})
    assert "crop" not in subscriber.wait_for_verdict(request_id="a", verdict="live")


def test_mqtt_5_routing_is_honoured_and_a_retained_request_is_ignored(broker, door):
    subscriber = broker.subscribe(protocol=mqtt.MQTTv5)
    properties = Properties(PacketTypes.PUBLISH)
    properties.ResponseTopic, properties.CorrelationData = "edged/door/answer/panel", b"\x00\xff"
    subscriber.publish(REQUEST_TOPIC, {"id": "retained"}, retain=True)
    subscriber.publish(REQUEST_TOPIC, {"id": "a1", "crop": True}, properties=properties)
    [answer] = wait_until(lambda: [m for m in subscriber.messages if "/answer/" in m.topic])
    assert answer.topic == properties.ResponseTopic
    assert answer.properties.CorrelationData == b"\x00\xff"
    validate_payload(json.loads(answer.payload))
    assert [request.id for request, _ in door.requests] == ["a1"]


@pytest.mark.parametrize(
    ("topic", "is_allowed"),
    [
        ("edged/door/answer/panel-1", True),
        ("edged/back/answer/panel-1", False),
        ("edged/door/availability", False),
        ("locks/front/set", False),
        ("edged/door/answer/#", False),
        ("edged/door/answer/\0", False),
        ("edged/door/answer/" + "é" * 150, False),
    ],
)
def test_a_response_topic_is_confined(topic, is_allowed):
    message, expected = mqtt.MQTTMessage(), topic if is_allowed else None
    route = build_route("door", Request("a", response_topic=topic), message)
    assert route.response_topic == expected
    message.properties = Properties(PacketTypes.PUBLISH)
    message.properties.ResponseTopic, message.properties.CorrelationData = topic, b"\0\1"
    assert build_route("door", Request("a"), message) == ("mqtt", expected, b"\0\1")


def test_the_documented_examples_conform_to_the_schema():
    examples = re.findall(r"(?s)```json (\w+)\n(.*?)```", MANUAL_PAGE.read_text())
    assert {leaf for leaf, _ in examples} == PAYLOAD_TYPES.keys()
    for leaf, text in examples:
        validate_payload(json.loads(text), leaf)


def test_every_reason_is_documented():
    assert [reason for reason in Reason if f"`{reason}`" not in MANUAL_PAGE.read_text()] == []


def test_the_documented_shell_recipe_verifies_a_signature(broker, door, tmp_path):
    requirements.require_program("openssl")
    [recipe] = re.findall(r"(?s)```sh verify\n(.*?)```", MANUAL_PAGE.read_text())
    subscriber = broker.subscribe()
    door.send_verdict(SPOOF)
    [payload] = wait_until(lambda: subscriber.get_payloads("edged/door/verdict"))
    for text, exit_status in [(payload, 0), (payload.replace(b"spoof", b"live"), 1)]:
        (tmp_path / "verdict.json").write_bytes(text)
        assert subprocess.run(["sh", "-c", recipe], cwd=tmp_path).returncode == exit_status
