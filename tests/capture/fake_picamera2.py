"""The behaviour of picamera2 0.3.36 that edged depends on. The real one needs the hardware.

Tests copy this file to a directory as picamera2.py and libcamera.py. It runs on the system Python,
without numpy. `board.json` in that directory describes the hardware; the camera's configuration is
written to `config.json`; the file `busy` exists while the camera is held; `stall` stops its frames.
"""

import concurrent.futures
import contextlib
import json
import threading
import time
from pathlib import Path
from types import SimpleNamespace

DIRECTORY = Path(__file__).parent
ORANGE = {"R": 250, "G": 120, "B": 10, "X": 255}
MEMORY_ORDER = {"RGB888": "BGR", "BGR888": "RGB", "XRGB8888": "BGRX", "XBGR8888": "RGBX"}
BOARD = {
    "camera_ids": ["/base/soc/i2c0mux/i2c@1/imx219@10"],
    "controls": ["NoiseReductionMode", "FrameDurationLimits"],
    "forced_format": None,
    "close_hangs": False,
} | json.loads((DIRECTORY / "board.json").read_text())

controls = SimpleNamespace(
    draft=SimpleNamespace(NoiseReductionModeEnum=SimpleNamespace(Fast=1, Minimal=3)),
    AfModeEnum=SimpleNamespace(Continuous=2),
)


class Picamera2:
    sensor_resolution = (3280, 2464)
    camera_controls = BOARD["controls"]

    @staticmethod
    def global_camera_info():
        print("INFO Camera camera_manager.cpp: libcamera", flush=True)
        return [{"Id": camera_id} for camera_id in BOARD["camera_ids"]]

    def __init__(self, camera_num=0):
        BOARD["camera_ids"][camera_num]
        if (DIRECTORY / "busy").exists():
            cause = RuntimeError("Failed to acquire camera: Device or resource busy")
            raise RuntimeError("Camera __init__ sequence did not complete.") from cause
        (DIRECTORY / "busy").touch()
        self.is_started, self.held_buffer_count = False, 0
        self.no_jobs = threading.Event()
        self.no_jobs.set()

    def create_video_configuration(self, main, buffer_count=6, queue=True, **options):
        main = {"format": "XBGR8888", "size": (1280, 720)} | main
        return {"main": main, "buffer_count": buffer_count, "queue": queue} | options

    def configure(self, config):
        for name in set(config["controls"]) - set(self.camera_controls):
            raise RuntimeError(f"Control {name} is not advertised by libcamera")
        config["main"]["format"] = BOARD["forced_format"] or config["main"]["format"]
        self.config = config
        (DIRECTORY / "config.json").write_text(json.dumps(config))

    def camera_configuration(self):
        return self.config

    def start(self):
        self.is_started = True

    @contextlib.contextmanager
    def captured_request(self, wait=None):
        has_buffer = self.held_buffer_count < self.config["buffer_count"]
        if (DIRECTORY / "stall").exists() or not (self.is_started and has_buffer):
            self.no_jobs.clear()  # The job stays queued after its timeout.
            threading.Event().wait(wait and wait / 100)
            raise concurrent.futures.TimeoutError
        exposure_time = time.monotonic_ns()
        time.sleep(0.02)
        width, height = self.config["main"]["size"]
        pixel = bytes(ORANGE[channel] for channel in MEMORY_ORDER[self.config["main"]["format"]])
        image = memoryview(pixel * (width * height)).cast("B", (height, width, len(pixel)))
        self.held_buffer_count += 1
        yield SimpleNamespace(
            make_array=lambda name: image, get_metadata=lambda: {"SensorTimestamp": exposure_time}
        )
        self.held_buffer_count -= 1

    def cancel_all_and_flush(self):
        self.no_jobs.set()

    def close(self):
        self.no_jobs.wait()
        if BOARD["close_hangs"]:
            threading.Event().wait()
        (DIRECTORY / "busy").unlink()
