"""The real capture subprocess on the system Python, with a fake picamera2."""

import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.capture import picamera, subprocess_pipe
from edged.capture.cameras import open_camera
from edged.capture.picamera_process import CAMERAS, ERROR, FRAME, HEADER, MAX_TEXT_BYTES
from edged.capture.reader import FrameReader
from edged.capture.source import Frame
from edged.config import Camera
from edged.errors import SourceError
from tests.broker import wait_until

USB_CAMERA = "/base/scb/pcie@7d500000/usb@0,0-1.1"


@pytest.fixture
def configure_board(tmp_path, monkeypatch):
    """Installs the fake in `tmp_path`, and returns a function that changes its hardware."""

    def configure(**board):
        (tmp_path / "board.json").write_text(json.dumps(board))

    for name in ("picamera2.py", "libcamera.py"):
        shutil.copy(Path(__file__).with_name("fake_picamera2.py"), tmp_path / name)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    version_check = [picamera.get_system_python(), "-P", "-c", ""]  # Fails before Python 3.11.
    if not shutil.which(version_check[0]) or subprocess.run(version_check).returncode:
        monkeypatch.setenv("EDGED_SYSTEM_PYTHON", sys.executable)
    configure()
    return configure


def open_picamera():
    return contextlib.closing(open_camera("picamera"))


def test_frames_are_qhd_bgr_with_sensor_timestamps(configure_board, tmp_path):
    with open_picamera() as source:
        frame = [source.read() for _ in range(8)][-1]
    assert frame.image.shape == (540, 960, 3)
    assert (frame.image == [10, 120, 250]).all()
    assert time.monotonic() - 60 < frame.capture_time <= time.monotonic() - 0.02
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["queue"], config["sensor"]) == (False, {"output_size": [1640, 1232]})
    assert config["controls"] == {"NoiseReductionMode": 1}
    assert not (tmp_path / "busy").exists()


def test_autofocus_is_enabled_where_available(configure_board, tmp_path):
    configure_board(controls=["NoiseReductionMode", "AfMode"])
    with open_picamera():
        assert json.loads((tmp_path / "config.json").read_text())["controls"]["AfMode"] == 2


def test_reader_recovers_after_a_stall(configure_board, tmp_path, caplog):
    with contextlib.closing(FrameReader(Camera("picamera"), lambda: None)) as reader:
        reader.start()
        wait_until(reader.take_frame, "a frame")
        (tmp_path / "stall").touch()
        wait_until(lambda: reader.loss_count, "the loss of the camera")
        assert "ribbon cable" in caplog.text
        (tmp_path / "stall").unlink()
        assert wait_until(reader.take_frame, "a frame after the stall").image.any()


def test_close_kills_a_hung_subprocess(configure_board, monkeypatch):
    configure_board(close_hangs=True)
    monkeypatch.setattr(subprocess_pipe, "CLOSE_TIMEOUT", 0.3)
    with open_picamera() as source:
        pass
    assert source._pipe.process.wait(30) == -signal.SIGKILL


@pytest.mark.parametrize(
    ("signal_number", "cause"), [(signal.SIGKILL, "exited"), (signal.SIGSTOP, "sent nothing")]
)
def test_killed_or_stopped_subprocess_is_an_error(
    configure_board, monkeypatch, signal_number, cause
):
    monkeypatch.setattr(picamera, "READ_TIMEOUT", 0.5)
    monkeypatch.setattr(subprocess_pipe, "CLOSE_TIMEOUT", 0.1)
    with open_picamera() as source, pytest.raises(SourceError, match=cause):
        source._pipe.process.send_signal(signal_number)
        for _ in range(9):
            source.read()


@pytest.mark.parametrize(
    ("board", "cause"),
    [
        ({"camera_ids": []}, "no such camera module"),
        ({"camera_ids": [USB_CAMERA]}, "no such camera module"),
        ({"forced_format": "BGR888"}, "offers BGR888"),
    ],
)
def test_open_failure_names_the_cause_and_releases_the_camera(
    configure_board, tmp_path, board, cause
):
    configure_board(**board)
    with pytest.raises(SourceError, match=f"^picamera:0: .*{cause}"):
        open_camera("picamera")
    assert not (tmp_path / "busy").exists()


def test_busy_camera_is_reported(configure_board):
    with open_picamera(), pytest.raises(SourceError, match="resource busy"):
        open_camera("picamera:0")


def test_list_cameras_omits_usb_cameras(configure_board):
    configure_board(camera_ids=["/base/imx708", USB_CAMERA])
    assert picamera.list_cameras() == ["/base/imx708"]


@pytest.mark.parametrize("error", ["ImportError('No module')", "ValueError('dtype size changed')"])
def test_import_failure_names_the_fix(configure_board, tmp_path, error):
    (tmp_path / "picamera2.py").write_text(f"raise {error}")
    with pytest.raises(SourceError, match=f"{error.split("'")[1]}.*apt install"):
        picamera.list_cameras()


def test_subprocess_does_not_inherit_edgeds_packages(configure_board, tmp_path, monkeypatch):
    site_packages = Path(np.__file__).parents[1]
    monkeypatch.setenv("PYTHONPATH", f"{site_packages}{os.pathsep}{tmp_path}")
    (tmp_path / "picamera2.py").write_text("import os; raise KeyError(os.environ['PYTHONPATH'])")
    with pytest.raises(SourceError, match=f"KeyError: '{tmp_path}'"):
        picamera.list_cameras()


def test_missing_interpreter_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGED_SYSTEM_PYTHON", str(tmp_path / "python3"))
    with pytest.raises(SourceError, match=r"cannot run .*EDGED_SYSTEM_PYTHON"):
        open_camera("picamera")


sides = st.integers(0, 3) | st.integers(0, 2**16 - 1)
headers = st.builds(
    lambda kind, length, width, height, timestamp: HEADER.pack(
        kind, 3 * width * height % 2**32 if length is None else length, width, height, timestamp
    ),
    st.sampled_from([FRAME, ERROR, CAMERAS]) | st.binary(min_size=4, max_size=4),
    st.none() | st.integers(0, 40) | st.integers(0, 2**32 - 1),
    sides,
    sides,
    st.integers(-(2**63), 2**63 - 1),
)


@settings(max_examples=300)
@given(st.lists(headers | st.binary(max_size=40), max_size=6).map(b"".join))
def test_parser_is_bounded_and_raises_only_source_errors(data):
    stream = io.BytesIO(data)

    def read_into(buffer):
        assert len(buffer) <= max(3 * picamera.MAX_SIDE**2, MAX_TEXT_BYTES)
        if stream.readinto(buffer) < len(buffer):
            raise EOFError

    with pytest.raises((SourceError, EOFError)):
        while True:
            message = picamera.parse_message(read_into)
            if isinstance(message, Frame):
                assert message.image.size and message.image.shape[2] == 3
                assert message.capture_time <= time.monotonic()
