"""Scheduling full-frame detections, which cost several times as much as the rest of a frame."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

from edged.face.detector import Detector, is_duplicate
from edged.face.motion import FrameHistory
from edged.imaging.arrays import Image
from edged.imaging.geometry import Face, is_in_zone
from edged.protocol.verdict import Box

# Seconds between scans, by what is in view.
STEADY_INTERVAL = 1.0  # tracked faces, and nothing new beside them
ALERT_INTERVAL = 0.2  # tracked faces, and a new object or an unsettled track
EMPTY_INTERVAL, EMPTY_CHANGING_INTERVAL = 5.0, 0.1
ROTATED_INTERVAL = 0.5  # for the search for a sideways face in an empty, changing scene
COMPARISON_INTERVAL = 0.09  # between searches for a new object
QUEUE_TIMEOUT = 0.05  # a scan that a busy executor has not started moves to the caller's thread


class BackgroundScan(NamedTuple):
    future: Future[list[Face]]
    timestamp: float
    tracked_faces: Sequence[Face]


class Scanner:
    """Decides on which frames the detector searches for new faces.

    With an `executor`, the routine scans beside tracked faces run on it. If one finds another face,
    the next frame is scanned on the caller's thread.
    """

    def __init__(self, zone: Box | None, executor: Executor | None) -> None:
        self.zone, self._executor = zone, executor
        self.reset()

    def reset(self) -> None:
        self._job: BackgroundScan | None = None
        self.scan_time = self._rotated_scan_time = self._comparison_time = -math.inf

    def request_scan(self) -> None:
        """Scan the next frame on the caller's thread."""
        self.scan_time = -math.inf

    def update(
        self,
        detector: Detector,
        frame: Image,
        history: FrameHistory,
        now: float,
        tracked_faces: Sequence[Face],
        is_unsettled: bool,
    ) -> list[Face] | None:
        """Return the faces in the zone, or None if `frame` was not scanned.

        `is_unsettled`: a track is new, or has not been confirmed lately.
        """
        self._collect_job(frame, now)
        is_requested = self.scan_time == -math.inf
        if not is_requested and (
            self._job or not self._is_due(history, now, tracked_faces, is_unsettled)
        ):
            return None
        self.scan_time = now
        if self._executor and tracked_faces and not (is_requested or is_unsettled):
            history.set_baseline(frame)
            future = self._executor.submit(detector.detect_full_frame, frame.copy())
            self._job = BackgroundScan(future, now, tracked_faces)
            return None
        faces = detector.detect_full_frame(frame)
        is_rotated_scan_due = now - self._rotated_scan_time >= ROTATED_INTERVAL
        if not (faces or tracked_faces) and is_rotated_scan_due and history.has_changed():
            self._rotated_scan_time = now
            faces = detector.detect_rotated(frame)
        history.set_baseline(frame)
        return [face for face in faces if is_in_zone(frame, face.box, self.zone)]

    def _is_due(
        self, history: FrameHistory, now: float, tracked_faces: Sequence[Face], is_unsettled: bool
    ) -> bool:
        elapsed = now - self.scan_time
        if not tracked_faces:
            is_changing = elapsed >= EMPTY_CHANGING_INTERVAL and history.has_changed()
            return is_changing or elapsed >= EMPTY_INTERVAL
        if elapsed < ALERT_INTERVAL:
            return False
        if is_unsettled or elapsed >= STEADY_INTERVAL:
            return True
        if now - self._comparison_time < COMPARISON_INTERVAL:
            return False
        self._comparison_time = now
        return history.has_new_object([face.box for face in tracked_faces])

    def _collect_job(self, frame: Image, now: float) -> None:
        if self._job is None:
            return
        future, timestamp, tracked_faces = self._job
        if future.done():
            self._job = None
            faces = (face for face in future.result() if is_in_zone(frame, face.box, self.zone))
            if not all(is_duplicate(face, tracked_faces) for face in faces):
                self.request_scan()
        elif now - timestamp >= QUEUE_TIMEOUT and future.cancel():
            self._job = None
            self.request_scan()
