"""Against the real GStreamer, with a test source in place of NVIDIA's two elements."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from edged.capture import argus, subprocess_pipe
from edged.capture.cameras import open_camera
from edged.errors import SourceError
from tests import requirements

SHIM = """#!{python}
import os, sys
assert "DISPLAY" not in os.environ, "error: DISPLAY is inherited"
print("GST_ARGUS: Creating output stream", flush=True)
line = " ".join(sys.argv[1:]).replace("(memory:NVMM)", "").replace("=1920,height=1080", "=96,height=54")
line = line.replace("nvarguscamerasrc sensor-id=1", "videotestsrc is-live=true {options}")
line = line.replace("nvvidconv", "videoconvert ! videoscale")
os.execv("{real}", ["gst-launch-1.0", *line.split()])
"""  # noqa: E501
BALL_ON_ORANGE = "pattern=ball background-color=0xfffa780a"


@pytest.fixture
def open_argus(tmp_path, tmp_path_factory, monkeypatch):
    real = requirements.require_program("gst-launch-1.0")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GST_REGISTRY", str(tmp_path_factory.getbasetemp() / "gstreamer.bin"))
    monkeypatch.setenv("DISPLAY", "localhost:10.0")
    monkeypatch.setattr(argus, "OPEN_TIMEOUT", 90)
    with contextlib.ExitStack() as stack:

        def open_source(options):
            shim = tmp_path / "gst-launch-1.0"
            shim.write_text(SHIM.format(python=sys.executable, options=options, real=real))
            shim.chmod(0o755)
            return stack.enter_context(contextlib.closing(open_camera("argus:1")))

        yield open_source


def read_until_error(source):
    for _ in range(300):
        source.read()


def test_frames_are_aligned_despite_stdout_output_and_display_is_unset(open_argus, monkeypatch):
    monkeypatch.setattr(subprocess_pipe, "CLOSE_TIMEOUT", 60)
    source = open_argus(BALL_ON_ORANGE)
    for _ in range(5):
        image = source.read().image
        assert image.shape == (540, 960, 3)
        assert image[0, 0] == pytest.approx([10, 120, 250], abs=12)
    source.close()
    assert source._pipe.process.returncode == 0


def test_the_frame_that_waited_in_the_pipe_is_dropped(open_argus):
    """The picture scrolls by ten pixels a frame, so its offset gives the frame index."""
    source = open_argus("pattern=bar horizontal-speed=1")
    before = source.read().image[0, :, 0].astype(int)
    time.sleep(0.8)
    after = source.read().image[0, :, 0]
    frames_later = np.argmin([abs(np.roll(before, -10 * n) - after).sum() for n in range(96)])
    assert frames_later > 2


@pytest.mark.parametrize(
    ("signal_number", "cause"),
    [(signal.SIGKILL, "GStreamer stopped"), (signal.SIGSTOP, "no frame for")],
)
def test_killed_or_stopped_subprocess_is_an_error(open_argus, monkeypatch, signal_number, cause):
    source = open_argus(BALL_ON_ORANGE)
    monkeypatch.setattr(argus, "READ_TIMEOUT", 1)
    monkeypatch.setattr(subprocess_pipe, "CLOSE_TIMEOUT", 0.2)
    source._pipe.process.send_signal(signal_number)
    with pytest.raises(SourceError, match=cause):
        read_until_error(source)
    source.close()
    assert not Path(f"/proc/{source._pipe.process.pid}").exists()


def test_repeated_frame_is_an_error(open_argus, monkeypatch):
    source = open_argus("pattern=blue")
    monkeypatch.setattr(argus, "READ_TIMEOUT", 1)
    with pytest.raises(SourceError, match="repeats one frame"):
        read_until_error(source)


def test_gstreamer_error_is_reported(open_argus):
    with pytest.raises(SourceError, match='no element "absent"'):
        open_argus("! absent")


def test_missing_gstreamer_names_the_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SourceError, match=r"apt install gstreamer1\.0-tools"):
        open_camera("argus")
