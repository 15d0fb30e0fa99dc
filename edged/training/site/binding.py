"""Working out which cameras and frame formats a site model is valid for."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from edged.config import Camera, read_text
from edged.datasets.library import SETTINGS_FILE
from edged.datasets.recording import CameraSettings, Recording
from edged.errors import EdgedError
from edged.face.drift import compute_ranges
from edged.inference.card import CameraBinding, FrameFormat
from edged.training.site.features import SiteSamples


def get_camera_name(recording: Recording) -> str:
    """Return the name of the directory that holds `live` and `spoof`, or "" at the root."""
    return recording.camera.rpartition("/")[2]


def read_camera_settings(recording: Recording, configured: Sequence[Camera]) -> CameraSettings:
    """Return the stored settings, else those of the `configured` camera, else the defaults."""
    if (path := recording.files[0].with_name(SETTINGS_FILE)).exists():
        try:
            return msgspec.json.decode(read_text(path), type=CameraSettings)
        except msgspec.DecodeError as error:
            raise EdgedError(f"{path}: {error}") from None
    name = get_camera_name(recording)
    for camera in configured:
        if camera.name == name or (not name and len(configured) == 1):
            return CameraSettings(camera.rotate, camera.flip)
    return CameraSettings()


def build_bindings(samples: SiteSamples, configured: Sequence[Camera]) -> list[CameraBinding]:
    """Bind each camera to the formats in which it has both live and attack frames."""
    classes: defaultdict[str, defaultdict[FrameFormat, set[bool]]]
    classes = defaultdict(lambda: defaultdict(set))
    rows = zip(samples.rows["recording"].tolist(), samples.rows["frame_size"].tolist(), strict=True)
    for index, width, height in sorted({(index, *size) for index, size in rows}):
        recording = samples.recordings[index]
        settings = read_camera_settings(recording, configured)
        frame_format = FrameFormat(width, height, settings.rotate, settings.flip)
        classes[get_camera_name(recording)][frame_format].add(recording.live)
    names = samples.get_column(get_camera_name)
    live = samples.get_column(lambda recording: recording.live)
    return [
        CameraBinding(
            name,
            tuple(frame_format for frame_format, seen in formats.items() if len(seen) == 2),
            compute_ranges(samples.rows["statistics"][live & (names == name)]),
        )
        for name, formats in classes.items()
    ]
