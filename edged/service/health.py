"""The health of one camera, derived from its frames and their verdicts."""

import math

import numpy as np

from edged.imaging.arrays import Image
from edged.protocol.messages import Health
from edged.protocol.verdict import Reason, Verdict

# In seconds.
FAULT_TIMEOUT = 5.0  # of `frozen` or `error` verdicts, until the camera is unhealthy
RECOVERY_SECONDS = 6.0  # longer than the pipeline needs to detect a frozen empty scene


class HealthMonitor:
    """`health` is None until the first frame or loss. A recording is never `frozen`."""

    def __init__(self, is_camera: bool) -> None:
        self.health: Health | None = None
        self.needs_rotation = False
        """True from a `rotate` verdict until the next `live` or `spoof`."""
        self._is_camera = is_camera
        self._fault_start_time = self._recovery_start_time = math.inf
        self._frozen_image: Image | None = None

    def record_loss(self) -> None:
        self.health = "no_camera"
        self._fault_start_time = self._recovery_start_time = math.inf

    def record_frame(self, image: Image, verdict: Verdict, capture_time: float) -> bool:
        """Update `health`, and return whether the source should be reopened."""
        if verdict.reason == Reason.ROTATE or verdict.verdict != "unknown":
            self.needs_rotation = verdict.reason == Reason.ROTATE
        fault = self._get_fault(image, verdict)
        if fault is None:
            self._fault_start_time = math.inf
            self._record_usable_frame(verdict, capture_time)
            return False
        self._recovery_start_time = math.inf
        self._fault_start_time = min(self._fault_start_time, capture_time)
        if self._frozen_image is not None:
            self.health = fault
        if capture_time - self._fault_start_time < FAULT_TIMEOUT:
            return False
        self.health, self._fault_start_time = fault, math.inf
        if fault == "frozen":
            self._frozen_image = image
        return fault == "frozen"

    def _get_fault(self, image: Image, verdict: Verdict) -> Health | None:
        if verdict.reason == Reason.FROZEN and self._is_camera:
            return "frozen"
        if self._frozen_image is not None and np.array_equal(image, self._frozen_image):
            return "frozen"
        return "error" if verdict.reason == Reason.ERROR else None

    def _record_usable_frame(self, verdict: Verdict, capture_time: float) -> None:
        """After a reopen the pipeline must detect a freeze again, so `ok` needs evidence."""
        self._recovery_start_time = min(self._recovery_start_time, capture_time)
        has_recovered = capture_time - self._recovery_start_time >= RECOVERY_SECONDS
        if has_recovered or verdict.verdict != "unknown":
            self._frozen_image = None
        self.health = "ok" if self._frozen_image is None else "frozen"
