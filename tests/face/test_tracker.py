from concurrent.futures import Future

import cv2
import numpy as np
import pytest

from edged.face.cascade import Cascade
from edged.face.detector import open_detector
from edged.face.motion import FrameHistory, estimate_shift
from edged.face.tracker import Tracker
from tests.images import get_live_still


class CountingCascade(Cascade):
    region_call_count = 0

    def detect_in_region(self, *args):
        self.region_call_count += 1
        return super().detect_in_region(*args)


@pytest.mark.parametrize(("right", "down"), [(4, 0), (-3, 2), (0, -3)])
def test_a_moving_face_is_followed_without_the_detector_between_redetections(right, down):
    detector, tracker, history = (
        CountingCascade(),
        Tracker(),
        FrameHistory(*get_live_still().shape[:2]),
    )
    tracks = []
    for step in range(5):
        frame = np.roll(get_live_still(), (step * down, step * right), (0, 1))
        history.add_frame(frame)
        tracks += tracker.update(detector, frame, history, step / 30)
    first, last = tracks[0].face.box, tracks[-1].face.box
    assert [track.id for track in tracks] == [1] * 5 and detector.region_call_count == 1
    assert (last.x - first.x, last.y - first.y) == pytest.approx((4 * right, 4 * down), abs=4)


def test_a_flat_image_has_no_shift():
    assert estimate_shift(np.zeros((8, 8, 3), np.float32), np.ones((8, 8, 3), np.float32)) == (0, 0)


class ManualExecutor:
    """Runs each job at once, or never."""

    def __init__(self, is_stalled):
        self.is_stalled, self.job_count = is_stalled, 0

    def submit(self, function, *args):
        self.job_count += 1
        future = Future()
        if not self.is_stalled:
            future.set_result(function(*args))
        return future


def run_tracker(detector, frames, executor=None):
    """Return the track ids in each frame, at 30 fps."""
    tracker, history = Tracker(None, executor), FrameHistory(*frames[0].shape[:2])
    ids = []
    for index, frame in enumerate(frames):
        history.add_frame(frame)
        ids.append([track.id for track in tracker.update(detector, frame, history, index / 30)])
    return ids


def test_a_steady_scene_is_scanned_once_a_second(weights, monkeypatch):
    detector, calls = open_detector("yunet", weights), []
    detect = detector.detect_full_frame
    monkeypatch.setattr(detector, "detect_full_frame", lambda f: calls.append(1) or detect(f))
    assert run_tracker(detector, [get_live_still()] * 120)[-1] == [1]
    assert len(calls) == 3 + 3  # while the track is new, and then


@pytest.mark.parametrize("mode", ["synchronous", "executor", "stalled executor"])
@pytest.mark.parametrize("arrival_index", [20, 26, 44])
def test_a_second_face_is_found_within_300_ms(weights, mode, arrival_index):
    alone = cv2.copyMakeBorder(get_live_still(), 0, 0, 0, 160, cv2.BORDER_REPLICATE)
    together = alone.copy()
    together[:135, -160:] = cv2.resize(get_live_still(), (240, 135))[:, 40:200]
    executor = None if mode == "synchronous" else ManualExecutor(mode == "stalled executor")
    frames = [alone] * arrival_index + [together] * 9
    ids = run_tracker(open_detector("yunet", weights), frames, executor)
    assert (ids[arrival_index - 1], ids[-1]) == ([1], [1, 2])
    assert executor is None or executor.job_count
