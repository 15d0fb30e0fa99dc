"""Files of the first release, 0032205, open whole.

That release's `edged record` and `edged train --base` made `released/` from the simulated scene.
"""

import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from edged import config
from edged.datasets import directories
from edged.face.analyzer import FaceAnalyzer
from edged.inference.card import Rule, TrainingSummary
from edged.inference.model import Model
from edged.protocol.verdict import Box

RELEASED = Path(__file__).resolve().parent / "released"
FACE_BOX = Box(55, 35, 60, 70)
# The scores that the release itself gives to FACE_BOX in each frame.
EXPECTED_SCORES = [[7.5950165, 6.769575, 7.0822964], [-4.0665703, -3.4750705, -3.9809957]]


@pytest.fixture(scope="module")
def recordings():
    return directories.find_recordings(RELEASED / "recordings")


def test_recordings_keep_their_labels_and_timestamps(recordings):
    labels = [(recording.camera, recording.live, recording.attack) for recording in recordings]
    assert labels == [("door", True, ""), ("door", False, "tablet")]
    for recording in recordings:
        timestamps = [seconds for _, seconds, _ in directories.read_recording(recording)]
        assert timestamps == pytest.approx([0, 0.1, 0.2], abs=1e-3)


def test_a_format_1_model_keeps_its_card_and_scores(recordings):
    model = Model.load(RELEASED / "site.onnx")
    assert (model.id, model.card.base) == ("06789b83f77c", "b7874c5efa38")
    assert model.card.rules["yunet+second"] == Rule(0.5, 2.5, 0.2)
    assert model.card.calibrated and not model.calibrated  # It was never validated.
    assert model.card.data == TrainingSummary(1, 1, 1, 3, 3)
    for recording, expected in zip(recordings, EXPECTED_SCORES, strict=True):
        frames = [frame for _, _, frame in directories.read_recording(recording)]
        features = np.array(
            [model.face_recipe.extract_features(frame, FACE_BOX) for frame in frames]
        )
        assert model.compute_scores(features) == pytest.approx(expected, abs=0.01)


def test_a_format_1_model_classifies_its_recordings(recordings):
    analyzer = FaceAnalyzer(RELEASED / "site.onnx")
    live, attack = (
        analyzer.analyze_image(next(directories.read_recording(each))[2]).verdict
        for each in recordings
    )
    assert live == "live" != attack


def test_every_key_of_a_config_keeps_its_value():
    def encode_path(path):
        return str(path.relative_to(RELEASED))

    def select_keys(actual, expected):
        if isinstance(expected, dict):
            return {key: select_keys(actual[key], value) for key, value in expected.items()}
        if isinstance(expected, list):
            return [select_keys(*pair) for pair in zip(actual, expected, strict=True)]
        return actual

    expected = tomllib.loads((RELEASED / "edged.toml").read_text())
    actual = msgspec.to_builtins(config.load_config(RELEASED / "edged.toml"), enc_hook=encode_path)
    assert select_keys(actual, expected) == expected
