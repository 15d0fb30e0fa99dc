"""The set of workers that a config describes, and the operations that span them."""

import concurrent.futures
import gc
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from msgspec.structs import replace

from edged.config import Camera, Config, Section
from edged.errors import EdgedError
from edged.protocol.signing import get_key_files, read_key
from edged.service.clock import SYSTEM_CLOCK, Clock
from edged.service.dispatcher import Dispatcher
from edged.service.memory import trim_heap
from edged.service.models import Models, validate_challenge_support
from edged.service.worker import Worker, WorkerContext

if TYPE_CHECKING:
    from edged.face.analyzer import FaceAnalyzer
    from edged.service.camera import CameraWorker

# In seconds.
STOP_TIMEOUT = 4.0
SWITCH_TIMEOUT = 2.0  # for the workers to switch to reloaded models

RUNTIME_CAMERA_KEYS = ("rotate", "flip", "zone", "challenge", "share_crop")
MODEL_KEYS = ("model", "detector", "second_opinion", "weights")

log = logging.getLogger(__name__)


class Service:
    """Owns the models, the workers and the dispatcher. Adapters depend on this object only.

    `read_config` is called here and on each reload. `on_worker_exit` is called on the thread of a
    worker whose input has ended.
    """

    def __init__(
        self,
        read_config: Callable[[], Config],
        clock: Clock = SYSTEM_CLOCK,
        on_worker_exit: Callable[[], None] = lambda: None,
    ) -> None:
        self.config = config = read_config()
        if not (config.cameras or config.scanners):
            raise EdgedError("nothing to do: give --source, or a config with a camera or a scanner")
        keys = {name: read_key(path) for name, path in get_key_files(config).items()}
        self.models = Models.load(config)
        self.dispatcher = Dispatcher(clock)
        self.cameras: dict[str, CameraWorker] = {}
        self.workers: dict[str, Worker] = {}
        self._read_config = read_config
        self._state_lock, self._reload_lock = threading.Lock(), threading.Lock()
        self._queued_reload: Future[None] | None = None
        context = WorkerContext(self.dispatcher, clock, on_worker_exit)
        for camera in config.cameras:
            from edged.service.camera import CameraWorker

            worker = CameraWorker(
                camera,
                self.models.analyzers[camera.name],
                keys.get(camera.name),
                context,
                camera_count=len(config.cameras),
                executor=ThreadPoolExecutor(2, f"{camera.name} scorers"),
            )
            self.workers[camera.name] = self.cameras[camera.name] = worker
        for scanner in config.scanners:
            from edged.service.scanner import ScannerWorker

            judge = self.models.scan_judges[scanner.name]
            self.workers[scanner.name] = ScannerWorker(
                scanner, judge, keys.get(scanner.name), context
            )

    @property
    def has_running_threads(self) -> bool:
        """Whether a worker, a source or a reload may be executing native code."""
        workers = self.workers.values()
        return self._reload_lock.locked() or any(worker.has_running_threads for worker in workers)

    def get_analyzer(self, camera_name: str | None = None) -> FaceAnalyzer | None:
        """Return the analyzer of a camera, by default the first; None if there is no such one."""
        return self.models.analyzers.get(camera_name or next(iter(self.cameras), ""))

    def start(self) -> None:
        for worker in self.workers.values():
            worker.start()

    def stop(self) -> None:
        """Stop the workers and deliver their last events, in bounded time."""
        for worker in self.workers.values():
            worker.stop()
        deadline = time.monotonic() + STOP_TIMEOUT
        for worker in self.workers.values():
            worker.join(max(0.0, deadline - time.monotonic()))
        self.dispatcher.close()

    def update_camera(self, camera: Camera) -> None:
        """Apply the `RUNTIME_CAMERA_KEYS` of `camera` to the running one. It is not persisted."""
        validate_challenge_support(camera, self.models.analyzers[camera.name])
        with self._state_lock:
            self._apply_camera(camera)

    def reload_models(self) -> Future[None]:
        """Apply the models and run-time camera settings of the config, discarding all evidence.

        If the config or a model is invalid, the future fails and the old models stay. Calls made
        during a reload share one further reload.
        """
        with self._state_lock:
            if self._queued_reload is None:
                future = self._queued_reload = Future()
                future.set_running_or_notify_cancel()
                threading.Thread(
                    target=self._run_reload, args=[future], name="reload", daemon=True
                ).start()
            return self._queued_reload

    def _run_reload(self, future: Future[None]) -> None:
        with self._reload_lock:
            with self._state_lock:
                self._queued_reload = None
            try:
                self._switch_models()
            except Exception as error:
                log.error("the reload is refused, and the old models stay: %s", error)
                future.set_exception(EdgedError(str(error)))
            else:
                log.info("reloaded; %s", self.models.summary)
                future.set_result(None)
            gc.collect()
            trim_heap()

    def _apply_camera(self, camera: Camera) -> None:
        running = {other.name: other for other in self.config.cameras}
        updated = _copy_fields(camera, running[camera.name], RUNTIME_CAMERA_KEYS)
        self.config = replace(
            self.config, cameras=tuple((running | {camera.name: updated}).values())
        )
        self.cameras[camera.name].set_camera(updated)

    def _switch_models(self) -> None:
        initial_config, config = self.config, self._read_config()
        self._require_running_workers(config)
        models = Models.load(config)
        with self._state_lock:
            if self.config is initial_config:  # Otherwise `update_camera` has newer settings.
                for camera in config.cameras:
                    if camera.name in self.cameras:
                        self._apply_camera(camera)
            self.config, self.models = _copy_model_settings(config, self.config), models
        if self.config != config:
            log.warning("some changed settings take effect only after a restart")
        futures = [worker.set_models(models) for worker in self.workers.values()]
        concurrent.futures.wait(futures, SWITCH_TIMEOUT)

    def _require_running_workers(self, config: Config) -> None:
        """Refuse an empty or truncated config, which would select the default models."""
        camera_names = {camera.name for camera in config.cameras}
        scanner_names = {scanner.name for scanner in config.scanners}
        missing_names = [
            name
            for name in self.workers
            if name not in (camera_names if name in self.cameras else scanner_names)
        ]
        if missing_names:
            names = ", ".join(missing_names)
            raise EdgedError(f"the config no longer lists {names}; restart to remove it")


def _copy_fields[S: Section](source: S, target: S, keys: tuple[str, ...]) -> S:
    """Return `target` with the values that `source` has for `keys`."""
    return replace(target, **{key: getattr(source, key) for key in keys})


def _copy_model_settings(source: Config, target: Config) -> Config:
    """Return `target` with the model settings of `source`, which lists all its inputs."""
    paths = {section.name: section.model for section in source.cameras}
    paths |= {section.name: section.model for section in source.scanners}
    return replace(
        _copy_fields(source, target, MODEL_KEYS),
        cameras=tuple(replace(camera, model=paths[camera.name]) for camera in target.cameras),
        scanners=tuple(replace(scanner, model=paths[scanner.name]) for scanner in target.scanners),
    )
