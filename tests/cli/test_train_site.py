import json
import os
import shutil

import pytest

from edged.datasets.digest import count_training_recordings
from edged.datasets.directories import find_recordings
from edged.inference.model import Model
from edged.inference.weights import ENCODER, SILENT_FACE_V1SE, SILENT_FACE_V2, YUNET
from edged.training import transforms
from tests.command import get_error_line, run_edged
from tests.images import render_clip, write_clip

EARLIER_CONTENT = b"an earlier model"


@pytest.fixture(autouse=True)
def _use_site_directories(monkeypatch, site_weights, site_cache):
    monkeypatch.setenv("EDGED_MODELS", str(site_weights))
    monkeypatch.setenv("XDG_CACHE_HOME", str(site_cache))


@pytest.fixture
def data(site_model, site_recordings, tmp_path):
    """A copy of `site_recordings` whose files are links, so that their features are cached."""
    return shutil.copytree(site_recordings, tmp_path / "data" / "door", copy_function=os.symlink)


@pytest.fixture
def output_path(tmp_path):
    (tmp_path / "m.onnx").write_bytes(EARLIER_CONTENT)
    return tmp_path / "m.onnx"


def get_refusal(data, output_path):
    """Run a calibration that must be refused, and return its result."""
    result = run_edged("train", data, "--out", output_path, "--json")
    assert result.exit_code == 1, result.output
    assert output_path.read_bytes() == EARLIER_CONTENT
    fields = json.loads(result.stdout.splitlines()[-1])
    assert not fields["passed"] and "challenge" in fields["summary"]
    return fields | {"text": " ".join(fields["next_steps"])}


def check_files(model, *paths):
    output = run_edged("check", "--json", "--model", model, *paths).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_a_new_person_is_live_and_attacks_with_that_face_are_not(site_model, tmp_path):
    clips = [
        write_clip(tmp_path / subject, render_clip(subject, 20, start=7.0, person=4, width=640))
        for subject in ("live", "monitor", "tablet")
    ]
    live, *attacks = check_files(site_model, *clips)
    assert (live["verdict"], live["assurance"]) == ("live", "calibrated")
    assert [attack["ever_live"] for attack in attacks] == [False, False]


def test_the_card_records_the_validation_and_nothing_of_the_starter(site_model, site_recordings):
    model = Model.load(site_model)
    counts = model.site.validation
    assert (counts.live_groups, counts.attack_types) == (3, 3)
    assert (counts.attacks, counts.attacks_accepted, counts.live) == (9, 0, 3)
    assert (model.card.format, model.card.base, model.card.terms) == (2, None, "")
    assert len(model.graph) < 100_000 and b"p1_0" not in model.graph
    assert count_training_recordings(model, find_recordings(site_recordings)) == 12


@pytest.mark.parametrize("missing", [[ENCODER], [YUNET], [SILENT_FACE_V2, SILENT_FACE_V1SE]])
def test_the_model_does_not_load_without_a_validated_scorer(
    site_model, site_weights, tmp_path, monkeypatch, missing
):
    shutil.copytree(site_weights, tmp_path / "weights", True, shutil.ignore_patterns(*missing))
    monkeypatch.setenv("EDGED_MODELS", str(tmp_path / "weights"))
    error = get_error_line("check", "--model", site_model, "any.jpg")
    assert missing[0] in error and "edged models fetch" in error


def test_a_model_is_bound_to_its_camera_and_the_earlier_one_is_kept(data, output_path, site_model):
    shutil.copy(site_model, output_path)
    for recording in find_recordings(data):
        recording.files[0].with_name("camera.json").write_text('{"rotate": 180, "flip": false}')
    write_clip(data.parent / "garage/live/a", render_clip("live", 1))
    result = run_edged("train", data.parent, "--out", output_path, "--camera", "door", "--json")
    *progress, fields = map(json.loads, result.stdout.splitlines())
    assert [line["progress"] for line in progress[:: len(progress) - 1]] == [0, 0.9]
    assert "0 of 9 (at most 28.3%" in fields["summary"]
    model = Model.load(output_path)
    assert (fields["passed"], fields["model"]) == (True, model.id)
    assert model.get_binding_mismatch("door", (640, 360), 180, False, 2) is None
    assert model.get_binding_mismatch("door", None, 180, False, 2) is None
    for *camera, expected in [
        ("garage", (640, 360), 180, False, "not on 'garage'"),
        ("door", (960, 540), 180, False, "has 960x540"),
        ("door", (640, 360), 0, False, "has 640x360, rotate = 0"),
        ("door", (640, 360), 180, True, "flip = true"),
    ]:
        assert expected in model.get_binding_mismatch(*camera, 1)
    for expected in (Model.load(site_model).id, model.id):
        assert run_edged("models", "rollback", output_path).exit_code == 0
        assert Model.load(output_path).id == expected


