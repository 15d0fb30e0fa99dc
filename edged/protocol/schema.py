"""The JSON Schema of the MQTT payloads, generated from their msgspec types.

Update the published copy with `python -m edged.protocol.schema > docs/mqtt.schema.json`.
"""

import json
from typing import Any

import msgspec

from edged.protocol.messages import Alert, Prompt, Report, Request, Stats

PAYLOAD_TYPES = {
    "verdict": Report,
    "request": Request,
    "stats": Stats,
    "event": Alert,
    "prompt": Prompt,
}
"""The payload of each topic, by the topic's last level."""


def build_schema() -> dict[str, Any]:
    """Return a schema whose root describes a verdict, with one definition per topic."""
    references, components = msgspec.json.schema_components(PAYLOAD_TYPES.values())
    topics = {
        leaf: components.pop(reference["$ref"].rpartition("/")[2])
        for leaf, reference in zip(PAYLOAD_TYPES, references, strict=True)
    }
    # These have defaults only so that a client can decode the payloads of an older daemon.
    topics["verdict"]["required"].append("assurance")
    topics["stats"]["required"].append("warnings")
    topics["verdict"]["dependentRequired"] = {
        "request_id": ["waited"],
        "scan_sha256": ["request_id"],
        "crop": ["request_id"],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The MQTT payloads of edged",
        "description": (
            "The root describes a verdict. Each lower-case definition is named after the last "
            "level of its topic. Later versions may add fields and reasons."
        ),
        "$ref": "#/$defs/verdict",
        "$defs": topics | components,
    }


def format_schema() -> str:
    """Return the text of `docs/mqtt.schema.json`."""
    # JSON Schema uses ECMAScript's regular expressions, whose `$` equals Python's `\Z`.
    return json.dumps(build_schema(), indent=2).replace(r"\\Z", "$")


if __name__ == "__main__":
    print(format_schema())
