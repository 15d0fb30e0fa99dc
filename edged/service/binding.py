"""Whether a model's calibration applies to one camera, and whether its faces have drifted."""

import logging

from edged.config import Camera
from edged.face.drift import DriftMonitor
from edged.imaging.arrays import Image
from edged.inference.model import Model
from edged.protocol.verdict import Verdict

log = logging.getLogger(__name__)


class CalibrationBinding:
    """Valid for one model and one set of camera settings. `camera_count` is the daemon's."""

    def __init__(self, model: Model, camera: Camera, camera_count: int) -> None:
        self._model, self._camera, self._camera_count = model, camera, camera_count
        self._drift_monitor = DriftMonitor(model, camera.name)
        self._frame_size: tuple[int, int] | None = None
        self._mismatch: str | None = None
        self._has_drifted = False
        self._check_binding()

    @property
    def is_calibrated(self) -> bool:
        return self._model.calibrated and self._mismatch is None

    @property
    def warnings(self) -> tuple[str, ...]:
        if self._model.calibrated and self._mismatch:
            return ("binding_mismatch",)
        return ("drift",) if self._has_drifted else ()

    def check_frame_size(self, image: Image) -> None:
        """Check the binding again if `image` (upright, at qHD) has a new size."""
        if (frame_size := (image.shape[1], image.shape[0])) != self._frame_size:
            self._frame_size = frame_size
            self._check_binding()

    def detect_drift(self, image: Image, verdict: Verdict, capture_time: float) -> bool:
        """Record a frame, and return True if a drift starts with it."""
        if not self.is_calibrated:
            return False
        message = self._drift_monitor.update(image, verdict, capture_time)
        is_new = bool(message) and not self._has_drifted
        self._has_drifted = bool(message)
        if is_new:
            log.warning("%s: %s", self._camera.name, message)
        return is_new

    def _check_binding(self) -> None:
        camera = self._camera
        mismatch = self._model.get_binding_mismatch(
            camera.name, self._frame_size, camera.rotate, camera.flip, self._camera_count
        )
        if self._model.calibrated and mismatch and mismatch != self._mismatch:
            log.warning("%s is not calibrated: %s", camera.name, mismatch)
        self._mismatch = mismatch
