"""The readers on miniature trees of empty files."""

import itertools
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.datasets.layouts import LAYOUTS, read_splits
from edged.errors import EdgedError


def build_oulu_npu():
    files, people = {}, {"Train": "01", "Dev": "21", "Test": "36"}
    for part, person in people.items():
        videos = list(itertools.product(range(1, 7), range(1, 6)))
        for phone, access in videos:
            files[f"{part}_files/{phone}_1_{person}_{access}.avi"] = ""
            files[f"{part}_files/{phone}_1_{person}_{access}.txt"] = "0,1,2,3,4"
        labels = {1: "+1", 2: "-1", 3: "-1"} | dict.fromkeys(
            (4, 5), "-2" if part == "Test" else "-1"
        )
        rows = [(phone, f"{labels[a]},{phone}_1_{person}_{a}\n") for phone, a in videos]
        for protocol in (1, 2):
            files[f"Protocols/Protocol_{protocol}/{part}.txt"] = "".join(row for _, row in rows)
        for protocol, held_out_phone in itertools.product((3, 4), range(1, 7)):
            selected = [row for phone, row in rows if (phone == held_out_phone) == (part == "Test")]
            files[f"Protocols/Protocol_{protocol}/{part}_{held_out_phone}.txt"] = "".join(selected)
    return files


def build_siw():
    kinds = ["1-1", "1-2", "2-1", "2-2", "3-1", "3-2", "3-3", "3-4"]
    return {
        f"{part}/{'live' if kind[0] == '1' else 'spoof'}/{person}/"
        f"{person}-{sensor}-{kind}-1.{suffix}": ""
        for (part, person), sensor, kind, suffix in itertools.product(
            [("Train", "003"), ("Test", "001")], "12", kinds, ["mov", "face"]
        )
    }


def build_casia_fasd():
    names = [*"12345678", "HR_1", "HR_2", "HR_3", "HR_4"]
    return {f"{part}_release/1/{name}.avi": "" for part in ("train", "test") for name in names}


def build_msu_mfsd():
    files = {"train_sub_list.txt": "02\n", "test_sub_list.txt": "01\n30\n"}
    for person, camera in itertools.product(["001", "002", "030"], ["android_SD", "laptop_SD"]):
        suffix = "mp4" if "android" in camera else "mov"
        files[f"scene01/real/real_client{person}_{camera}_scene01.{suffix}"] = ""
        for attack in ("ipad_video", "iphone_video", "printed_photo"):
            files[f"scene01/attack/attack_client{person}_{camera}_{attack}_scene01.{suffix}"] = ""
    return files


def build_replay_attack():
    files = {}
    for part, person in (("train", "client001"), ("devel", "client003"), ("test", "client009")):
        files[f"{part}/real/{person}_session01_webcam_authenticate_adverse_1.mov"] = ""
        files[f"enroll/{part}/{person}_session01_webcam_enroll_adverse.mov"] = ""
        for mounting, device in itertools.product(
            ["fixed", "hand"], ["print", "mobile", "highdef"]
        ):
            name = f"attack_{device}_{person}_session01_highdef_photo_adverse"
            files[f"{part}/attack/{mounting}/{name}.mov"] = ""
            files[f"face-locations/{part}/attack/{mounting}/{name}.face"] = ""
    return files


def build_nuaa():
    files = {}
    for kind in ("Client", "Imposter"):
        for part, sessions in (("train", "12"), ("test", "3")):
            names = [f"0001/0001_00_00_0{s}_{n}.jpg" for s in sessions for n in (0, 101, 2)]
            files[f"{kind.lower()}_{part}_raw.txt"] = "\n".join(names)
            files |= {f"{kind}Raw/{name}": "" for name in [*names, "0001/Thumbs.db"]}
    return files


def build_livdet_2011():
    files = {}
    for part, n in itertools.product(["Train", "Test"], "12"):
        for sensor, suffix in (("Biometrika", "png"), ("Sagem", "bmp")):
            top = f"{part}ing/{sensor}{part}"
            for name in (
                f"Live/1_{n}",
                f"Live/11_{n}",
                f"Spoof/Latex/1_{n}",
                f"Spoof/Gelatin/2 ({n})",
            ):
                files[f"{top}/{name}.{suffix}"] = ""
    return files


def build_livdet_2015():
    names = """
        Training/Digital_Persona/Live/002_0_0.png  Training/Digital_Persona/Live/002_0_1.png
        Training/Digital_Persona/Live/002_1_0.png  Training/Digital_Persona/Live/scan.tif
        Training/Digital_Persona/Fake/WoodGlue/002_0_0.png
        Training/Digital_Persona/Live/Time_Series/002_0_2.png
        Training/Time_Series/Live/1_1.bmp  Testing/time_series/Live/1_1.bmp
        Testing/Digital_Persona/Live/040_0_0.png
        Testing/Digital_Persona/Fake/Wood_Glue/040_0_0.png
        Testing/Digital_Persona/Fake/RTV/040_0_0.png
    """
    return dict.fromkeys(names.split(), "")


