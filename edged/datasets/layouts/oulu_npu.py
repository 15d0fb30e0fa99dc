"""OULU-NPU (Boulkenafet et al. 2017): videos from six phones, and lists for four protocols."""

from pathlib import Path

from edged.datasets.layouts import tree
from edged.datasets.recording import Recording, Split
from edged.errors import EdgedError
from edged.imaging.files import is_video

ATTACKS = {"1": "", "2": "print", "3": "print", "4": "replay", "5": "replay"}
PHONE_COUNT = 6
PARTS = ("Train", "Test", "Dev")  # In the order of a Split's fields.


def read_splits(root: Path, protocol: int) -> list[Split]:
    """Protocols 3 and 4 have a round for each phone, which is left out of training."""
    directories = {part: tree.find_nested(root, f"{part}_files") for part in PARTS}
    paths_by_stem = {
        part: tree.index_by_stem(directory, is_video) for part, directory in directories.items()
    }
    list_directory = tree.find_nested(root, f"Protocol_{protocol}", max_depth=tree.MAX_NESTING + 1)

    def read_part(part: str, suffix: str) -> list[Recording]:
        list_path = tree.find_child(list_directory, f"{part}{suffix}.txt")
        recordings = []
        for line in tree.read_lines(list_path):
            label, _, name = line.rpartition(",")
            recording = _parse_recording(
                tree.resolve_listed_name(list_path, name, directories[part], paths_by_stem[part])
            )
            if label.strip() not in (("+1", "1") if recording.live else ("-1", "-2")):
                raise EdgedError(f"{list_path}: the label in {line[:80]!r} does not fit the name")
            recordings.append(recording)
        return recordings

    rounds = {f"protocol {protocol}": ""}
    if protocol > 2:
        rounds = {f"protocol {protocol}, phone {n}": f"_{n}" for n in range(1, PHONE_COUNT + 1)}
    return [
        Split(name, *(read_part(part, suffix) for part in PARTS)) for name, suffix in rounds.items()
    ]


def _parse_recording(path: Path) -> Recording:
    phone, person, access = tree.parse_name(path, r"(\d)_\d_(\d+)_([1-5])", "1_1_01_1.avi")
    return Recording(path.stem, (path,), access == "1", f"phone{phone}", ATTACKS[access], person)
