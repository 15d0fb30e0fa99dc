"""An HTTP MJPEG camera that shows the simulated scene, so that the daemon runs unpatched."""

import contextlib
import functools
import itertools
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2

from edged.demo import scene
from tests.broker import wait_until

FPS = 15
LOOP_FRAME_COUNT = 30


@functools.cache
def render_jpeg(subject, person, index, width):
    frame = scene.render_frame(subject, index / FPS, person=person, width=width)
    return cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


class SimulatedCamera(ThreadingHTTPServer):
    """Streams `subject` at `url`. With the subject None it sends no frames."""

    def __init__(self, width=640):
        super().__init__(("127.0.0.1", 0), StreamHandler)
        self.subject, self.person, self.width, self.is_closed = "empty", 0, width, False
        self.frame_count = 0
        self.url = f"http://127.0.0.1:{self.server_port}/stream"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def show(self, subject, person=0):
        self.subject, self.person = subject, person

    def wait_for_frames(self, count):
        expected_count = self.frame_count + count
        wait_until(lambda: self.frame_count >= expected_count, f"{count} frames")

    def server_close(self):
        self.is_closed = True
        self.shutdown()
        super().server_close()


class StreamHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera, due_time = self.server, time.monotonic()
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        indices = [*range(LOOP_FRAME_COUNT), *range(LOOP_FRAME_COUNT, 0, -1)]
        with contextlib.suppress(ConnectionError):
            for index in itertools.takewhile(
                lambda _: not camera.is_closed, itertools.cycle(indices)
            ):
                due_time = max(due_time + 1 / FPS, time.monotonic())
                time.sleep(max(0, due_time - time.monotonic()))
                if subject := camera.subject:
                    jpeg = render_jpeg(subject, camera.person, index, camera.width)
                    header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    self.wfile.write(header % len(jpeg) + jpeg + b"\r\n")
                    camera.frame_count += 1

    def log_message(self, *_):
        pass
