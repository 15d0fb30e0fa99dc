import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.protocol.messages import InvalidRequest, Request, decode_request
from edged.protocol.schema import format_schema
from tests import requirements
from tests.harness import validate_payload

VALUES = st.none() | st.booleans() | st.floats(-1, 40) | st.text("a1-\n/#é", max_size=3)
MALFORMED = [
    b"[" * 900,
    b'{"id":"\xff"}',
    b'{"id":"a","timeout":1e999}',
    b'{"id":"a"}' + b" " * 1024,
]


def test_the_published_schema_is_current():
    published = (requirements.ROOT / "docs/mqtt.schema.json").read_text()
    assert published.strip() == format_schema(), "run python -m edged.protocol.schema"


def test_unknown_fields_are_ignored_and_the_default_timeout_depends_on_the_challenge():
    request = decode_request(b'{"id": "a1", "badge": 7}')
    assert request == Request("a1")
    assert (request.get_timeout(False), request.get_timeout(True)) == (3, 26)


@given(st.fixed_dictionaries({}, optional=dict.fromkeys(["id", "timeout", "crop"], VALUES)))
def test_every_decoded_request_conforms_to_the_schema(fields):
    with contextlib.suppress(InvalidRequest):
        assert "\n" not in decode_request(json.dumps(fields).encode()).id
        validate_payload(fields, "request")


@given(st.binary() | st.sampled_from(MALFORMED))
def test_a_malformed_request_raises_invalid_request(payload):
    with pytest.raises(InvalidRequest):
        decode_request(payload)