def test_a_model_without_camera_names_serves_one_camera(site_model):
    model = Model.load(site_model)
    assert model.get_binding_mismatch("any", (640, 360), 0, False, 1) is None
    assert "only a daemon with one" in model.get_binding_mismatch("any", (640, 360), 0, False, 2)


def test_recordings_without_settings_take_those_of_the_config(data, output_path, tmp_path):
    (tmp_path / "edged.toml").write_text('[[camera]]\nsource = "0"\nflip = true\n')
    result = run_edged("train", data, "--out", output_path, "--config", tmp_path / "edged.toml")
    assert "rotate = 0, flip = true" in result.stdout


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        (["live/p3_0"], "Record more live people"),
        (["spoof/print", "spoof/tablet"], "Record more attack types"),
        (["spoof"], "Record more attack types"),
    ],
)
def test_too_few_groups_are_refused(data, output_path, removed, expected):
    for name in removed:
        shutil.rmtree(data / name)
    assert expected in get_refusal(data, output_path)["text"]


def test_one_person_or_a_copy_is_one_group(data, output_path):
    (data / "live/p3_0").rename(data / "live/p2_1")
    shutil.copytree(data / "live/p1_0", data / "live/p4_0")
    assert "the recordings have 2" in get_refusal(data, output_path)["text"]


def test_each_camera_needs_its_own_recordings(data, output_path):
    write_clip(data.parent / "garage/live/a", render_clip("live", 1))
    assert "live people at 'garage'" in get_refusal(data.parent, output_path)["text"]


def test_too_few_frames_are_refused(data, output_path):
    for path in (data / "live/p1_0").glob("[1-9].jpg"):
        path.unlink()
    assert "10 or more usable frames" in get_refusal(data, output_path)["text"]


def test_classes_that_differ_in_orientation_are_refused(data, output_path):
    for directory in (data / "live").iterdir():
        (directory / "camera.json").write_text('{"flip": true}')
    assert "rotation or flip" in get_refusal(data, output_path)["text"]


@pytest.mark.parametrize(
    ("source", "target"), [("spoof/tablet/p2_0", "live/p2_1"), ("live/p4_0", "spoof/print/p4_0")]
)
def test_a_mislabelled_recording_is_named(data, output_path, source, target):
    if not (data / source).exists():
        write_clip(data / source, render_clip("live", 4, 3, person=4, width=640))
    (data / source).rename(data / target)
    refusal = get_refusal(data, output_path)
    assert refusal["suspect_recordings"][0] == target and "mislabelled" in refusal["text"]


def test_an_infrared_camera_is_calibrated_without_downloads_other_than_the_encoder(
    encoder_directory, monkeypatch, output_path, tmp_path
):
    def write_grey_clip(name, subject, person):
        frames = render_clip(subject, 20, 10, person=person, width=640)
        return write_clip(tmp_path / "data" / name, map(transforms.simulate_infrared, frames))

    monkeypatch.setenv("EDGED_MODELS", str(encoder_directory))
    live = [write_grey_clip(f"live/{person}", "live", person) for person in (1, 2, 3)]
    attacks = [write_grey_clip(f"spoof/{name}", name, 1) for name in ("print", "tablet")]
    result = run_edged("train", tmp_path / "data", "--out", output_path, "--from-scratch")
    assert result.exit_code == 0, result.output
    assert "another person" in result.stdout and "another type" in result.stdout
    site = Model.load(output_path).site
    assert (site.detector, site.second_opinion, site.veto_threshold) == ("cascade", False, None)
    results = check_files(output_path, live[0] / "3.jpg", attacks[1] / "3.jpg")
    assert [result["ever_live"] for result in results] == [True, False]


def test_a_missing_encoder_is_an_error(data, output_path, weights):
    assert "edged models fetch" in get_error_line("train", data, "--out", output_path)
