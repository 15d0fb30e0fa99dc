import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.client import verify_signature
from edged.protocol.messages import Request
from edged.service.events import Route
from edged.service.reports import ModelInfo, ReportBuilder
from edged.service.requests import PendingRequest
from tests.harness import FakeClock, create_face_verdict, validate_payload
from tests.service.harness import KEY

LIVE, MODEL = create_face_verdict("live"), ModelInfo("0123456789ab", True)
ROUTES = [None, Route("mqtt"), Route("mqtt", "edged/door/answer/a"), Route("http")]


def test_a_report_carries_its_capture_time_and_deadline():
    clock = FakeClock()
    report = ReportBuilder("door", None, clock).build_report(LIVE, clock.monotonic() - 5, MODEL)
    assert (report.time, report.valid_until) == (clock.time() - 5, clock.time() - 4)
    assert (report.seq, report.sig) == (1, None)


@pytest.mark.parametrize(
    ("claimed", "is_calibrated", "expected"),
    [
        ("passive", False, "passive"),
        ("calibrated", False, "passive"),
        ("passive", True, "calibrated"),
        ("challenge", False, "challenge"),
    ],
)
def test_only_a_challenge_overrides_the_cameras_assurance(claimed, is_calibrated, expected):
    builder, model = ReportBuilder("door", None, FakeClock()), ModelInfo("id", is_calibrated)
    assert builder.build_report(LIVE._replace(assurance=claimed), 0, model).assurance == expected


@given(st.lists(st.tuples(st.sampled_from(ROUTES), st.booleans()), max_size=8))
def test_public_reports_are_consecutive_signed_and_without_crops(steps):
    builder, public_numbers = ReportBuilder("door", KEY, FakeClock()), []
    for route, crop in steps:
        pending = route and PendingRequest(Request("a", crop=crop), route, 0.0)
        report = builder.build_report(LIVE, 1.0, MODEL, pending, b"a JPEG")
        payload = msgspec.json.encode(report)
        assert verify_signature("door", payload, KEY) == report
        validate_payload(json.loads(payload))
        if not (pending and pending.is_private):
            assert report.crop is None
            public_numbers.append(report.seq)
    assert public_numbers == list(range(1, len(public_numbers) + 1))
