import json
import shutil

import cv2
import numpy as np
import pytest

from edged.datasets.digest import count_training_recordings
from edged.datasets.directories import find_recordings
from edged.inference.model import STARTER_PATH, Model
from edged.inference.weights import YUNET
from edged.training import transforms
from tests.command import get_error_line, run_edged
from tests.images import write_dataset


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data"), frames=3)


def get_verdicts(model, *files):
    output = run_edged("check", "--json", "--no-second-opinion", "--model", model, *files).stdout
    return [json.loads(line)["verdict"] for line in output.splitlines()]


@pytest.mark.parametrize(
    ("recipe", "learner"), [("face", "mlp"), ("face", "svm"), ("paper", "pls")]
)
def test_a_model_from_scratch_learns_its_data(data, tmp_path, recipe, learner):
    out = tmp_path / "m.onnx"
    result = run_edged(
        "train", data, "--out", out, "--recipe", recipe, "--learner", learner, "--members", 6
    )
    assert "held-out recordings" in result.stdout
    person, tablet = get_verdicts(out, data / "live/0/1.jpg", data / "spoof/tablet/0/1.jpg")
    assert person == "live" != tablet
    card = Model.load(out).card
    assert (card.learner, card.members, card.base, card.calibrated) == (learner, 6, None, False)
    assert set(card.rules) == {"yunet", "yunet+second", "cascade", "cascade+second"}


def test_a_seed_repeats_the_model_and_the_features_are_cached(data, tmp_path, monkeypatch):
    def train_model(seed):
        run_edged("train", data, "--out", tmp_path / "m.onnx", "--members", 4, "--seed", seed)
        return Model.load(tmp_path / "m.onnx")

    first = train_model(1)
    monkeypatch.setattr("edged.datasets.directories.read_still", None)
    assert train_model(1).id == first.id
    assert count_training_recordings(first, find_recordings(data)) == 4
    features = np.zeros((1, len(first.face_recipe.get_column_descriptors())), np.float32)
    assert train_model(2).compute_scores(features) != first.compute_scores(features)


def test_few_recordings_build_on_the_starter_and_inherit_its_terms(data, tmp_path):
    output = run_edged("train", data, "--out", tmp_path / "m.onnx", "--general").stdout
    starter, model = Model.load(), Model.load(tmp_path / "m.onnx")
    assert "before, descriptors alone" in output and "after, descriptors alone" in output
    assert not model.calibrated and "passive" in output and model.card.base == starter.id
    assert "evaluation" in starter.card.terms
    assert starter.card.terms in model.card.terms and starter.card.terms in output
    run_edged("train", data, "--out", tmp_path / "again.onnx", "--base", tmp_path / "m.onnx")
    assert Model.load(tmp_path / "again.onnx").card.base == model.id


def test_a_correction_adapts_a_base_model_to_a_new_camera(weights, sample, tmp_path):
    for camera in ("cam03", "cam05"):
        shutil.copytree(sample / camera, tmp_path / "others" / camera)
    base, site = tmp_path / "base.onnx", tmp_path / "site.onnx"
    run_edged("train", tmp_path / "others", "--out", base, "--members", 10, "--general")
    run_edged("train", sample / "nuaa", "--out", site, "--base", base)
    before, after = (
        json.loads(run_edged("evaluate", sample / "nuaa", "--model", model, "--json",
            "--no-attempts", "--no-second-opinion").stdout)["rows"][0]["overall"]["hter"]
        for model in (base, site)
    )  # fmt: skip
    assert not Model.load(base).calibrated
    assert after < before / 2


def test_training_uses_the_configured_weights_directory(data, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / YUNET).write_bytes(b"damaged")
    config = tmp_path / "edged.toml"
    config.write_text('weights = "weights"\n')
    error = get_error_line(
        "train", data, "--out", tmp_path / "m.onnx", "--config", config, "--general"
    )
    assert str(tmp_path / "weights" / YUNET) in error


def test_one_recording_of_each_kind_gives_no_error_rates(tmp_path):
    data = write_dataset(tmp_path / "data", recordings=1, frames=3)
    assert "too few" in run_edged("train", data, "--out", tmp_path / "m.onnx", "--general").stdout


def test_an_infrared_camera_gets_a_model_of_its_own(tmp_path):
    data = write_dataset(tmp_path / "data", frames=3)
    for path in data.rglob("*.jpg"):
        cv2.imwrite(str(path), transforms.simulate_infrared(cv2.imread(str(path))))
    run_edged("train", data, "--out", tmp_path / "m.onnx", "--members", 6)
    assert get_verdicts(STARTER_PATH, data / "live/0/1.jpg") == ["unknown"]
    assert get_verdicts(tmp_path / "m.onnx", data / "live/0/1.jpg") == ["live"]


def test_invalid_data_is_reported_and_the_output_is_unchanged(tmp_path):
    out = tmp_path / "m.onnx"
    out.write_bytes(b"earlier")
    data = write_dataset(tmp_path / "data", recordings=1, frames=3)
    assert "no such directory" in get_error_line("train", tmp_path / "none", "--out", out)
    assert "cannot write" in get_error_line("train", data, "--out", tmp_path / "none" / "m.onnx")
    for path in (data / "spoof").rglob("*.jpg"):
        cv2.imwrite(str(path), np.zeros((99, 99, 3), np.uint8))
    assert "only 0 spoof frames" in get_error_line("train", data, "--out", out, "--general")
    shutil.rmtree(data / "spoof")
    assert "named spoof" in get_error_line("train", data, "--out", out, "--general")
    assert out.read_bytes() == b"earlier"


def test_the_starter_is_small():
    assert STARTER_PATH.stat().st_size <= 5_000_000
