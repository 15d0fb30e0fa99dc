"""Spoof in the Wild (Liu, Jourabloo and Liu 2018), whose protocols follow from the file names."""

from dataclasses import replace
from pathlib import Path

from edged.datasets.layouts import tree
from edged.datasets.recording import Recording, Split

NAME_PATTERN = (
    r"(\d+)[-_]([12])[-_]([123])[-_]([1-4])[-_]\d+"  # person, sensor, type, medium, session
)
CAMERAS = {"1": "canon-eos-t6", "2": "logitech-c920"}
ATTACKS = {"1": "", "2": "print", "3": "replay"}
SCREENS = {"1": "iPad Pro", "2": "iPhone 7 Plus", "3": "Asus MB168B", "4": "Galaxy S8"}
FIRST_FRAMES = 60

Media = dict[Recording, str]
"""Each recording with its medium, which for a replay is a key of `SCREENS`."""


def read_splits(root: Path, protocol: int) -> list[Split]:
    """Protocol 1 holds out poses, 2 a screen, and 3 a kind of attack."""
    train, test = (_read_videos(tree.find_nested(root, part)) for part in ("Train", "Test"))
    if protocol == 1:
        starts = [replace(recording, first_frames=FIRST_FRAMES) for recording in train]
        return [Split("protocol 1", starts, list(test))]
    if protocol == 2:
        return [
            Split(
                f"protocol 2, {name}",
                _select_with_live(train, "replay", set(SCREENS) - {screen}),
                _select_with_live(test, "replay", {screen}),
            )
            for screen, name in SCREENS.items()
        ]
    return [
        Split(
            f"protocol 3, {seen} to {unseen}",
            _select_with_live(train, seen),
            _select_with_live(test, unseen),
        )
        for seen, unseen in (("print", "replay"), ("replay", "print"))
    ]


def _read_videos(directory: Path) -> Media:
    return {
        Recording(path.stem, (path,), kind == "1", CAMERAS[sensor], ATTACKS[kind], person): medium
        for path, (person, sensor, kind, medium) in tree.list_videos(
            directory, NAME_PATTERN, "001-1-1-1-1.mov"
        )
    }


def _select_with_live(videos: Media, attack: str, media: set[str] | None = None) -> list[Recording]:
    return [
        recording
        for recording, medium in videos.items()
        if recording.live or (recording.attack == attack and (media is None or medium in media))
    ]
