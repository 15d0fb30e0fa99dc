"""Checks of the configured cameras."""

import contextlib
import itertools
import statistics
from collections.abc import Sequence

from edged.config import Camera, Config
from edged.doctor.finding import Finding, Findings
from edged.doctor.service import read_systemd_status
from edged.errors import EdgedError
from edged.imaging.arrays import Image
from edged.inference import download, weights
from edged.source_spec import is_camera, is_local, redact_source

SAMPLE_FRAME_COUNT = 16
MIN_FPS = 5


def check_cameras(config: Config) -> Findings:
    from edged.datasets.recorder import read_camera_frames  # Loads onnxruntime and Numba.

    if not (config.cameras or config.scanners):
        yield Finding("warn", "none is configured", "give --config or --source")
    for camera in config.cameras:
        status = read_systemd_status().get(camera.name) if is_local(camera.spec) else None
        if status and status.health == "ok":  # The service holds the device.
            yield describe_health(camera.name, status.health)
            continue
        try:
            with contextlib.closing(read_camera_frames(camera)) as reader:
                samples = list(itertools.islice(reader, SAMPLE_FRAME_COUNT))
        except EdgedError as error:
            fix = "check the camera, and its `source` in the config"
            if status:
                fix += f"; the service reports {status.health}, and may hold the device"
                fix += ": `sudo systemctl stop edged`"
            yield Finding("FAIL", f"{camera.name}: {error}", fix)
        else:
            yield _describe_stream(camera, samples)
            yield from _check_rotation(config, camera, [frame for _, frame in samples[::3]])


def describe_health(name: str, health: str | None) -> Finding:
    """Convert a running worker's health, which is None while it starts."""
    if health == "ok":
        return Finding("ok", f"{name}: the running service reports no fault")
    text = f"{name}: the running service reports {health or 'starting'}"
    return Finding("FAIL" if health else "warn", text, "check the cable and `source`; read the log")


def _describe_stream(camera: Camera, samples: Sequence[tuple[float, Image]]) -> Finding:
    """`samples` are (seconds since the first frame, frame as the daemon receives it)."""
    if not is_camera(camera.spec):
        return Finding("ok", f"{camera.name}: the recording {camera.spec} plays")
    duration, frame = samples[-1]
    height, width = frame.shape[:2]
    fps = (len(samples) - 1) / max(duration, 1e-3)
    text = f"{camera.name}: {redact_source(camera.spec)} gives {width}x{height} at {fps:.0f} fps"
    if fps < MIN_FPS:
        return Finding("warn", text, "add light, or raise the camera's frame rate")
    return Finding("ok", text)


def _check_rotation(config: Config, camera: Camera, frames: Sequence[Image]) -> Findings:
    """Warn if a face in view is sideways or upside down. Only YuNet detects such faces."""
    directory = config.weights or weights.get_weights_directory()
    [yunet] = (file for file in download.PASSIVE_FILES if file.name == weights.YUNET)
    if config.detector == "cascade" or not download.is_intact(yunet, directory):
        return
    from edged.face.detector import estimate_rotation, open_detector

    detector = open_detector("yunet", directory)
    estimates = [estimate_rotation(detector, frame) for frame in frames]
    if degrees := statistics.mode([e for e in estimates if e is not None] or [0]):
        # `flip` applies after `rotate`, and reverses the direction of a rotation.
        rotate = (camera.rotate + (-degrees if camera.flip else degrees)) % 360
        text = (
            f"{camera.name}: the face in view is {'upside down' if degrees == 180 else 'sideways'}"
        )
        yield Finding("warn", text, f"set `rotate = {rotate}` for this camera")
