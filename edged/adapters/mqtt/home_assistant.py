"""Home Assistant's device discovery. Its entities verify no signature: they are for display."""

from typing import Any, get_args

import msgspec

from edged import __version__
from edged.config import HomeAssistant
from edged.protocol.messages import build_topic
from edged.protocol.verdict import Assurance
from edged.system import board

# In seconds.
LIVE_OFF_DELAY = 2
STATS_EXPIRY = 35

type Components = dict[str, dict[str, Any]]


def get_birth_topic(settings: HomeAssistant) -> str:
    """Return the topic on which Home Assistant publishes "online" after it starts."""
    return f"{settings.prefix}/status"


def build_discovery(settings: HomeAssistant, name: str, is_camera: bool) -> tuple[str, bytes]:
    """Return the topic and the payload that describe one camera or scanner."""
    device_id = f"edged_{name}"
    components = _build_verdict_components(name)
    if is_camera:
        components |= _build_camera_components(name)
    payload = {
        "device": {
            "identifiers": [device_id],
            "name": f"edged {name}",
            "model": board.get_model_name() or "edged",
            "sw_version": __version__,
        },
        "origin": {"name": "edged", "sw_version": __version__},
        "components": {
            key: component | {"unique_id": f"{device_id}_{key}"}
            for key, component in components.items()
        },
    }
    return f"{settings.prefix}/device/{device_id}/config", msgspec.json.encode(payload)


def _build_verdict_components(name: str) -> Components:
    availability = {"availability_topic": build_topic(name, "availability")}
    verdict_topic = build_topic(name, "verdict")
    return {
        "live": {
            **availability,
            "platform": "binary_sensor",
            "name": "Live",
            "state_topic": verdict_topic,
            "value_template": "{{ 'ON' if value_json.verdict == 'live' else 'OFF' }}",
            "off_delay": LIVE_OFF_DELAY,
            "json_attributes_topic": verdict_topic,
            "json_attributes_template": "{{ {'assurance': value_json.assurance} | tojson }}",
        },
        "assurance": {
            **availability,
            "platform": "sensor",
            "name": "Assurance",
            "device_class": "enum",
            "options": list(get_args(Assurance)),
            "state_topic": verdict_topic,
            "value_template": "{{ value_json.assurance }}",
        },
        "spoof": {
            **availability,
            "platform": "event",
            "name": "Spoof",
            "state_topic": build_topic(name, "event"),
            "event_types": ["spoof"],
            # Home Assistant ignores an empty result, so a drift event does not trigger this one.
            "value_template": "{{ value if value_json.event_type == 'spoof' else '' }}",
        },
    }


def _build_camera_components(name: str) -> Components:
    # These expire by age instead of availability, so they still report on an offline camera.
    diagnostic = {
        "state_topic": build_topic(name, "stats"),
        "expire_after": STATS_EXPIRY,
        "entity_category": "diagnostic",
    }
    return {
        "prompt": {
            "availability_topic": build_topic(name, "availability"),
            "platform": "sensor",
            "name": "Prompt",
            "state_topic": build_topic(name, "prompt"),
            "value_template": "{{ value_json.advice or 'None' }}",
            "json_attributes_topic": build_topic(name, "prompt"),
            "json_attributes_template": "{{ {'prompt': value_json.prompt} | tojson }}",
        },
        "warnings": {
            **diagnostic,
            "platform": "sensor",
            "name": "Warnings",
            "value_template": "{{ value_json.warnings | join(', ') or 'ok' }}",
        },
        "camera": {
            **diagnostic,
            "platform": "binary_sensor",
            "name": "Camera",
            "device_class": "problem",
            "value_template": "{{ 'OFF' if value_json.health == 'ok' else 'ON' }}",
        },
        "fps": {
            **diagnostic,
            "platform": "sensor",
            "name": "Frame rate",
            "unit_of_measurement": "fps",
            "state_class": "measurement",
            "value_template": "{{ value_json.fps }}",
        },
    }
