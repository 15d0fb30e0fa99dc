"""Against a loopback HTTP server that frames its parts as real cameras do."""

import base64
import contextlib
import http.server
import itertools
import threading
import time

import cv2
import numpy as np
import pytest

from edged.capture import network
from edged.capture.cameras import open_camera
from edged.errors import SourceError

BOUNDARY = b"--123456789000000000000987654321\r\n"
PART_HEADER = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
PART_FORMATS = {
    "motion": lambda jpeg: BOUNDARY + PART_HEADER % len(jpeg) + jpeg + b"\r\n",
    "esp32": lambda jpeg: b"\r\n" + BOUNDARY + PART_HEADER % len(jpeg) + jpeg,
    "esp32-trailing-boundary": lambda jpeg: PART_HEADER % len(jpeg) + jpeg + b"\r\n" + BOUNDARY,
    "no-length": lambda jpeg: BOUNDARY + b"Content-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n",
}
NOISE = np.random.default_rng(0).integers(0, 256, (60, 160, 3), np.uint8)


class CameraHandler(http.server.BaseHTTPRequestHandler):
    """Sends 50 frames a second. The blue level of a frame's top half is its index."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        name = self.path.strip("/")
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:hunter@2').decode()}":
            self.send_body(401, b"", {"WWW-Authenticate": 'Basic realm="camera"'})
        elif name == "page":
            self.send_body(200, b"<html>" + b"words " * 999, {"Content-Type": "text/html"})
        elif name not in PART_FORMATS:
            self.send_body(404, b"", {})
        else:
            with contextlib.suppress(ConnectionError):
                self.send_stream(name)
            self.close_connection = True

    def send_body(self, status, body, headers):
        self.send_response(status)
        for header in (*headers.items(), ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def send_stream(self, name):
        is_chunked = name.startswith("esp32")
        self.send_response(200)
        boundary = BOUNDARY.decode().strip("-\r\n")
        self.send_header("Content-Type", f"multipart/x-mixed-replace;boundary={boundary}")
        self.send_header(
            *("Transfer-Encoding", "chunked") if is_chunked else ("Connection", "close")
        )
        self.end_headers()
        for index in itertools.count():
            if self.server.stopped.wait(0.02):
                return
            if self.server.is_stalled:
                continue
            image = np.vstack([np.full_like(NOISE, (min(index, 255), 100, 200)), NOISE])
            part = PART_FORMATS[name](cv2.imencode(".jpg", image)[1].tobytes())
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part) if is_chunked else part)
            self.server.frame_index = index

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), CameraHandler) as server:
        server.stopped, server.is_stalled, server.frame_index = threading.Event(), False, 0
        server.url = f"http://me:hunter%402@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.stopped.set()
        server.shutdown()


@pytest.mark.parametrize("name", PART_FORMATS)
def test_frames_are_bgr_and_dated_by_arrival(server, name):
    with contextlib.closing(open_camera(f"{server.url}/{name}")) as source:
        start_time = time.monotonic()
        frames = [source.read() for _ in range(4)]
    assert frames[0].image.shape == (120, 160, 3)
    assert frames[0].image[20, 80, 1:] == pytest.approx([100, 200], abs=4)
    times = [start_time, *(frame.capture_time for frame in frames), time.monotonic()]
    assert times == sorted(times)


def test_backlog_is_dropped(server):
    with contextlib.closing(open_camera(f"{server.url}/motion")) as source:
        first_index = int(source.read().image[20, 80, 0])
        while server.frame_index < first_index + 40:
            time.sleep(0.02)
        # Preemption looks like waiting for the network, so allow a few reads on a busy machine.
        indices = [source.read().image[20, 80, 0] for _ in range(8)]
    assert indices[-1] >= first_index + 36


def test_stalled_stream_times_out(server, monkeypatch):
    monkeypatch.setattr(network, "READ_TIMEOUT", 0.5)
    with contextlib.closing(open_camera(f"{server.url}/esp32")) as source:
        server.is_stalled = True
        with pytest.raises(SourceError, match="stalled"):
            for _ in range(99):
                source.read()


@pytest.mark.parametrize(
    ("password", "name", "cause"),
    [("403", "motion", "password"), ("402", "absent", "path"), ("402", "page", "MJPEG video")],
)
def test_error_names_the_cause_and_never_the_password(server, capfd, password, name, cause):
    with pytest.raises(SourceError, match=cause) as caught:
        open_camera(f"{server.url.replace('%402', f'%{password}')}/{name}")
    assert "hunter" not in "".join([str(caught.value), *capfd.readouterr()])
