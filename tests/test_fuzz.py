"""Seeded fuzzing of requests and model cards. test_picamera.py covers the capture stream."""

import contextlib
import json

import msgspec
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from paho.mqtt.client import MQTTMessage

from edged.adapters.mqtt.adapter import build_route
from edged.config import Camera
from edged.errors import EdgedError
from edged.face.analyzer import FaceAnalyzer
from edged.inference.card import CARD_KEY
from edged.inference.model import STARTER_PATH
from edged.protocol.messages import InvalidRequest, decode_request
from edged.protocol.verdict import serialize_verdict
from edged.service.binding import CalibrationBinding
from edged.service.reports import ModelInfo, ReportBuilder
from edged.service.requests import PendingRequest
from tests.harness import FakeClock, create_face_verdict, validate_payload
from tests.images import render_clip
from tests.service.harness import KEY, create_scanner_worker

EXTREME_NUMBERS = st.sampled_from([0, -1, 1, 2, 7, 2**31, 2**63, 2**70, 1e-300, 1e308, -1e308])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | EXTREME_NUMBERS | st.floats() | st.text(max_size=5),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=3), values),
    max_leaves=4,
)
VALID_REQUEST = {
    "id": "a1",
    "timeout": 3,
    "crop": True,
    "scan": "AAAA",
    "challenge": False,
    "response_topic": "edged/door/answer/a",
}
DELETED = object()


def list_paths(value, path=()):
    """Yield the key path of every nested value of a JSON document."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from list_paths(child, (*path, key))


@st.composite
def mutate_json(draw, document):
    """Encode `document` with one value replaced or deleted."""
    parent = document = json.loads(json.dumps(document))
    *keys, last_key = draw(st.sampled_from(list(list_paths(document))))
    for key in keys:
        parent = parent[key]
    parent[last_key] = value = draw(EXTREME_NUMBERS | JSON_VALUES | st.just(DELETED))
    if value is DELETED:
        del parent[last_key]
    return json.dumps(document).encode()


@st.composite
def mutate_bytes(draw, payload):
    """Replace a short slice of `payload` with arbitrary bytes."""
    start = draw(st.integers(0, len(payload)))
    return (
        payload[:start] + draw(st.binary(max_size=3)) + payload[start + draw(st.integers(0, 3)) :]
    )


REQUESTS = mutate_json(VALID_REQUEST) | mutate_bytes(json.dumps(VALID_REQUEST).encode())


@settings(max_examples=150)
@given(REQUESTS)
def test_a_camera_request_is_rejected_or_can_be_answered(payload):
    with contextlib.suppress(InvalidRequest):
        request = decode_request(payload)
        route = build_route("door", request, MQTTMessage())
        assert (route.response_topic or "edged/door/answer/").startswith("edged/door/answer/")
        pending = PendingRequest(request, route, 0.0)
        assert 0.1 <= pending.deadline <= 30
        report = ReportBuilder("door", KEY, FakeClock()).build_report(
            create_face_verdict("live"), 1.0, ModelInfo("id", True), pending
        )
        validate_payload(json.loads(msgspec.json.encode(report)))


@settings(max_examples=150)
@given(REQUESTS)
def test_a_scanner_request_is_rejected_or_answered(payload):
    def analyze_scan(scan):
        assert isinstance(scan, bytes)
        return create_face_verdict("spoof")

    worker = create_scanner_worker(analyze_scan, FakeClock())
    with contextlib.suppress(InvalidRequest):
        future = worker.submit_request(worker.parse_request(payload))
        worker.run_iteration()
        assert future.result(0).verdict == "spoof"


@pytest.mark.parametrize("kind", ["starter", "site"])
def test_a_mutated_card_is_rejected_or_gives_a_valid_verdict(
    kind, site_model, site_weights, tmp_path
):
    source = {"starter": STARTER_PATH, "site": site_model}[kind]
    graph, path = onnx.load(source), tmp_path / "model.onnx"
    [entry] = [entry for entry in graph.metadata_props if entry.key == CARD_KEY]
    [frame] = render_clip("live", 1, person=1, width=640)
    original = FaceAnalyzer(source, weights=site_weights)  # Keeps the shared sessions open.

    @example(json.dumps(json.loads(entry.value) | {"rules": {}}).encode())
    @given(mutate_json(json.loads(entry.value)))
    def check_card(card):
        entry.value = card
        onnx.save(graph, path)
        try:
            analyzer = FaceAnalyzer(path, weights=site_weights)
        except EdgedError as error:
            assert "\n" not in str(error)
            return
        assert analyzer.assurance == original.assurance or analyzer.assurance == "passive"
        verdict = analyzer.analyze_image(frame)
        assert verdict.score is None or 0 <= verdict.score <= 1
        assert serialize_verdict(verdict)["faces"]
        binding = CalibrationBinding(analyzer.model, Camera("0"), 1)
        binding.check_frame_size(frame)
        binding.detect_drift(frame, verdict, 0.0)

    check_card()
