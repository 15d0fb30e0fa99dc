from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.capture.cameras import open_camera
from edged.errors import SourceError
from edged.source_spec import is_camera, redact_source


@pytest.mark.parametrize(
    "spec", ["0", "12", "/dev/video0", "/dev/v4l/by-id/x", "picamera", "argus:1", "RTSP://cam/1"]
)
def test_camera_specs_are_recognised(spec):
    assert is_camera(spec)


@pytest.mark.parametrize("spec", ["0.mp4", "./0", "picamera.mp4", "argus/", "20270104", "", "²"])
def test_file_names_are_not_cameras(spec):
    assert not is_camera(spec)
    assert redact_source(spec) == spec


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("rtsp://cam.local", "rtsp://cam.local"),
        ("rtsp://admin:p@ss@10.0.0.9:554/h264", "rtsp://***@10.0.0.9:554/..."),
        ("rtsps://[fe80::1]:7441/token?srtp", "rtsps://[fe80::1]:7441/..."),
        ("rtsp://cam/user=admin&password=secret", "rtsp://cam/..."),
        ("rtsp://admin:12/34@cam/", "***"),
        ("rtsp:/admin:secret@cam/", "***"),
        ("http:/admin:secret@cam/", "***"),
    ],
)
def test_redact(spec, expected):
    assert redact_source(spec) == expected


@given(st.lists(st.text("@/:?#%&=[] \n1aé", max_size=3), min_size=3, max_size=3), st.booleans())
def test_no_password_survives_redaction(fragments, escaped):
    password = "QQ".join(fragments)
    password = quote(password, safe="") if escaped else password
    for spec in (f"rtsp://admin:{password}@cam/live", f"rtsp://cam/live?password={password}"):
        assert is_camera(spec)
        assert "QQ" not in redact_source(spec)


@pytest.mark.parametrize("spec", ["ftp://me:secret@127.0.0.1/", "rtsp://me:secret/1@127.0.0.1/"])
def test_invalid_urls_are_refused_without_their_password(spec):
    with pytest.raises(SourceError, match="expected rtsp://") as caught:
        open_camera(spec)
    assert "secret" not in str(caught.value)
