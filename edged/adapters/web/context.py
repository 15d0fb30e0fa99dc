"""The objects that the handlers share."""

import time
from collections.abc import Callable, Iterable

from starlette.exceptions import HTTPException

from edged.adapters.web.links import Tokens
from edged.adapters.web.metrics import Metrics
from edged.adapters.web.preview import PreviewEncoder
from edged.adapters.web.protocols import Finding, HistoryQueries, SnapshotPaths
from edged.adapters.web.recording import RecordingJob
from edged.adapters.web.settings import SettingsStore
from edged.adapters.web.training import TrainingJob
from edged.adapters.web.uploads import UploadChecker
from edged.config import Config
from edged.datasets.recording import Recording
from edged.face.analyzer import FaceAnalyzer
from edged.service import events
from edged.service.camera import CameraWorker
from edged.service.registry import Service


class Context:
    """Also a dispatcher output, which feeds the metrics and keeps each camera's last answer."""

    def __init__(
        self,
        service: Service,
        history: HistoryQueries | None,
        snapshots: SnapshotPaths | None,
        run_doctor: Callable[[], Iterable[tuple[str, Finding]]],
        read_config: Callable[[], Config],
        tokens: Tokens,
    ) -> None:
        self.service, self.history, self.snapshots = service, history, snapshots
        self.run_doctor, self.tokens = run_doctor, tokens
        self.recordings_directory = service.config.get_state_directory().absolute() / "recordings"
        self.settings = SettingsStore(service, read_config)
        self.metrics = Metrics(service)
        self.previews = PreviewEncoder()
        self.uploads = UploadChecker()
        self.recordings: dict[str, dict[str, Recording]] = {}  # By camera, then by id.
        # The latest job or answer of each camera, by its name.
        self.recording_jobs: dict[str, RecordingJob] = {}
        self.training_jobs: dict[str, TrainingJob] = {}
        self.last_answers: dict[str, tuple[float, str]] = {}  # Monotonic time and reason.

    def get_camera(self, name: str) -> CameraWorker:
        if name not in self.service.cameras:
            names = ", ".join(self.service.cameras) or "none"
            raise HTTPException(404, f"no camera is named {name[:64]!r}; the cameras are: {names}")
        return self.service.cameras[name]

    def get_analyzer(self, camera_name: str) -> FaceAnalyzer:
        """Return a camera's analyzer; an empty `camera_name` selects the first camera."""
        camera = self.get_camera(camera_name or next(iter(self.service.cameras), ""))
        analyzer = self.service.get_analyzer(camera.name)
        assert analyzer is not None
        return analyzer

    def handle_event(self, event: events.Event) -> None:
        self.metrics.count_event(event)
        if isinstance(event, events.VerdictEvent) and event.route:
            self.last_answers[event.name] = time.monotonic(), event.report.reason

    def close(self) -> None:
        for recording in self.recording_jobs.values():
            recording.stop()
        for training in self.training_jobs.values():
            training.cancel()
        self.uploads.close()
