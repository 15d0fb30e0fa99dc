"""Protocols: which recordings are used for training, and which for testing."""

from dataclasses import replace
from pathlib import Path

from edged.datasets.recording import Recording, Split
from edged.errors import EdgedError


def build_leave_one_camera_out_splits(
    recordings: list[Recording], cameras: tuple[str, ...]
) -> list[Split]:
    """Return a split for each of `cameras`; by default for each camera that has both classes."""
    live_cameras = {recording.camera for recording in recordings if recording.live}
    attack_cameras = {recording.camera for recording in recordings if not recording.live}
    validate_camera_names(cameras, recordings)
    test_cameras = cameras or sorted(live_cameras & attack_cameras)
    if len(live_cameras | attack_cameras) < 2 or not test_cameras:
        raise EdgedError(
            "--leave-one-camera-out needs two or more cameras: CAMERA/live and CAMERA/spoof"
        )
    return [
        Split(
            camera,
            [recording for recording in recordings if recording.camera != camera],
            [recording for recording in recordings if recording.camera == camera],
        )
        for camera in test_cameras
    ]


def build_cross_dataset_splits(
    training: list[Recording], splits: list[Split], training_root: Path
) -> list[Split]:
    """Return `splits` with `training`, the recordings under `training_root`, as training sets."""
    test_files = {
        path.resolve() for split in splits for recording in split.test for path in recording.files
    }
    if any(path.resolve() in test_files for recording in training for path in recording.files):
        raise EdgedError(
            f"{training_root} shares files with the test data, which would bias the error rates"
        )
    # The prefix keeps names unique across the two datasets.
    renamed = [replace(r, name=f"/{r.name}", camera=f"/{r.camera}") for r in training]
    return [Split(split.name, renamed, split.test) for split in splits]


def validate_camera_names(names: tuple[str, ...], recordings: list[Recording]) -> None:
    """Raise `EdgedError` unless each of `names` is the camera of some recording."""
    cameras = sorted({recording.camera for recording in recordings})
    for name in names:
        if name not in cameras:
            raise EdgedError(
                f"there is no camera {name!r}; the data has {', '.join(map(repr, cameras))}"
            )
