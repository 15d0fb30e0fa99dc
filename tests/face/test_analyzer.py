import re
import shutil

import numpy as np
import pytest

from edged.errors import EdgedError
from edged.face.analyzer import FaceAnalyzer
from edged.inference.weights import ENCODER, SILENT_FACE_V1SE, SILENT_FACE_V2, YUNET
from edged.protocol.verdict import Box
from tests.images import get_live_still, render_clip


def test_id_covers_the_detector_and_every_scorer(weights):
    ids = [
        FaceAnalyzer(None, second_opinion, detector).id
        for second_opinion in (True, False)
        for detector in ("yunet", "cascade")
    ]
    assert len(set(ids)) == 4 and all(re.fullmatch("[0-9a-f]{12}", value) for value in ids)
    assert FaceAnalyzer().id == ids[0] and ids[0] in FaceAnalyzer().summary


def test_id_depends_on_the_weights_and_not_on_their_path(weights, tmp_path):
    directory = shutil.copytree(weights, tmp_path / "weights", copy_function=shutil.copyfile)
    assert FaceAnalyzer(weights=directory).id == FaceAnalyzer().id
    shutil.copyfile(directory / SILENT_FACE_V2, directory / SILENT_FACE_V1SE)
    assert FaceAnalyzer(weights=directory).id != FaceAnalyzer().id


@pytest.mark.parametrize(
    ("detector", "second_opinion", "filename", "setting"),
    [
        ("auto", None, YUNET, 'detector = "cascade" and second_opinion = false'),
        ("auto", False, YUNET, 'detector = "cascade" in'),
        ("cascade", None, SILENT_FACE_V2, "set second_opinion = false"),
    ],
)
def test_missing_weights_raise_without_fallback(detector, second_opinion, filename, setting):
    with pytest.raises(EdgedError, match=f"{filename} is missing.*edged models fetch.*{setting}"):
        FaceAnalyzer(None, second_opinion, detector, allow_fallback=False)


def test_explicit_opt_out_needs_no_weights():
    assert FaceAnalyzer(None, False, "cascade", allow_fallback=False).id == FaceAnalyzer().id


def test_a_calibrated_model_runs_as_it_was_validated(site_model, site_weights):
    analyzer = FaceAnalyzer(site_model, weights=site_weights)
    assert analyzer.assurance == "calibrated" and len(analyzer.second_opinion) == 2
    with pytest.raises(EdgedError, match="validated with the second opinion"):
        FaceAnalyzer(site_model, False, weights=site_weights)
    with pytest.raises(EdgedError, match="validated with the detector 'yunet'"):
        FaceAnalyzer(site_model, detector="cascade", weights=site_weights)


@pytest.mark.parametrize("missing", [[YUNET], [ENCODER], [SILENT_FACE_V2, SILENT_FACE_V1SE]])
def test_a_calibrated_model_never_falls_back(site_model, site_weights, tmp_path, missing):
    for path in site_weights.iterdir():
        if path.name not in missing:
            (tmp_path / path.name).symlink_to(path)
    with pytest.raises(EdgedError, match="edged models fetch"):
        FaceAnalyzer(site_model, weights=tmp_path)


def test_starter_model_gives_passive_assurance():
    verdict = FaceAnalyzer().analyze_image(get_live_still())
    assert (verdict.verdict, verdict.assurance) == ("live", "passive")


def test_a_box_selects_one_face_and_must_contain_one(weights):
    halves = [render_clip(subject, 1, width=960)[0][:, 200:680] for subject in ("live", "tablet")]
    frame = np.hstack(halves)
    analyzer = FaceAnalyzer()
    verdict = analyzer.analyze_image(frame)
    live_face, attack_face = sorted(verdict.faces, key=lambda face: face.box.x)
    assert verdict.verdict != "live"
    assert analyzer.analyze_image(frame, live_face.box).verdict == "live"
    assert analyzer.analyze_image(frame, attack_face.box).verdict != "live"
    assert analyzer.analyze_image(frame, Box(0, 440, 90, 90)).reason == "no_face"
