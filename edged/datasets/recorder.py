"""Recording the frames that a model is calibrated on."""

import contextlib
import itertools
import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Generator
from concurrent.futures import Future
from pathlib import Path

import cv2
import msgspec

from edged.capture import cameras
from edged.capture.reader import JOIN_TIMEOUT, orient_frame
from edged.config import Camera
from edged.datasets.labels import Label
from edged.datasets.library import SETTINGS_FILE, create_recording_directory
from edged.datasets.recording import CameraSettings
from edged.face.detector import Detector, find_faces
from edged.face.gate import CALIBRATED_LIMITS, find_quality_problem
from edged.face.quality import measure_quality
from edged.imaging.arrays import Image
from edged.imaging.files import read_frames
from edged.imaging.geometry import fit_window, is_in_zone
from edged.protocol.verdict import Box, Reason
from edged.source_spec import is_camera
from edged.system.atomic import PRIVATE_MODE, write_atomically

FRAME_INTERVAL = 0.1  # seconds; closer frames are nearly identical
JPEG_QUALITY = 95
RECORDING_SECONDS = 30
RECOMMENDED_FRAME_COUNT = 50

INSTRUCTIONS = {
    "live": (
        "Stand where people do, and look at the camera.",
        "Come closer, then step back.",
        "Turn and tilt your head a little, and talk.",
        "Move to one side, then to the other.",
        "Change the light if you can, and your glasses or hat.",
    ),
    "spoof": (
        "Show the picture to the camera. Keep your own face out of view.",
        "Bring it closer, until its edges are out of view, then back.",
        "Tilt it, and move it from side to side.",
        "Show other pictures, also of the people in the live recordings.",
        "Change the light, or the screen's brightness.",
    ),
}
"""By kind; each instruction gets an equal share of the recording's time."""


def read_camera_frames(camera: Camera) -> Generator[tuple[float, Image]]:
    """Yield (seconds since the first frame, upright frame). A file is read without pacing."""
    if not is_camera(camera.spec):
        yield from ((t, orient_frame(frame, camera)) for t, frame in read_frames(Path(camera.spec)))
        return
    with contextlib.closing(cameras.open_camera(camera.spec)) as source:
        start_time = None
        for frame in iter(source.read, None):
            start_time = frame.capture_time if start_time is None else start_time
            yield frame.capture_time - start_time, orient_frame(frame.image, camera)


def drop_late_frames[T](frames: Generator[T]) -> Generator[T]:
    """Read `frames` on a thread, and drop those that arrive while the consumer is busy.

    A network stream fails if it is not read at its own pace. Its errors are raised here.
    """
    pending: queue.Queue[T] = queue.Queue(1)
    stop_event, result = threading.Event(), Future[None]()

    def read_all() -> None:
        try:
            with contextlib.closing(frames):
                for frame in itertools.takewhile(lambda _: not stop_event.is_set(), frames):
                    with contextlib.suppress(queue.Full):
                        pending.put_nowait(frame)
            result.set_result(None)
        except Exception as error:
            result.set_exception(error)
        pending.shutdown()

    thread = threading.Thread(target=read_all, name="record", daemon=True)
    thread.start()
    try:
        with contextlib.suppress(queue.ShutDown):
            while True:
                yield pending.get()
        result.result()
    finally:
        stop_event.set()
        thread.join(JOIN_TIMEOUT)  # The guided flow opens the same camera again.


class Recorder:
    """Stores the usable frames of one recording below `root`, readable only by their owner.

    Attributes:
        directory: The recording's directory; None until a frame has been stored.
        frame_count: The number of stored frames.
        problem: Why the last examined frame was unusable, or None.
        problem_counts: The number of unusable frames by reason.
    """

    def __init__(self, root: Path, camera: Camera, label: Label, detector: Detector) -> None:
        self.directory: Path | None = None
        self.frame_count = 0
        self.problem: Reason | None = None
        self.problem_counts: Counter[Reason] = Counter()
        self._root, self._camera, self._label, self._detector = root, camera, label, detector
        self._zone = Box(*camera.zone) if camera.zone else None
        self._start_time, self._interval_index = time.time(), -1

    def add_frame(self, frame: Image, seconds: float) -> None:
        """Examine an upright BGR frame taken `seconds` after the start, once per FRAME_INTERVAL."""
        interval_index = math.floor(seconds / FRAME_INTERVAL + 1e-3)
        if interval_index == self._interval_index:
            return
        self._interval_index = interval_index
        all_faces = find_faces(self._detector, frame)
        faces = [face for face in all_faces if is_in_zone(frame, face.box, self._zone)]
        if len(faces) == 1:
            quality = measure_quality(frame, faces[0]).quality
            self.problem = find_quality_problem(quality, CALIBRATED_LIMITS, colour=False)
        else:
            self.problem = Reason.OTHER_FACE if faces else Reason.NO_FACE
        if self.problem:
            self.problem_counts[self.problem] += 1
            return
        frame = frame.copy()
        # Passers-by are not stored, and training would skip a frame with a second face.
        for box in (face.box for face in all_faces if face is not faces[0]):
            left, top, width, height = fit_window(frame, box, box.width, box.height)
            patch = frame[top : top + height, left : left + width]
            patch[:] = patch.mean((0, 1))
        self._store_frame(frame, seconds)

    def _store_frame(self, frame: Image, seconds: float) -> None:
        self.directory = self.directory or self._create_directory()
        _, data = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        path = self.directory / f"{self._start_time + seconds:.3f}.jpg"
        write_atomically(path, data.tobytes(), mode=PRIVATE_MODE, sync=False)
        self.frame_count += 1

    def _create_directory(self) -> Path:
        stem = time.strftime("%Y%m%d-%H%M%S", time.localtime(self._start_time))
        directory = create_recording_directory(self._root / self._camera.name, self._label, stem)
        settings = msgspec.json.encode(CameraSettings(self._camera.rotate, self._camera.flip))
        write_atomically(directory / SETTINGS_FILE, settings, mode=PRIVATE_MODE)
        return directory
