"""The fingerprint sets of LivDet 2011 (Yambay et al. 2012) and 2015 (Mura et al. 2015)."""

import re
from collections import defaultdict
from pathlib import Path

from edged.datasets.layouts import tree
from edged.datasets.recording import Recording, Split
from edged.errors import EdgedError
from edged.imaging.files import is_still

IMPRESSION_PATTERN = re.compile(r"(.*\d.*?)(?:[_-]\d+| ?\(\d+\))")
"""Finger id and impression: 12_3 or 12 (3) in 2011, and 002_4_0 (person, finger) in 2015."""


def read_splits(root: Path) -> list[Split]:
    """One split for each sensor."""
    training = tree.find_nested(root, "Training")
    testing = tree.find_child(training.parent, "Testing")
    train, test = _find_sensors(training, "train"), _find_sensors(testing, "test")
    for sensor in sorted(train.keys() ^ test.keys()):
        incomplete_part = testing if sensor in train else training
        raise EdgedError(f"{incomplete_part}: expected to find the sensor {sensor} here")
    if not train:
        raise EdgedError(f"{training}: expected a directory for each sensor, with Live inside it")
    return [
        Split(
            sensor,
            _read_fingers(directory, sensor, "train"),
            _read_fingers(test[sensor], sensor, "test"),
        )
        for sensor, directory in train.items()
    ]


def normalize_material(name: str) -> str:
    material = normalize_name(name)
    return "gelatine" if material == "gelatin" else material


def normalize_name(name: str) -> str:
    """Map Wood Glue, WoodGlue and wood_glue to one spelling, so that two parts can be compared."""
    return re.sub(r"[\W_]", "", name.casefold())


def _find_sensors(part: Path, suffix: str) -> dict[str, Path]:
    return {
        normalize_name(directory.name).removesuffix(suffix): directory
        for directory in tree.list_subdirectories(part)
        if normalize_name(directory.name) != "timeseries"
    }


def _read_fingers(directory: Path, sensor: str, part: str) -> list[Recording]:
    recordings = []
    for live, names in ((True, ["Live"]), (False, ["Spoof", "Fake"])):
        parent = tree.find_child(directory, *names)
        fingers = defaultdict(list)
        for path in tree.walk_files(parent, is_still):
            subdirectory = path.relative_to(parent).parent
            if "timeseries" not in map(normalize_name, subdirectory.parts):
                match = IMPRESSION_PATTERN.fullmatch(path.stem)
                fingers[subdirectory, match[1] if match else path.name].append(path)
        for (subdirectory, finger), scans in fingers.items():
            material = (
                "" if live or not subdirectory.parts else normalize_material(subdirectory.parts[0])
            )
            # Each part numbers its people from 1. A name without a finger id has no person id.
            person = f"{part}/{finger.partition('_')[0]}" if finger != scans[0].name else ""
            recordings.append(
                Recording(
                    Path(sensor, part, parent.name, subdirectory, finger).as_posix(),
                    tuple(scans),
                    live,
                    sensor,
                    material,
                    person,
                )
            )
    return recordings
