"""A guided recording for calibration, fed by a running camera."""

import contextlib
import logging
import queue
import threading
import time

from msgspec import Struct

from edged.capture.source import Frame
from edged.datasets.recorder import INSTRUCTIONS, Recorder
from edged.errors import EdgedError
from edged.protocol.verdict import Reason, Verdict
from edged.service.camera import CameraWorker

FRAME_TIMEOUT = 0.2
CAMERA_TIMEOUT = 1.5

log = logging.getLogger(__name__)


class RecordingProgress(Struct):
    """`frames` counts the usable frames; `advice` says why the last frame was not one."""

    running: bool
    elapsed: float
    seconds: float
    frames: int
    instruction: str
    advice: str
    error: str | None


class RecordingJob:
    """Records on its own thread for `seconds`. Meanwhile the camera never says `live`."""

    def __init__(self, worker: CameraWorker, recorder: Recorder, kind: str, seconds: float) -> None:
        self.is_running = True
        self._worker, self._recorder, self._seconds = worker, recorder, seconds
        self._instructions = INSTRUCTIONS[kind]
        self._frames: queue.Queue[Frame] = queue.Queue(maxsize=1)
        self._start_time = self._frame_time = time.monotonic()
        self._error: str | None = None
        self._stop_requested = False
        worker.start_recording(self._enqueue_frame)
        self._thread = threading.Thread(target=self._run, name="recording", daemon=True)
        self._thread.start()

    def get_progress(self) -> RecordingProgress:
        now = time.monotonic() if self.is_running else self._frame_time
        elapsed = min(now - self._start_time, self._seconds)
        count = len(self._instructions)
        is_stalled = now - self._frame_time > CAMERA_TIMEOUT
        problem = Reason.NO_CAMERA if is_stalled else self._recorder.problem
        return RecordingProgress(
            running=self.is_running,
            elapsed=round(elapsed, 1),
            seconds=self._seconds,
            frames=self._recorder.frame_count,
            instruction=self._instructions[min(int(elapsed / self._seconds * count), count - 1)],
            advice=problem.advice if problem else "",
            error=self._error,
        )

    def stop(self) -> None:
        """End the recording early, and keep its frames."""
        self._stop_requested = True
        self._thread.join(2)

    def _enqueue_frame(self, frame: Frame, _: Verdict) -> None:
        with contextlib.suppress(queue.Full):
            self._frames.put_nowait(frame)

    def _run(self) -> None:
        try:
            while not self._stop_requested and time.monotonic() < self._start_time + self._seconds:
                with contextlib.suppress(queue.Empty):
                    frame = self._frames.get(timeout=FRAME_TIMEOUT)
                    self._frame_time = time.monotonic()
                    seconds = max(0.0, frame.capture_time - self._start_time)
                    self._recorder.add_frame(frame.image, seconds)
        except Exception as error:  # An exception that ends a thread would stop the daemon.
            self._error = str(error)
            is_expected = isinstance(error, EdgedError | OSError)
            log.error(
                "%s: recording failed: %s", self._worker.name, error, exc_info=not is_expected
            )
        finally:
            self._worker.stop_recording()
            self.is_running = False
