"""MSU-MFSD (Wen, Han and Jain 2015): one directory of videos, and two lists of people."""

from pathlib import Path

from edged.datasets.layouts import tree
from edged.datasets.recording import Recording, Split
from edged.errors import EdgedError

ATTACKS = {"": "", "printed_photo": "print", "ipad_video": "tablet", "iphone_video": "phone"}
CLIENT_PATTERN = r"client(\d+)_(android|laptop)_[sh]d"
REAL_PATTERN = rf"real_{CLIENT_PATTERN}()_scene01"
ATTACK_PATTERN = rf"attack_{CLIENT_PATTERN}_(printed_photo|ipad_video|iphone_video)_scene01"


def read_splits(root: Path) -> list[Split]:
    scene = tree.find_nested(root, "scene01")
    real = tree.list_videos(
        tree.find_child(scene, "real"), REAL_PATTERN, "real_client001_android_SD_scene01.mp4"
    )
    attacks = tree.list_videos(
        tree.find_child(scene, "attack"),
        ATTACK_PATTERN,
        "attack_client001_laptop_SD_ipad_video_scene01.mov",
    )
    recordings = [
        Recording(path.stem, (path,), not attack, camera, ATTACKS[attack], person.lstrip("0"))
        for path, (person, camera, attack) in real + attacks
    ]

    def read_part(name: str) -> list[Recording]:
        list_path = tree.find_nested(root, f"{name}_sub_list.txt")
        people = {word.lstrip("0") for line in tree.read_lines(list_path) for word in line.split()}
        if missing := people - {recording.person for recording in recordings}:
            raise EdgedError(f"{list_path}: it lists {min(missing)[:80]!r}, who is not in {scene}")
        return [recording for recording in recordings if recording.person in people]

    return [Split("overall", read_part("train"), read_part("test"))]
