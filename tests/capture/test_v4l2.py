"""Against a fake of OpenCV's V4L2 backend, with the behaviour of a real driver."""

import time

import cv2
import numpy as np
import pytest

from edged.capture.cameras import open_camera
from edged.errors import SourceError


class FakeVideoCapture:
    """Hands out its oldest buffer first, and accepts any size while it stays at 640x480."""

    def __init__(self, device, backend):
        assert backend == cv2.CAP_V4L2
        self.settings, self.queued_ages = {}, []
        self.plugged, self.damaged, self.epoch = True, 0, 0
        self.latency, self.grab_count = 0.01, 0

    def isOpened(self):
        return True

    def set(self, key, value):
        self.settings[key] = value
        return True

    def grab(self):
        self.age = self.queued_ages.pop(0) if self.queued_ages else self.latency
        self.grab_count += 1
        return self.plugged

    def get(self, key):
        assert key == cv2.CAP_PROP_POS_MSEC
        return (self.epoch + time.monotonic() - self.age) * 1000

    def retrieve(self):
        self.damaged -= 1
        return self.damaged < 0, np.full((480, 640, 3), int(self.age), np.uint8)


@pytest.fixture
def webcam(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", FakeVideoCapture)
    source = open_camera("/dev/null")
    return source, source._video


def test_mjpg_is_requested_before_the_size(webcam):
    first = next(iter(webcam[1].settings.items()))
    assert first == (cv2.CAP_PROP_FOURCC, int.from_bytes(b"MJPG", "little"))


def test_stale_buffers_and_damaged_frames_are_skipped(webcam):
    source, driver = webcam
    driver.queued_ages, driver.damaged = [3, 3, 3, 3], 1
    frame = source.read()
    assert not frame.image.any()
    assert frame.capture_time <= time.monotonic() - 0.01


def test_camera_with_high_latency_delivers_every_frame_with_its_age(webcam):
    source, driver = webcam
    driver.latency = 0.5
    source.read()
    driver.grab_count = 0
    for _ in range(10):
        assert source.read().capture_time <= time.monotonic() - 0.5
    assert driver.grab_count == 10
    driver.queued_ages = [3, 3]
    assert not source.read().image.any()


def test_timestamps_on_another_clock_are_ignored(webcam):
    source, driver = webcam
    driver.epoch, before = 1.8e9, time.monotonic()
    assert before <= source.read().capture_time <= time.monotonic()


@pytest.mark.parametrize(
    ("fault", "cause"), [({"plugged": False}, "unplugged"), ({"damaged": 99}, "damaged")]
)
def test_fault_names_its_cause(webcam, fault, cause):
    source, driver = webcam
    vars(driver).update(fault)
    with pytest.raises(SourceError, match=cause):
        source.read()


@pytest.mark.parametrize(
    ("spec", "cause"), [("999", "/dev/video999: no such camera"), ("/dev/null", "not a camera")]
)
def test_real_backend_reports_a_missing_camera(spec, cause):
    with pytest.raises(SourceError, match=cause):
        open_camera(spec)
