"""Managing a site's recordings: <root>/<camera>/<live|spoof/ATTACK>/[person-NAME_]TIME/."""

import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edged.datasets.directories import scan_recordings
from edged.datasets.labels import Label, normalize_label, parse_person
from edged.datasets.recording import Recording
from edged.errors import EdgedError
from edged.imaging.files import is_still

MIN_LIVE_GROUPS, MIN_ATTACK_TYPES = 3, 2
"""Calibration refuses with fewer."""
GUIDED_ATTACKS = {
    "print": "A printed photo of one of the people",
    "phone": "A photo or a video of them on a phone",
    "screen": "The same on the largest screen at hand, filling the view",
}
SETTINGS_FILE = "camera.json"
"""In a recording's directory: the `CameraSettings` that it was recorded with."""


class Step(NamedTuple):
    """A recording that the guided flow asks for."""

    label: Label
    description: str


def get_group(recording: Recording) -> str:
    """Return the key that validation holds out together: the person, else the recording."""
    return recording.person or f"/{recording.name}"


def list_missing_steps(recordings: Sequence[Recording]) -> list[Step]:
    """Return what one camera's `recordings` lack of three people and the GUIDED_ATTACKS."""
    person_count = len({get_group(recording) for recording in recordings if recording.live})
    attacks = {normalize_label(recording.attack) for recording in recordings}
    steps = [
        Step(Label(live=True), f"Person {index + 1} of {MIN_LIVE_GROUPS}, live")
        for index in range(person_count, MIN_LIVE_GROUPS)
    ]
    return steps + [
        Step(Label(live=False, attack=attack), description)
        for attack, description in GUIDED_ATTACKS.items()
        if attack not in attacks
    ]


def list_recordings(root: Path, camera_name: str) -> list[Recording]:
    """Return one camera's recordings. Each `name` is the path below `root`."""
    recordings = scan_recordings(root) if root.is_dir() else []
    return [recording for recording in recordings if recording.camera == camera_name]


def create_recording_directory(camera_directory: Path, label: Label, stem: str) -> Path:
    """Create a directory that only its owner can read, with a number appended if it exists."""
    parent = (camera_directory / label.build_path(stem)).parent
    for ancestor in (*reversed(parent.parents), parent):
        if not ancestor.is_dir():
            ancestor.mkdir(0o700, exist_ok=True)
    for number in itertools.count(1):
        directory = camera_directory / label.build_path(f"{stem}-{number}" if number > 1 else stem)
        with contextlib.suppress(FileExistsError):
            directory.mkdir(0o700)
            break
    return directory


def relabel_recording(root: Path, name: str, label: Label) -> str:
    """Move the recording `name` to the path that encodes `label`, and return its new name."""
    recording = _find_recording(root, name)
    if label == (recording.live, recording.person, recording.attack):
        return name
    path = root / name
    is_directory = path.is_dir()
    stem = path.name if is_directory else path.stem
    if parse_person([stem]):
        stem = stem.partition("_")[2]
    stem = stem.replace("_", "-")
    stem = "recording" if not stem or parse_person([stem]) else stem
    directory = create_recording_directory(root / recording.camera, label, stem)
    targets = [directory / file.name for file in _list_files(recording)]
    if not is_directory:  # The video's old name may hold a label.
        targets = [directory / f"video{path.suffix}"]
    for file, target in zip(_list_files(recording), targets, strict=True):
        file.rename(target)
    _remove_empty_directory(path)
    return (directory if is_directory else targets[0]).relative_to(root).as_posix()


def delete_recording(root: Path, name: str) -> None:
    """Delete the files of the recording `name`, and no recording that is nested in it."""
    for path in _list_files(_find_recording(root, name)):
        path.unlink()
    _remove_empty_directory(root / name)


def _find_recording(root: Path, name: str) -> Recording:
    """Look `name` up in the listing, so that it cannot address anything outside of `root`."""
    for recording in scan_recordings(root) if root.is_dir() else ():
        if recording.name == name:
            return recording
    raise EdgedError(f"there is no recording {name[:200]!r}")


def _list_files(recording: Recording) -> list[Path]:
    settings_path = recording.files[0].with_name(SETTINGS_FILE)
    has_settings = is_still(recording.files[0]) and settings_path.exists()
    return [*recording.files, settings_path] if has_settings else list(recording.files)


def _remove_empty_directory(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.rmdir()
