"""Directory trees of recordings: finding them, selecting frames, and decoding those."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from edged.datasets.labels import CLASS_DIRECTORIES, normalize_label, parse_person
from edged.datasets.recording import Recording
from edged.errors import EdgedError
from edged.imaging.arrays import Image
from edged.imaging.files import (
    assign_timestamps,
    count_video_frames,
    is_still,
    is_video,
    list_visible_entries,
    read_still,
    read_video_frames,
)


def find_recordings(root: Path) -> list[Recording]:
    """Return `scan_recordings(root)`. Raises EdgedError unless both classes are present."""
    recordings = scan_recordings(root)
    for name, live in CLASS_DIRECTORIES.items():
        if not any(recording.live == live for recording in recordings):
            raise EdgedError(f"{root}: no images or videos below a directory named {name}")
    return recordings


def scan_recordings(root: Path) -> list[Recording]:
    """Return every video and every directory of images below a `live` or `spoof` directory.

    The path down to that directory names the camera. In `spoof/phone/x`, `phone` is the attack.
    A name below it may start with the person's label (see `parse_person`).
    """
    if not root.is_dir():
        raise EdgedError(f"{root}: no such directory")
    recordings = []
    for path, files in _walk_recordings(root, set()):
        parts = path.relative_to(root).parts
        classes = {
            depth: CLASS_DIRECTORIES[name]
            for depth, name in enumerate(map(normalize_label, parts))
            if name in CLASS_DIRECTORIES
        }
        if len(set(classes.values())) > 1:
            raise EdgedError(f"{path} is below both a live and a spoof directory")
        if classes:
            depth, live = min(classes.items())
            camera, names = "/".join(parts[:depth]), list(parts[depth + 1 :])
            if path.is_file():
                names[-1:] = [path.stem]
            has_attack = not live and len(names) > 1 and not parse_person(names[:1])
            attack, person = names[0] if has_attack else "", parse_person(names)
            recordings.append(Recording("/".join(parts), files, live, camera, attack, person))
    return recordings


def _walk_recordings(directory: Path, visited: set[str]) -> Iterator[tuple[Path, tuple[Path, ...]]]:
    if (real_path := os.path.realpath(directory)) in visited:  # a symbolic link cycle
        return
    visited.add(real_path)
    stills: list[Path] = []
    other_entries: list[Path] = []
    for entry in list_visible_entries(directory):
        (stills if is_still(entry) else other_entries).append(entry)
    if stills:  # They may be consecutive frames, so they form one recording.
        yield directory, tuple(path for _, path in assign_timestamps(stills))
    for entry in other_entries:
        if entry.is_dir():
            yield from _walk_recordings(entry, visited)
        elif is_video(entry):
            yield entry, (entry,)


def count_frames(recording: Recording) -> int:
    """Return the number of frames, without decoding them."""
    path = recording.files[0]
    count = len(recording.files) if is_still(path) else count_video_frames(path)
    return min(count, recording.first_frames or count)


def select_frames(
    recordings: Sequence[Recording], get_class_quota: Callable[[str], int], min_count: int = 0
) -> list[list[int]]:
    """Return each recording's frame indices, at least `min_count` where it has that many.

    `get_class_quota(camera)` frames are spaced evenly over all recordings of one camera and class.
    """
    lengths = [count_frames(recording) for recording in recordings]
    groups = defaultdict(list)
    for index, recording in enumerate(recordings):
        groups[recording.camera, recording.live].append(index)
    selected: list[list[int]] = [[] for _ in recordings]
    for (camera, _), members in groups.items():
        total = sum(lengths[index] for index in members)
        offsets = np.array(get_spaced_indices(total, get_class_quota(camera)), int)
        for index in members:
            selected[index] = offsets[(offsets >= 0) & (offsets < lengths[index])].tolist()
            if len(selected[index]) < min_count:
                selected[index] = get_spaced_indices(lengths[index], min_count)
            offsets -= lengths[index]
    return selected


def get_spaced_indices(total: int, count: int) -> list[int]:
    """Return up to `count` evenly spaced indices in range(total), both ends included."""
    return [round(index) for index in np.linspace(0, total - 1, min(total, count))]


def read_recording(
    recording: Recording, indices: Sequence[int] | None = None
) -> Iterator[tuple[int, float, Image]]:
    """Yield (index, seconds, BGR frame) at `indices`, or all. Damaged frames are skipped."""
    if not is_still(recording.files[0]):
        yield from read_video_frames(recording.files[0], None if indices is None else set(indices))
        return
    stills = assign_timestamps(list(recording.files))
    for index in range(len(stills)) if indices is None else indices:
        try:
            yield index, stills[index][0], read_still(stills[index][1])
        except EdgedError:
            if len(stills) == 1:
                raise
