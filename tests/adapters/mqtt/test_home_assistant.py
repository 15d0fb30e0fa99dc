import json

import jinja2
import pytest

from edged.adapters.mqtt.home_assistant import build_discovery
from edged.config import HomeAssistant
from edged.protocol.messages import Alert
from edged.service.events import AlertEvent
from tests.broker import Mosquitto, wait_until
from tests.harness import FakeDoor, create_face_verdict

DISCOVERY_TOPIC = "homeassistant/device/edged_door/config"


def get_components(is_camera=True):
    return json.loads(build_discovery(HomeAssistant(), "door", is_camera)[1])["components"]


def render_template(component, message, key="value_template"):
    template = jinja2.Template(get_components()[component][key])
    return template.render(value_json=message, value=json.dumps(message))


def test_discovery_is_retained_and_sent_again_when_home_assistant_starts(tmp_path):
    with Mosquitto(tmp_path) as broker, FakeDoor(broker.url, None, home_assistant=HomeAssistant()):
        subscriber = broker.subscribe(DISCOVERY_TOPIC)
        [config] = wait_until(lambda: subscriber.get_json(DISCOVERY_TOPIC))
        subscriber.publish("homeassistant/status", "offline")
        subscriber.publish("homeassistant/status", "online")
        wait_until(lambda: subscriber.get_json(DISCOVERY_TOPIC) == [config, config])
        late_subscriber = broker.subscribe(DISCOVERY_TOPIC)
        assert wait_until(lambda: late_subscriber.messages)[0].retain
    assert config["device"]["identifiers"] == ["edged_door"]
    assert config["origin"]["name"] == "edged"
    assert all(c["unique_id"] == f"edged_door_{key}" for key, c in config["components"].items())
    assert {key: component["platform"] for key, component in config["components"].items()} == {
        "live": "binary_sensor",
        "assurance": "sensor",
        "spoof": "event",
        "prompt": "sensor",
        "warnings": "sensor",
        "camera": "binary_sensor",
        "fps": "sensor",
    }


@pytest.mark.parametrize(
    ("state", "expected"), [("live", "ON"), ("spoof", "OFF"), ("unknown", "OFF")]
)
def test_the_entities_read_the_published_payloads(tmp_path, state, expected):
    live, spoof = get_components()["live"], get_components()["spoof"]
    with Mosquitto(tmp_path) as broker, FakeDoor(broker.url, None) as door:
        subscriber = broker.subscribe()
        door.send_verdict(create_face_verdict(state))
        door.dispatcher.publish(AlertEvent("door", 0.0, Alert("spoof", 0.02)))
        [event] = wait_until(lambda: subscriber.get_json(spoof["state_topic"]))
        assert subscriber.get_payloads(live["availability_topic"])[-1] == b"online"
    [verdict] = subscriber.get_json(live["state_topic"])
    assert render_template("live", verdict) == expected
    assert render_template("assurance", verdict) == "calibrated"
    attributes = render_template("live", verdict, "json_attributes_template")
    assert json.loads(attributes) == {"assurance": "calibrated"}
    assert json.loads(render_template("spoof", event))["event_type"] in spoof["event_types"]
    assert render_template("spoof", {"event_type": "drift", "score": None}) == ""


def test_the_prompt_entity_holds_the_sentence_until_the_challenge_ends():
    prompt = {"request_id": "a", "prompt": "left", "advice": "Turn left."}
    assert render_template("prompt", prompt) == "Turn left."
    assert render_template("prompt", prompt, "json_attributes_template") == '{"prompt": "left"}'
    assert render_template("prompt", prompt | {"prompt": None, "advice": ""}) == "None"


def test_live_falls_back_to_off_and_not_to_unavailable():
    assert get_components()["live"]["off_delay"] == 2
    assert "expire_after" not in get_components()["live"]


def test_health_and_frame_rate_come_from_the_statistics():
    states = [render_template("camera", {"health": health}) for health in ("ok", "frozen")]
    assert states == ["OFF", "ON"]
    assert render_template("fps", {"fps": 29.9}) == "29.9"
    assert render_template("warnings", {"warnings": ["drift", "a"]}) == "drift, a"
    assert render_template("warnings", {"warnings": []}) == "ok"


def test_a_scanner_has_no_camera_entities():
    assert set(get_components(is_camera=False)) == {"live", "assurance", "spoof"}
