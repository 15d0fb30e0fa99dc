import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.datasets.labels import Label, parse_label, parse_person
from edged.datasets.library import delete_recording, list_recordings, relabel_recording
from edged.errors import EdgedError


@pytest.fixture
def root(tmp_path):
    for name in ("live/person-a_1/0.jpg", "live/person-a_1/camera.json", "live/p07_2.mp4"):
        (tmp_path / "door" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "door" / name).write_text(name)
    return tmp_path


def get_labels(root):
    return {r.name: Label(r.live, r.person, r.attack) for r in list_recordings(root, "door")}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("p00_41.mp4", "p00"),
        ("P001_fixed_photo_adverse", "p001"),
        ("p3.mov", "p3"),
        ("person2_night", "person2"),
        ("Person-Alice_monday_2.mp4", "alice"),
        ("person-alice.mp4", "alice"),
        ("0007-session02", "0007"),
        ("phone_1.mp4", ""),
        ("IMG_0001.MOV", ""),
        ("p30pro_1.mp4", ""),
        ("20270107-062157", ""),
    ],
)
def test_the_person_is_read_from_a_name(tmp_path, name, expected):
    path = tmp_path / "door" / "live" / name
    path = path if path.suffix else path / "0.jpg"
    path.parent.mkdir(parents=True)
    path.touch()
    assert [recording.person for recording in list_recordings(tmp_path, "door")] == [expected]


@given(st.text(min_size=1), st.text(min_size=1))
def test_a_label_is_rejected_or_survives_in_a_path(person, attack):
    try:
        label = parse_label("spoof", person, attack)
    except EdgedError:
        return
    kind, attack_directory, name = label.build_path("20270107-062157").parts
    assert (kind, attack_directory, parse_person([name])) == ("spoof", label.attack, label.person)


@pytest.mark.parametrize("name", ["door/live/person-a_1", "door/live/p07_2.mp4"])
@pytest.mark.parametrize("label", [Label(False, "b", "print"), Label(True)])
def test_relabelling_moves_every_file(root, name, label):
    contents = sorted(path.read_text() for path in root.rglob("*.*") if path.is_file())
    new_name = relabel_recording(root, name, label)
    assert get_labels(root)[new_name] == label and not (root / name).exists()
    assert sorted(path.read_text() for path in root.rglob("*.*") if path.is_file()) == contents


def test_only_a_listed_recording_can_be_deleted(root):
    for name in ("door", "door/live", "door/live/../live/p07_2.mp4", ""):
        with pytest.raises(EdgedError, match="no recording"):
            delete_recording(root, name)
    delete_recording(root, "door/live/person-a_1")
    assert [path.name for path in (root / "door/live").iterdir()] == ["p07_2.mp4"]


def test_a_missing_root_has_no_recordings(tmp_path):
    assert list_recordings(tmp_path / "none", "door") == []
