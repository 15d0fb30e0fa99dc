"""A simulated network camera: MJPEG over HTTP on loopback, rendered in real time."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2

from edged.imaging.arrays import Image

FPS = 15
JPEG_OPTIONS = (
    cv2.IMWRITE_JPEG_QUALITY,
    100,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)
"""Nearly lossless: the portrait is a JPEG already, and a second compression lowers its score."""
PART_HEADER = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"


@contextlib.contextmanager
def serve_camera(render_frame: Callable[[], Image]) -> Iterator[str]:
    """Stream the BGR frames of `render_frame` at up to `FPS`, and yield the stream's URL."""
    stop_event = threading.Event()

    class StreamHandler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True
        timeout = 5.0  # in seconds; bounds the wait for a stalled client on exit

        def do_GET(self) -> None:
            with contextlib.suppress(ConnectionError, TimeoutError):
                self.send_response_only(HTTPStatus.OK)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                while not stop_event.wait(-time.monotonic() % (1 / FPS)):
                    jpeg = cv2.imencode(".jpg", render_frame(), JPEG_OPTIONS)[1].tobytes()
                    self.wfile.write(PART_HEADER % len(jpeg) + jpeg + b"\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), StreamHandler) as server:
        server.daemon_threads = False  # The interpreter must not exit inside an OpenCV call.
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            stop_event.set()
            server.shutdown()