TREES = dict(
    zip(
        LAYOUTS,
        [
            build_oulu_npu,
            build_siw,
            build_casia_fasd,
            build_msu_mfsd,
            build_replay_attack,
            build_nuaa,
            build_livdet_2011,
        ],
        strict=True,
    )
)


def write_tree(root, files, encoding="utf-8"):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode(encoding))
    return root


@pytest.fixture
def read_layout(tmp_path):
    return lambda layout, n=None: read_splits(layout, write_tree(tmp_path, TREES[layout]()), n)


def collect_values(recordings, field):
    return {getattr(recording, field) for recording in recordings}


def list_recordings(split):
    return split.train + split.test + (split.validation or [])


@pytest.mark.parametrize("protocol", [None, 1, 2])
def test_oulu_protocols_of_one_round(read_layout, protocol):
    [split] = read_layout("oulu-npu", protocol)
    assert split.name == f"protocol {protocol or 1}"
    people = [
        collect_values(part, "person") for part in (split.train, split.validation, split.test)
    ]
    assert people == [{"01"}, {"21"}, {"36"}]
    assert [r.attack for r in split.test[:5]] == ["", "print", "print", "replay", "replay"]


@pytest.mark.parametrize("protocol", [3, 4])
def test_oulu_leaves_out_each_phone(read_layout, protocol):
    splits = read_layout("oulu-npu", protocol)
    assert [collect_values(split.test, "camera") for split in splits] == [
        {f"phone{n}"} for n in "123456"
    ]
    assert not any(
        collect_values(s.train, "camera") & collect_values(s.test, "camera") for s in splits
    )


def test_siw_1_trains_on_the_start_of_each_video(read_layout):
    [split] = read_layout("siw", 1)
    assert len(split.train) == len(split.test) == 16
    assert collect_values(split.train, "first_frames") == {60}
    assert collect_values(split.test, "first_frames") == {None}


def test_siw_2_leaves_out_each_screen(read_layout):
    def collect_media(part):
        return {recording.name[6:9] for recording in part if not recording.live}

    screens = ["3-1", "3-2", "3-3", "3-4"]
    for screen, split in zip(screens, read_layout("siw", 2), strict=True):
        assert (collect_media(split.train), collect_media(split.test)) == (
            set(screens) - {screen},
            {screen},
        )
        assert collect_values(split.train, "first_frames") == {None}


def test_siw_3_crosses_prints_and_replays(read_layout):
    attacks = [
        (collect_values(s.train, "attack"), collect_values(s.test, "attack"))
        for s in read_layout("siw", 3)
    ]
    assert attacks == [({"", "print"}, {"", "replay"}), ({"", "replay"}, {"", "print"})]


def test_casia_attack_types_and_disjoint_people(read_layout):
    [split] = read_layout("casia-fasd")
    assert [r.files[0].stem for r in split.test if r.live] == ["1", "2", "HR_1"]
    assert [r.files[0].stem for r in split.test if r.attack == "cut-photo"] == ["5", "6", "HR_3"]
    assert [r.files[0].stem for r in split.test if r.attack == "replay"] == ["7", "8", "HR_4"]
    assert not collect_values(split.train, "person") & collect_values(split.test, "person")


def test_msu_people_and_attack_types(read_layout):
    [split] = read_layout("msu-mfsd")
    assert (collect_values(split.train, "person"), collect_values(split.test, "person")) == (
        {"2"},
        {"1", "30"},
    )
    assert [r.attack for r in split.train if r.camera == "laptop"] == [
        "",
        "tablet",
        "phone",
        "print",
    ]


def test_replay_attack_people_and_attack_types(read_layout):
    [split] = read_layout("replay-attack")
    people = [
        collect_values(part, "person") for part in (split.train, split.validation, split.test)
    ]
    assert people == [{"001"}, {"003"}, {"009"}]
    assert [r.attack for r in split.test] == ["", *["tablet", "phone", "print"] * 2]


def test_nuaa_keeps_a_session_together_and_in_order(read_layout):
    [split] = read_layout("nuaa")
    assert [r.live for r in split.train] == [True, True, False, False]
    assert [path.name[14:] for path in split.test[0].files] == ["0.jpg", "2.jpg", "101.jpg"]


def test_livdet_2011(read_layout):
    splits = read_layout("livdet")
    assert [split.name for split in splits] == ["biometrika", "sagem"]
    for split in splits:
        assert collect_values(list_recordings(split), "camera") == {split.name}
        assert [(r.attack, r.person, len(r.files)) for r in split.train] == [
            ("", "train/1", 2),
            ("", "train/11", 2),
            ("gelatine", "train/2", 2),
            ("latex", "train/1", 2),
        ]


