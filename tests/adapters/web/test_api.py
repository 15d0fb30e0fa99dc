import base64
import csv
import json

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from edged.adapters.web import preview, uploads
from edged.client import verify_signature
from edged.protocol.signing import read_key
from edged.service.checking import check_file, serialize_check_result
from tests.adapters.web.camera import SimulatedCamera, render_jpeg
from tests.adapters.web.harness import run_console
from tests.broker import wait_until
from tests.images import render_clip, write_video

PORTRAIT = render_jpeg("live", 0, 0, 640)


def decode_preview(fields):
    return cv2.imdecode(np.frombuffer(base64.b64decode(fields["jpeg"]), np.uint8), cv2.IMREAD_COLOR)


def test_a_request_gets_a_signed_answer_that_history_and_metrics_have(console):
    response = console.api.post("cameras/door/requests", json={"id": "=1+1"})
    report = verify_signature("door", response.content, read_key(console.directory / "key"))
    assert (report.verdict, report.reason, report.request_id) == (
        "unknown",
        "not_calibrated",
        "=1+1",
    )
    [entry] = console.api.get_json("history", request_id="=1+1")
    assert (entry["kind"], entry["reason"], entry["detail"]) == ("answer", "not_calibrated", "http")
    assert console.api.get_json("history/refusals", request_id="=1+1") == {"not_calibrated": 1}
    export = console.api.get("history.csv", params={"request_id": "=1+1"})
    assert [row["request_id"] for row in csv.DictReader(export.text.splitlines())] == ["'=1+1"]
    assert console.api.post("cameras/door/requests", json={"id": "=1+1"}).status_code == 409
    wait_until(lambda: "edged_answers_total{" in console.api.get("/metrics").text)
    families = text_string_to_metric_families(console.api.get("/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert (values["edged_answers_total"], values["edged_healthy"]) == (1, 1)
    assert values["edged_calibrated"] == 0


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "cameras/gate/requests", b'{"id": "a"}', 404, "the cameras are: door"),
        ("POST", "cameras/door/requests", b"{}", 400, "id"),
        ("PATCH", "cameras/door", b'{"rotate": 45}', 400, "rotate"),
        ("PATCH", "cameras/door", b'{"zone": [0.5, 0, 0.6, 1]}', 400, "zone"),
        ("PATCH", "cameras/door", b'{"model": "other.onnx"}', 400, "model"),
        ("PATCH", "cameras/door", b"\xff", 400, "utf-8"),
        ("POST", "check", b"", 400, "an image or a clip"),
        ("POST", "check", b"not an image", 400, "upload"),
        ("POST", "check?box=1,2,3", PORTRAIT, 400, "x,y,width,height"),
        ("POST", "check?box=0,0,nan,9", PORTRAIT, 400, "x,y,width,height"),
        ("POST", "check?box=900,900,50,50", PORTRAIT, 400, "box"),
        ("POST", "check?camera=gate", PORTRAIT, 404, "gate"),
        ("GET", "history?since=yesterday", None, 400, "since"),
        ("GET", "history?limit=1001", None, 400, "limit"),
        ("GET", "history?camrea=door", None, 400, "camrea"),
        ("GET", f"history/{10**30}/snapshot", None, 404, "no snapshot"),
        ("POST", "cameras/door/recorder", b'{"kind": "spoof", "attack": "../x"}', 400, "attack"),
        ("DELETE", "cameras/door/recordings?id=../..", None, 404, "no recording"),
        ("POST", "cameras/door/model/activate", None, 400, "no validated model"),
        ("POST", "cameras/door/model/rollback", None, 400, "no previous model"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_bad_input_names_its_cause(console, method, path, body, status, cause):
    response = console.api.request(method, path, content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["camera", "kind", "since", "until", "before_id", "limit"]),
    st.text() | st.floats(),
)
def test_no_history_query_is_an_internal_error(console, name, value):
    assert console.api.get("history", params={name: value}).status_code in (200, 400)


def test_check_gives_the_object_of_the_command(console, tmp_path):
    still, clip = tmp_path / "a.jpg", write_video(tmp_path / "a.avi", render_clip("tablet", 12))
    still.write_bytes(PORTRAIT)
    for path in (still, clip):
        expected = serialize_check_result(check_file(console.service.get_analyzer(), path))
        response = console.api.post("check", content=path.read_bytes())
        assert response.json() == json.loads(json.dumps({"file": "-", **expected}))
        assert response.json()["faces"]


def test_check_takes_a_face_box(console):
    halves = [render_clip(subject, 1, width=960)[0][:, 240:720] for subject in ("live", "tablet")]
    image = cv2.imencode(".png", np.hstack(halves))[1].tobytes()
    faces = console.api.post("check", content=image).json()["faces"]
    assert len(faces) == 2
    for face in faces:
        box = ",".join(map(str, face["box"]))
        [selected] = console.api.post("check", params={"box": box}, content=image).json()["faces"]
        assert selected["box"] == pytest.approx(face["box"], abs=10)


def test_check_limits(console, monkeypatch, tmp_path):
    assert console.api.post("check", files={"file": PORTRAIT}).status_code == 415
    clip = write_video(tmp_path / "long.avi", render_clip("empty", 1, width=160) * 65, fps=1)
    assert "60" in console.api.post("check", content=clip.read_bytes()).json()["error"]
    monkeypatch.setattr(uploads, "MAX_BUFFERED_BYTES", len(PORTRAIT))
    assert console.api.post("check", content=PORTRAIT + b"0").status_code == 503
    assert console.api.post("check", content=PORTRAIT).status_code == 200


def test_an_attack_is_in_the_history_with_its_snapshot(console):
    console.camera.show("tablet")
    assert console.wait_for_preview(verdict="spoof")["faces"][0]["verdict"] == "spoof"
    path = wait_until(
        lambda: next((e["snapshot"] for e in console.api.get_json("history", kind="attack")), None)
    )
    assert console.api.get(path).content in [
        file.read_bytes() for file in (console.directory / "snapshots").glob("*.jpg")
    ]


def test_a_lost_camera_shows_no_picture_and_is_down(console):
    console.camera.show(None)
    assert console.wait_for_preview(reason="no_camera")["jpeg"] is None
    response = console.api.get("/healthz")
    assert (response.status_code, response.text) == (503, "down\n")
    assert console.api.post("cameras/door/recorder", json={"kind": "live"}).status_code == 409
    wait_until(lambda: console.api.get_json("history", kind="fault", reason="no_camera"))


def test_viewers_share_one_encoding(monkeypatch):
    monkeypatch.setattr(preview, "MIN_ENCODE_INTERVAL", 1000)
    encoder, (first, second) = preview.PreviewEncoder(), render_clip("live", 2)
    assert encoder.encode_image("door", first) is encoder.encode_image("door", second)
    assert encoder.encode_image("gate", second) != encoder.encode_image("door", second)


def test_settings_apply_at_once_and_survive_a_restart(tmp_path):
    changes = {"rotate": 90, "flip": True, "zone": [0.1, 0, 0.5, 1]}
    with SimulatedCamera() as camera:
        with run_console(tmp_path, camera=camera) as console:
            config_text = (tmp_path / "edged.toml").read_text()
            assert decode_preview(console.wait_for_preview(reason="no_face")).shape[:2] == (
                360,
                640,
            )
            assert changes.items() <= console.api.patch("cameras/door", json=changes).json().items()
            wait_until(
                lambda: decode_preview(console.wait_for_preview(reason="no_face")).shape[1] < 400
            )
            assert (tmp_path / "edged.toml").read_text() == config_text
        with run_console(tmp_path, camera=camera) as console:
            assert changes.items() <= console.api.get_json("cameras")[0].items()
            assert "rotate = 90" in console.api.get_json("history", kind="settings")[0]["detail"]
            info = console.api.patch("cameras/door", json={"zone": None}).json()
            assert (info["rotate"], info["zone"]) == (90, None)
