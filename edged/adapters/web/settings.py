"""Applies the console's changes to the running service, and makes them survive a restart."""

import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edged.config import Config
from edged.errors import EdgedError
from edged.overrides import Key, get_overrides, replace_settings, restore_on_error, save_overrides
from edged.service.camera import CameraWorker
from edged.service.registry import Service


class SettingsStore:
    """Thread-safe. A method that raises EdgedError leaves the service as it was."""

    def __init__(self, service: Service, read_config: Callable[[], Config]) -> None:
        self._service, self._read_config = service, read_config
        self._models_directory = service.config.get_state_directory().absolute() / "models"
        self._lock = threading.Lock()

    def update_camera(self, worker: CameraWorker, values: dict[Key, Any]) -> None:
        with self._lock:
            camera = replace_settings(worker.camera, values)
            save_overrides(self._read_config(), worker.name, values)
            self._service.update_camera(camera)

    def get_candidate_path(self, camera_name: str) -> Path:
        """Return the path of the validated model that awaits activation."""
        return self._models_directory / camera_name / "candidate.onnx"

    def can_roll_back(self, camera_name: str) -> bool:
        return "model" in get_overrides(self._read_config(), camera_name)

    def activate_candidate(self, camera_name: str) -> None:
        with self._lock:
            candidate = self.get_candidate_path(camera_name)
            if not candidate.exists():
                raise EdgedError(
                    f"camera {camera_name} has no validated model to activate; train one"
                )
            model = candidate.rename(candidate.with_name(f"model-{secrets.token_hex(4)}.onnx"))
            try:
                previous = self._switch_model(camera_name, str(model))
            except EdgedError:
                model.rename(candidate)
                raise
            for path in model.parent.glob("model-*.onnx"):
                if str(path) not in (str(model), previous):
                    path.unlink()

    def roll_back(self, camera_name: str) -> None:
        """Swap the camera's model with the one before it."""
        with self._lock:
            if not (override := get_overrides(self._read_config(), camera_name).get("model")):
                raise EdgedError(f"camera {camera_name} has no previous model")
            self._switch_model(camera_name, override.previous)

    def _switch_model(self, camera_name: str, path: str | None) -> Any:
        """Return the path that was in use; None stands for the config's default model."""
        config = self._read_config()
        with restore_on_error(config):
            save_overrides(config, camera_name, {"model": path})
            self._service.reload_models().result()
        return get_overrides(config, camera_name)["model"].previous
