import os
from pathlib import Path

import numpy as np
import pytest

from edged.errors import EdgedError
from edged.training.fingerprint.data import find_fingers
from edged.training.fingerprint.trainer import FingerprintSettings, FingerprintTraining
from tests import scans


def summarize_fingers(root, *names):
    for name in (*names, "elsewhere/live/0.png", "elsewhere/spoof/0.png"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    fingers = find_fingers(root)
    assert len({finger.name for finger in fingers}) == len(fingers)
    return [(f.person, f.attack, len(f.files)) for f in fingers if f.camera != "elsewhere"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["live/1_1.png", "live/1_2.png", "live/11_1.bmp"], [("/1", "", 2), ("/11", "", 1)]),
        (["Live/thumb_01.png", "Live/Thumb (2).TIF"], [("/thumb", "", 2)]),
        (["live/ann/1.png", "live/ann/2.png"], [("/ann", "", 2)]),
        (["live/ann/a_1.png", "live/bo/a_1.png"], [("/ann/a", "", 1), ("/bo/a", "", 1)]),
        (["live/1.png", "live/2.png"], [("", "", 1), ("", "", 1)]),
        (["live/7_1.png", "spoof/Wood Glue/7_1.png"], [("/7", "", 1), ("/7", "woodglue", 1)]),
        (["spoof/ann/1.png", "spoof/ann/2.png"], [("/ann", "", 2)]),
        (["spoof/latex/ann/1.png"], [("/ann", "latex", 1)]),
        (["a/live/1_1.png", "b/live/1_1.png"], [("a/1", "", 1), ("b/1", "", 1)]),
        (["live/clip.mp4", "live/._1_1.png", "live/notes.txt"], []),
    ],
)
def test_fingers_and_materials_are_parsed_from_paths(tmp_path, names, expected):
    assert summarize_fingers(tmp_path, *names) == expected


def create_training(root, **settings):
    return FingerprintTraining(find_fingers(root), FingerprintSettings(**settings))


def test_invalid_scans_are_excluded_and_named(tmp_path):
    scans.write_dataset(tmp_path, range(4))
    (tmp_path / "live/0_7.png").write_bytes(b"half")
    (tmp_path / "live/0_8.png").write_bytes(scans.encode_image(scans.render_scan(size=(100, 100))))
    (tmp_path / "live/0_9.png").write_bytes(scans.encode_image(scans.render_scan(radius=0)))
    training = create_training(tmp_path)
    card = training.fit_model().card
    assert (card.data.live_frames, card.data.live_recordings) == (12, 4)
    assert (card.sensor.width, card.sensor.height, card.sensor.materials) == (128, 144, ("latex",))
    assert "Left out 2" in training.notes[0] and "0_7.png" in training.notes[0]
    assert [t.verdict.reason for t in training.held_out_trials].count("blank_scan") == 1


def test_two_sensors_are_an_error(tmp_path):
    scans.write_scans(scans.write_dataset(tmp_path, range(4)) / "live/other", size=(100, 120))
    with pytest.raises(EdgedError, match=r"one sensor, but .*other.* is 100x120"):
        create_training(tmp_path)


def test_too_few_scans_are_an_error(tmp_path):
    scans.write_scans(tmp_path / "live")
    scans.write_scans(tmp_path / "spoof", "latex", range(1), 2)
    with pytest.raises(EdgedError, match="only 2 spoof scans"):
        create_training(tmp_path)


@pytest.mark.parametrize("name", ["{}{}.png", "scan_{}{}.png", "one/{}{}.png"])
def test_names_without_finger_ids_give_a_warning(tmp_path, name):
    scans.write_scans(tmp_path / "live", None, range(3), 1, name=name)
    scans.write_scans(tmp_path / "spoof", "latex", range(3), 1, name=name)
    assert create_training(tmp_path).format_summary().count("held-out figures are too good") == 2


def test_cross_validation_does_not_leak_finger_identity(tmp_path):
    """The classes are alike, and each finger's scans are copies of one another."""
    for finger in range(24):
        for impression in range(3):
            path = tmp_path / ("live", "spoof")[finger % 2] / f"{finger}_{impression}.png"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(scans.encode_image(scans.render_scan(finger=finger)))
    trials = create_training(tmp_path).held_out_trials
    assert np.mean([t.recording.live == (t.verdict.verdict == "live") for t in trials]) < 0.75


def test_a_seed_gives_one_model_and_nothing_is_cached(tmp_path):
    scans.write_dataset(tmp_path)
    first, repeated, other = (
        create_training(tmp_path, seed=seed).fit_model(validate=False) for seed in (1, 1, 2)
    )
    assert first.graph == repeated.graph
    rows = create_training(tmp_path).features
    assert not np.array_equal(first.compute_scores(rows), other.compute_scores(rows))
    cached_files = [
        path for path in Path(os.environ["XDG_CACHE_HOME"]).rglob("*") if path.is_file()
    ]
    assert {path.name for path in cached_files} <= {".gitignore"}
