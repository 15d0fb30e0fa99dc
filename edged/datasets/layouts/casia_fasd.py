"""CASIA-FASD (Zhang et al. 2012): twelve videos of each person, from three cameras."""

from pathlib import Path

from edged.datasets.layouts import tree
from edged.datasets.recording import Recording, Split

ATTACKS = ("", "warped-photo", "cut-photo", "replay")
CAMERAS = {
    "usb1": ("1", "3", "5", "7"),
    "usb2": ("2", "4", "6", "8"),
    "hr": ("hr_1", "hr_2", "hr_3", "hr_4"),
}
VIDEOS = {
    name: (camera, attack)
    for camera, names in CAMERAS.items()
    for name, attack in zip(names, ATTACKS, strict=True)
}


def read_splits(root: Path) -> list[Split]:
    """The overall test, with every camera and every attack."""
    return [Split("overall", _read_part(root, "train"), _read_part(root, "test"))]


def _read_part(root: Path, part: str) -> list[Recording]:
    directory = tree.find_nested(root, f"{part}_release")
    recordings = []
    for path, (name,) in tree.list_videos(directory, f"({'|'.join(VIDEOS)})", "1.avi or HR_1.avi"):
        camera, attack = VIDEOS[name]
        person = f"{part}/{path.parent.name}"  # Both parts number their people from 1.
        recordings.append(
            Recording(f"{person}/{name}", (path,), not attack, camera, attack, person)
        )
    return recordings
