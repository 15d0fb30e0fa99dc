import shutil

import pytest

from edged.config import Camera, Config
from edged.doctor.models import check_models, check_weights
from edged.inference.weights import SILENT_FACE_V2, YUNET


@pytest.mark.parametrize(
    ("settings", "expected_grade"),
    [
        ({}, "FAIL"),
        ({"detector": "yunet", "second_opinion": False}, "FAIL"),
        ({"detector": "cascade", "second_opinion": True}, "FAIL"),
        ({"detector": "cascade", "second_opinion": False}, "ok"),
    ],
)
def test_missing_weights_fail_if_the_config_requires_them(settings, expected_grade):
    assert next(check_weights(Config(**settings))).grade == expected_grade


def test_corrupt_weights_are_named(tmp_path, weights):
    for path in weights.glob("*.onnx"):
        shutil.copyfile(path, tmp_path / path.name)
    (tmp_path / SILENT_FACE_V2).write_bytes(b"truncated")
    finding = next(check_weights(Config(weights=tmp_path)))
    assert finding.grade == "FAIL" and "models fetch" in finding.fix
    assert SILENT_FACE_V2 in finding.text and YUNET not in finding.text


def test_invalid_model_file_is_named(tmp_path, weights):
    (tmp_path / "site.onnx").write_text("no model")
    [finding] = check_models(Config(model=tmp_path / "site.onnx"))
    assert finding.grade == "FAIL" and "site.onnx" in finding.text


@pytest.mark.parametrize(
    ("rotate", "expected_grade", "expected_text"),
    [(0, "ok", "is calibrated"), (180, "warn", "rotate = 180")],
)
def test_calibrated_model_must_match_its_camera(
    site_model, site_weights, rotate, expected_grade, expected_text
):
    cameras = (Camera(0, rotate=rotate, model=site_model),)
    [finding] = check_models(Config(weights=site_weights, cameras=cameras))
    assert finding.grade == expected_grade and expected_text in finding.text
