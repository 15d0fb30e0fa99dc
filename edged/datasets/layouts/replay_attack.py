"""Replay-Attack (Chingovska, Anjos and Marcel 2012), whose parts are directories."""

from pathlib import Path

from edged.datasets.layouts import tree
from edged.datasets.recording import Recording, Split

REAL_PATTERN = r"()client(\d+)_session\d+_webcam_authenticate_\w+"
ATTACK_PATTERN = r"attack_(print|mobile|highdef)_client(\d+)_session\d+_\w+"
CLASSES = (
    ("real", REAL_PATTERN, "client001_session01_webcam_authenticate_adverse_1.mov"),
    ("attack", ATTACK_PATTERN, "attack_print_client001_session01_highdef_photo_adverse.mov"),
)
ATTACKS = {"": "", "print": "print", "mobile": "phone", "highdef": "tablet"}


def read_splits(root: Path) -> list[Split]:
    """The grand test. `enroll` is for recognition, and is left out."""
    parent = tree.find_nested(root, "devel").parent
    return [Split("grandtest", *(_read_part(parent, part) for part in ("train", "test", "devel")))]


def _read_part(parent: Path, part: str) -> list[Recording]:
    directory = tree.find_child(parent, part)
    return [
        # An attack has the same file name under `fixed` and under `hand`.
        Recording(
            path.relative_to(parent).with_suffix("").as_posix(),
            (path,),
            not device,
            "webcam",
            ATTACKS[device],
            person,
        )
        for name, pattern, example in CLASSES
        for path, (device, person) in tree.list_videos(
            tree.find_child(directory, name), pattern, example
        )
    ]
