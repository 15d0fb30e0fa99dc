"""Camera settings that were changed in the console.

They are stored in the state directory, because the service cannot write its config file. An
override holds only while the config has the same source and the value that it replaced, so a later
edit of the file wins.
"""

import contextlib
import hashlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from edged.config import Camera, Config, read_text
from edged.errors import EdgedError
from edged.system.state import write_private_file

FILE_NAME = "overrides.json"

type Key = Literal["rotate", "flip", "zone", "model"]

log = logging.getLogger(__name__)


class Override(Struct, frozen=True):
    """JSON values: the one in use, the config file's, and the one in use before the change."""

    value: Any
    configured: Any
    previous: Any = None


def apply_overrides(config: Config) -> Config:
    """Return `config`, as read from the file, with the console's changes."""
    cameras = []
    for camera in config.cameras:
        values = {key: item.value for key, item in get_overrides(config, camera.name).items()}
        try:
            cameras.append(replace_settings(camera, values))
        except EdgedError as error:
            raise EdgedError(f"{_get_path(config)}: {error}") from None
        if values:
            log.info("%s: the console's %s overrides the config", camera.name, ", ".join(values))
    return msgspec.structs.replace(config, cameras=tuple(cameras))


def get_overrides(config: Config, name: str) -> dict[Key, Override]:
    """Return the overrides that hold for a camera of `config`, as read from the file."""
    camera = _get_camera(config, name)
    stored = _read_file(_get_path(config)).get(_get_camera_id(camera), {})
    return {
        key: item
        for key, item in stored.items()
        if item.configured == _get_configured_value(config, camera, key)
    }


def save_overrides(config: Config, name: str, values: dict[Key, Any]) -> None:
    """Store `values` for a camera of `config`, as read from the file. Not thread-safe."""
    camera, overrides = _get_camera(config, name), get_overrides(config, name)
    for key, value in values.items():
        previous = overrides[key].value if key in overrides else _to_json(getattr(camera, key))
        overrides[key] = Override(
            _to_json(value), _get_configured_value(config, camera, key), previous
        )
    path = _get_path(config)
    _write_file(path, _read_file(path) | {_get_camera_id(camera): overrides})


@contextlib.contextmanager
def restore_on_error(config: Config) -> Iterator[None]:
    """Undo the block's `save_overrides` if the block raises."""
    path = _get_path(config)
    content = _read_file(path)
    try:
        yield
    except Exception:
        _write_file(path, content)
        raise


def replace_settings(camera: Camera, values: dict[Key, Any]) -> Camera:
    """Return a validated copy of `camera` with JSON `values`; None clears a setting."""
    try:
        return msgspec.convert(
            _to_json(camera) | values, Camera, dec_hook=lambda _, text: Path(text)
        )
    except msgspec.ValidationError as error:
        raise EdgedError(str(error)) from None


def _get_path(config: Config) -> Path:
    return config.get_state_directory() / FILE_NAME


def _get_camera(config: Config, name: str) -> Camera:
    for camera in config.cameras:
        if camera.name == name:
            return camera
    raise EdgedError(f"the config no longer has the camera {name}; restart the service")


def _get_camera_id(camera: Camera) -> str:
    """Identify a camera by its name and its source, leaving out any login in the URL."""
    source = re.sub(r"//.*@", "//", camera.spec).encode(errors="surrogateescape")
    return f"{camera.name}:{hashlib.sha256(source).hexdigest()[:8]}"


def _get_configured_value(config: Config, camera: Camera, key: Key) -> Any:
    return _to_json(camera.model or config.model if key == "model" else getattr(camera, key))


def _to_json(value: object) -> Any:
    builtins = msgspec.to_builtins(value, enc_hook=str)
    return list(builtins) if isinstance(builtins, tuple) else builtins


def _read_file(path: Path) -> dict[str, dict[Key, Override]]:
    try:
        path.stat()
        return msgspec.json.decode(read_text(path), type=dict[str, dict[Key, Override]])
    except FileNotFoundError, NotADirectoryError:
        return {}
    except msgspec.DecodeError as error:
        raise EdgedError(f"{path}: {error}; delete it to undo the console's changes") from None


def _write_file(path: Path, content: dict[str, dict[Key, Override]]) -> None:
    write_private_file(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")
