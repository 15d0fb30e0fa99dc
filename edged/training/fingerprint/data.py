"""Fingerprint datasets: grouping scans by finger, and extracting their features."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edged.datasets.directories import find_recordings
from edged.datasets.layouts import read_splits
from edged.datasets.layouts.livdet import normalize_material, normalize_name
from edged.datasets.recording import Recording
from edged.errors import EdgedError
from edged.fingerprint import read_scan
from edged.fingerprint.features import ScanFeatureExtractor
from edged.imaging.arrays import Flags, Floats, Image
from edged.imaging.files import is_still
from edged.protocol.verdict import Reason
from edged.training import jobs

IMPRESSION_PATTERN = re.compile(r"(.+?)(?:[_ -]\d+| ?\(\d+\))")
"""A finger id and an impression number: 12_3, thumb-03 or thumb (3)."""

MAX_OTHER_SIZE_FRACTION = 0.1
"""A larger fraction of scans of another size indicates a second sensor."""


class ScanFeatures(NamedTuple):
    """One row per readable scan of the sensor's size."""

    size: tuple[int, int]  # width, height
    fingers: list[Recording]
    features: Floats
    problems: list[Reason | None]  # why the scan cannot be judged
    exclusions: list[str]  # a line for each file that has no row

    @property
    def live(self) -> Flags:
        return np.array([finger.live for finger in self.fingers], bool)

    @property
    def usable(self) -> Flags:
        return np.array([not problem for problem in self.problems], bool)


def find_fingers(root: Path) -> list[Recording]:
    """Return the scans below the `live` and `spoof` directories, as one recording per finger.

    The finger id comes from the file name, else from its directory. In `spoof/latex/12_1.png` the
    material is latex. `person` is the same for a finger and its casts, and empty without an id.
    """
    found = []
    for recording in find_recordings(root):
        if not is_still(recording.files[0]):
            continue
        # The path components below `live` or `spoof`.
        subdirectories = recording.name.removeprefix(recording.camera).strip("/").split("/")[1:]
        fingers = defaultdict(list)
        for path in recording.files:
            match = IMPRESSION_PATTERN.fullmatch(path.stem)
            finger = match[1].casefold() if match else "" if subdirectories else path.name
            fingers[finger].append(path)
        for finger, files in fingers.items():
            parts = [*subdirectories, finger] if finger else subdirectories
            material = "" if recording.live or len(parts) < 2 else parts[0]
            is_identified = finger != files[0].name
            person = "/".join([recording.camera, *parts[bool(material) :]]) if is_identified else ""
            name, attack = f"{recording.name}/{finger}", normalize_material(material)
            found.append(
                replace(recording, name=name, files=(*files,), attack=attack, person=person)
            )
    if len({finger.live for finger in found}) < 2:
        raise EdgedError(f"{root}: fingerprint scans are images, and these are videos")
    return found


def select_training_fingers(root: Path, layout: str | None, sensor: str | None) -> list[Recording]:
    """Return all fingers of a directory, or the training part of a public dataset."""
    if layout:
        fingers = [finger for split in read_splits(layout, root) for finger in split.train]
    else:
        fingers = find_fingers(root)
    sensors = sorted({finger.camera for finger in fingers})
    if layout and not sensor and len(sensors) > 1:
        raise EdgedError(f"a model serves one sensor: give --sensor {' or '.join(sensors)}")
    selected_sensor = match_sensor(sensor, sensors) if sensor else None
    return [finger for finger in fingers if selected_sensor in (None, finger.camera)]


def match_sensor(name: str, sensors: Sequence[str]) -> str:
    """Return the element of `sensors` that equals `name`, ignoring case and punctuation."""
    for sensor in sorted(sensors, key=name.__ne__):
        if normalize_name(sensor) == normalize_name(name):
            return sensor
    raise EdgedError(f"there is no sensor {name!r}; the data has {', '.join(map(repr, sensors))}")


def map_scans[Result](
    function: Callable[[Image], Result], fingers: Sequence[Recording]
) -> tuple[list[tuple[Recording, Path, Result]], list[str]]:
    """Return `function` of every readable scan, and an error message for each other one.

    Nothing is cached: it would leave a record of each finger on the disk.
    """

    def process_file(path: Path) -> Result | EdgedError:
        try:
            return function(read_scan(path))
        except EdgedError as error:
            return error

    files = [(finger, path) for finger in fingers for path in finger.files]
    results = jobs.run_jobs([jobs.Job(process_file, (path,)) for _, path in files], "scans", "scan")
    errors = [str(result) for result in results if isinstance(result, EdgedError)]
    if len(errors) == len(files):
        raise EdgedError(f"no scan can be read. {errors[0]}")
    paired = zip(files, results, strict=True)
    return [(*file, r) for file, r in paired if not isinstance(r, EdgedError)], errors


def extract_scan_features(
    extractor: ScanFeatureExtractor, fingers: Sequence[Recording]
) -> ScanFeatures:
    """Return the features of the scans that have the most common size."""

    def extract_row(grey: Image) -> tuple[tuple[int, int], Floats, Reason | None]:
        region, size = extractor.recipe.find_ridges(grey), (grey.shape[1], grey.shape[0])
        return size, extractor.extract_features(grey, region), region.problem

    found, exclusions = map_scans(extract_row, fingers)
    size = Counter(size for _, _, (size, _, _) in found).most_common(1)[0][0]
    size_errors = [
        f"{path} is {scan_size[0]}x{scan_size[1]}, and most scans are {size[0]}x{size[1]}"
        for _, path, (scan_size, _, _) in found
        if scan_size != size
    ]
    if len(size_errors) > MAX_OTHER_SIZE_FRACTION * len(found):
        raise EdgedError(f"a model serves one sensor, but {size_errors[0]}")
    rows = [(finger, *rest) for finger, _, (scan_size, *rest) in found if scan_size == size]
    owners, features, problems = zip(*rows, strict=True)
    return ScanFeatures(
        size, list(owners), np.array(features), list(problems), exclusions + size_errors
    )


def format_exclusion_note(lines: Sequence[str]) -> list[str]:
    """Return one sentence on the excluded files in a list, or [] if there are none."""
    if not lines:
        return []
    first = lines[0] if lines[0].isprintable() else ascii(lines[0])
    return [f"Left out {len(lines)} of the files, such as this one. {first}."]