def test_livdet_2015(tmp_path):
    [split] = read_splits("livdet", write_tree(tmp_path, build_livdet_2015()))
    assert [(r.attack, r.person, len(r.files)) for r in split.train] == [
        ("", "train/002", 2),
        ("", "train/002", 1),
        ("", "", 1),
        ("woodglue", "train/002", 1),
    ]
    assert collect_values(split.test, "attack") - collect_values(split.train, "attack") == {"rtv"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_names_are_unique_and_only_attacks_have_a_type(read_layout, layout):
    for recordings in map(list_recordings, read_layout(layout)):
        assert len(collect_values(recordings, "name")) == len(recordings)
        assert all(r.live != bool(r.attack) and r.camera and r.person for r in recordings)


@given(
    layout=st.sampled_from(LAYOUTS),
    case=st.sampled_from([str, str.upper, str.lower, str.swapcase]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n", " \r\n\r\n"]),
    wrapper=st.sampled_from(["", "release/", "my data/release/"]),
)
def test_case_encoding_and_nesting_do_not_change_the_splits(
    tmp_path_factory, layout, case, encoding, newline, wrapper
):
    def summarize_splits(files, encoding="utf-8"):
        splits = read_splits(layout, write_tree(tmp_path_factory.mktemp("tree"), files, encoding))
        return [
            (split.name, r.name.lower(), r.live, r.camera, r.attack, r.person, len(r.files))
            for split in splits
            for r in list_recordings(split)
        ]

    files, variant = TREES[layout](), {}
    for name, text in files.items():
        directory, slash, leaf = (wrapper + case(name)).rpartition("/")
        variant[directory + slash + leaf] = text.upper().replace("\n", newline).replace("/", "\\")
        variant[f"{directory}{slash}._{leaf}"] = ""
    assert summarize_splits(variant, encoding) == summarize_splits(files)


def get_error_message(layout, root, protocol=None):
    with pytest.raises(EdgedError) as caught:
        read_splits(layout, root, protocol)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_another_tree_is_refused(tmp_path, layout):
    assert "No such file" in get_error_message(layout, tmp_path / "absent")
    assert "Not a directory" in get_error_message(
        layout, write_tree(tmp_path, {"file": ""}) / "file"
    )
    for other in set(LAYOUTS) - {layout}:
        assert "expected" in get_error_message(layout, write_tree(tmp_path / other, TREES[other]()))


@pytest.mark.parametrize(
    ("layout", "added", "removed", "expected"),
    [
        ("oulu-npu", {}, "Dev_files/1_1_21_2.avi", "it lists '1_1_21_2', which is not in"),
        ("oulu-npu", {}, "Protocols/Protocol_1/Dev.txt", "expected to find Dev.txt"),
        ("oulu-npu", {"Protocols/Protocol_1/Dev.txt": "+1,1_1_21_2"}, "", "does not fit"),
        ("oulu-npu", {"Protocols/Protocol_1/Dev.txt": "+1,1_1_21_1"}, "", "has no attacks"),
        ("oulu-npu", {"Protocols/Protocol_1/Dev.txt": "\0\xff"}, "", "which is not in"),
        ("siw", {"Test/live/001/holiday.mov": ""}, "", "expected a name like 001-1-1-1-1.mov"),
        ("siw", {}, "Test/live", "the test part of protocol 1 has no live recordings"),
        ("casia-fasd", {"test_release/1/9.avi": ""}, "", "expected a name like"),
        ("msu-mfsd", {"test_sub_list.txt": "01\n02"}, "", "lists it twice"),
        ("msu-mfsd", {"test_sub_list.txt": "01\n07"}, "", "it lists '7', who is not in"),
        ("replay-attack", {}, "test/real", "expected to find real"),
        ("nuaa", {}, "client_test_raw.txt", "expected to find client_test_raw.txt"),
        ("livdet", {}, "Testing/SagemTest", "expected to find the sensor sagem"),
        ("livdet", {}, "Testing/SagemTest/Spoof", "expected to find Spoof or Fake"),
    ],
)
def test_a_damaged_tree_is_refused_with_the_cause(tmp_path, layout, added, removed, expected):
    write_tree(tmp_path, TREES[layout]() | added)
    if removed:
        path = tmp_path / removed
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert expected in get_error_message(layout, tmp_path)


def test_two_datasets_under_one_root_are_not_mixed(tmp_path):
    write_tree(tmp_path / "2011", build_livdet_2011())
    write_tree(tmp_path / "2015", build_livdet_2015())
    assert "name one dataset" in get_error_message("livdet", tmp_path)


def test_unknown_layouts_and_protocols(tmp_path):
    assert "choose from oulu-npu, siw" in get_error_message("celeba", tmp_path)
    assert "protocols 1 to 3" in get_error_message("siw", tmp_path, 4)
    assert "protocols 1 to 4" in get_error_message("oulu-npu", tmp_path, 0)
    assert "only one protocol" in get_error_message("nuaa", tmp_path, 2)
