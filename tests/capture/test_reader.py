import queue
import time

import numpy as np
import PIL.Image
import pytest

from edged.capture import cameras
from edged.capture.reader import FrameReader, orient_frame
from edged.capture.source import Frame
from edged.config import Camera
from edged.errors import SourceError
from tests.broker import wait_until


def create_grey(level, height=48, width=64):
    return np.full((height, width, 3), level, np.uint8)


@pytest.fixture
def scripted_reader(monkeypatch):
    """A started reader, and the queue of images and exceptions that its fake source returns."""
    script = queue.Queue()

    class FakeSource:
        def read(self):
            if isinstance(item := script.get(), Exception):
                raise item
            return Frame(item, time.monotonic())

        def close(self):
            reader.close_count += 1

    monkeypatch.setattr(cameras, "open_camera", lambda _: FakeSource())
    monkeypatch.setattr("edged.capture.reader.MIN_RETRY_DELAY", 0.01)
    reader = FrameReader(Camera("0"), lambda: None)
    reader.close_count = 0
    reader.start()
    yield reader, script
    reader._stop_event.set()
    script.put(create_grey(0))
    reader.close()


def test_only_the_newest_frame_is_kept_at_qhd(scripted_reader):
    reader, script = scripted_reader
    for level in (1, 2, 3):
        script.put(create_grey(level, 1080, 1440))
    wait_until(lambda: reader.heartbeat_count == 3)
    np.testing.assert_array_equal(reader.take_frame().image, create_grey(3, 540, 720))
    assert (reader.take_frame(), reader.dropped_count) == (None, 2)


def test_skipped_frames_are_not_counted_as_dropped(scripted_reader):
    reader, script = scripted_reader
    reader.skip_until = float("inf")
    script.put(create_grey(1))
    wait_until(lambda: reader.skipped_count)
    assert (reader.take_frame(), reader.dropped_count) == (None, 0)


def test_failure_clears_the_frame_and_reopens_the_source(scripted_reader, caplog):
    reader, script = scripted_reader
    for item in (create_grey(1), *[SourceError("unplugged")] * 3, OSError("rtsp://a:hunter2@b")):
        script.put(item)
    wait_until(lambda: reader.loss_count == 4)
    assert (reader.take_frame(), reader.close_count) == (None, 4)
    script.put(create_grey(2))
    assert wait_until(reader.take_frame).image[0, 0, 0] == 2
    assert caplog.text.count("unplugged") == 1
    assert "hunter2" not in caplog.text


def test_orientation_changes_at_run_time(scripted_reader):
    reader, script = scripted_reader
    script.put(create_grey(1))
    wait_until(lambda: reader.heartbeat_count == 1)
    reader.set_camera(Camera("0", rotate=90))
    assert reader.take_frame() is None
    script.put(create_grey(2))
    np.testing.assert_array_equal(wait_until(reader.take_frame).image, create_grey(2, 64, 48))


def test_rotation_precedes_the_flip():
    image = np.array([[1, 2, 3], [4, 5, 6]], np.uint8)
    assert orient_frame(image, Camera("0", rotate=90)).tolist() == [[4, 1], [5, 2], [6, 3]]
    assert orient_frame(image, Camera("0", rotate=90, flip=True)).tolist() == [
        [1, 4],
        [2, 5],
        [3, 6],
    ]


def play_directory(directory, loop, count):
    for index, timestamp in enumerate(["1700000000.0", "1700000000.1", "1700000000.4"]):
        PIL.Image.fromarray(create_grey(index)).save(directory / f"{timestamp}.png")
    frames = []
    reader = FrameReader(
        Camera(str(directory), loop=loop), lambda: frames.append(reader.take_frame())
    )
    reader.start()
    wait_until(lambda: len(frames) >= count)
    reader.close()
    return frames[:count]


def test_directory_plays_by_its_timestamps_and_ends(tmp_path):
    *frames, end = play_directory(tmp_path, False, 4)
    assert ([frame.image[0, 0, 0] for frame in frames], end) == ([0, 1, 2], None)
    assert frames[2].capture_time - frames[0].capture_time > 0.3


def test_loop_restarts_the_recording(tmp_path):
    assert [frame.image[0, 0, 0] for frame in play_directory(tmp_path, True, 5)] == [0, 1, 2, 0, 1]


def test_unreadable_recording_fails_in_the_constructor(tmp_path):
    with pytest.raises(SourceError, match="no images"):
        FrameReader(Camera(str(tmp_path)), lambda: None)
