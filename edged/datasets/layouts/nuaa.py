"""The NUAA Photograph Imposter Database (Tan, Li, Liu and Jiang 2010), in its raw format."""

from collections import defaultdict
from pathlib import Path

from edged.datasets.layouts import tree
from edged.datasets.recording import Recording, Split
from edged.imaging.files import is_still

NAME_PATTERN = r"(\d+)_\d+_\d+_(\d+)_\d+"  # person, glasses, pose, session, frame


def read_splits(root: Path) -> list[Split]:
    """A recording is one person's session. Sessions 1 and 2 train, and 3 tests."""
    parts: dict[str, list[Recording]] = {"train": [], "test": []}
    for kind, attack in (("Client", ""), ("Imposter", "print")):
        directory = tree.find_nested(root, f"{kind}Raw")
        paths_by_stem = tree.index_by_stem(directory, is_still)
        order = {path: index for index, path in enumerate(paths_by_stem.values())}
        for part, recordings in parts.items():
            list_path = tree.find_child(directory.parent, f"{kind.lower()}_{part}_raw.txt")
            frames = [
                tree.resolve_listed_name(list_path, line, directory, paths_by_stem)
                for line in tree.read_lines(list_path)
            ]
            sessions = defaultdict(list)
            for path in sorted(frames, key=order.__getitem__):
                sessions[tree.parse_name(path, NAME_PATTERN, "0001_00_00_01_0.jpg")].append(path)
            for (person, session), paths in sessions.items():
                name = f"{part}/{kind.lower()}/{person}-session{int(session)}"
                recordings.append(Recording(name, tuple(paths), not attack, "nuaa", attack, person))
    return [Split("overall", parts["train"], parts["test"])]
