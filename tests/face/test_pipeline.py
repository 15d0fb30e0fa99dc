"""The pipeline, on the simulated scene and on real recordings."""

import cv2
import numpy as np
import pytest

import edged
from edged.demo import scene
from edged.face.analyzer import FaceAnalyzer
from edged.face.detector import find_faces
from edged.imaging.geometry import crop_square, get_size
from edged.protocol.verdict import Box
from edged.training import transforms
from tests.images import get_live_still, read_burst, render_clip


def run_frames(liveness, frames, start=0.0, fps=30):
    return [liveness.update(frame, start + index / fps) for index, frame in enumerate(frames)]


def get_states(verdicts):
    return {verdict.verdict for verdict in verdicts}


@pytest.fixture(params=["cascade", "yunet", "second opinion"])
def liveness(request):
    if request.param != "cascade":
        request.getfixturevalue("weights")
    return edged.Liveness(second_opinion=request.param == "second opinion")


@pytest.mark.parametrize("camera", ["cam05", "cam10"])
@pytest.mark.parametrize("fps", [5, 30])
def test_a_live_person_passes(liveness, sample, camera, fps):
    assert "live" in get_states(
        run_frames(liveness, read_burst(sample, camera, "live")[:: 30 // fps], fps=fps)
    )


@pytest.mark.parametrize("camera", ["cam03", "cam05", "cam10"])
def test_an_attack_is_never_live(liveness, sample, camera):
    assert "live" not in get_states(run_frames(liveness, read_burst(sample, camera, "spoof") * 3))


def test_a_photo_that_replaces_a_live_face_is_not_live_after_300_ms(liveness, sample):
    assert run_frames(liveness, read_burst(sample, "cam10", "live"))[-1].verdict == "live"
    assert "live" not in get_states(
        run_frames(liveness, read_burst(sample, "cam10", "spoof"), 1.0)[8:]
    )


@pytest.mark.parametrize("width", [130, 44], ids=["large", "tiny"])
def test_a_live_face_beside_a_photo_is_not_live_unless_a_zone_excludes_it(weights, sample, width):
    attack = read_burst(sample, "cam05", "spoof")[0]
    (face,) = find_faces(FaceAnalyzer().detector, attack)
    photo = crop_square(
        attack, face.box, 1.6, side := round(1.6 * get_size(face.box) * width / face.box.width)
    )
    frames = []
    for frame in read_burst(sample, "cam10", "live"):
        frames.append(cv2.copyMakeBorder(frame, 0, 0, 0, 260, cv2.BORDER_REPLICATE))
        frames[-1][:side, 650 : 650 + side] = photo
    verdicts = run_frames(edged.Liveness(), frames)
    assert "live" not in get_states(verdicts)
    assert max(len(verdict.faces) for verdict in verdicts) == 2
    assert "live" in get_states(
        run_frames(edged.Liveness.from_analyzer(FaceAnalyzer(), Box(0, 0, 0.7, 1)), frames)
    )


@pytest.mark.parametrize("buffers", [1, 4])
def test_a_frozen_feed_ends_live(liveness, sample, buffers):
    frames = read_burst(sample, "cam10", "live")
    assert run_frames(liveness, frames)[-1].verdict == "live"
    after = run_frames(liveness, frames[-buffers:] * (60 // buffers), 1.0)
    assert {verdict.reason for verdict in after[15:]} == {"frozen"}


@pytest.mark.parametrize(("level", "expected"), [(0, "no_face"), (16, "no_face"), (128, "frozen")])
def test_a_repeated_empty_frame_is_frozen_unless_it_is_black(level, expected):
    frames = [np.full((120, 160, 3), level, np.uint8)] * 14
    assert run_frames(edged.Liveness(), frames, fps=2)[-1].reason == expected


def test_a_model_change_discards_the_evidence(sample):
    liveness, frames = edged.Liveness(), read_burst(sample, "cam10", "live")
    assert run_frames(liveness, frames[:-1])[-1].verdict == "live"
    liveness.set_analyzer(FaceAnalyzer())
    verdict = liveness.update(frames[-1], 29 / 30)
    assert (verdict.reason, verdict.frames) == ("collecting", 1)


def test_a_repeated_frame_is_never_live(liveness, sample):
    assert "live" not in get_states(
        run_frames(liveness, read_burst(sample, "cam10", "live")[:1] * 60)
    )


@pytest.mark.parametrize(
    ("transform", "reason"),
    [
        (transforms.simulate_infrared, "no_colour"),
        (lambda frame: transforms.adjust_tone(frame, 0.1), "too_dark"),
        (lambda frame: transforms.blur_image(frame, 9), "blurred"),
        (lambda frame: cv2.resize(frame, None, fx=0.2, fy=0.2), "too_small"),
    ],
)
def test_a_poor_image_reports_its_quality_problem(weights, sample, transform, reason):
    verdicts = run_frames(edged.Liveness(), map(transform, read_burst(sample, "cam10", "live")))
    assert get_states(verdicts) == {"unknown"}
    assert reason in {verdict.reason for verdict in verdicts}


def test_a_face_in_profile_is_turned_away(weights, sample):
    verdicts = run_frames(edged.Liveness(), read_burst(sample, "cam03", "live"))
    assert "turned_away" in {verdict.reason for verdict in verdicts}
    assert "spoof" not in get_states(verdicts)


def test_the_second_opinion_runs_about_once_a_second_and_on_request(weights, sample, monkeypatch):
    liveness, calls = edged.Liveness(), []
    scorer_class = type(liveness.judge.second_opinion[0])
    score = scorer_class.score
    monkeypatch.setattr(scorer_class, "score", lambda *args: calls.append(1) or score(*args))
    frames = read_burst(sample, "cam05", "live")
    assert run_frames(liveness, frames * 3)[-1].verdict == "live"
    assert 3 <= len(calls) / 2 <= 7
    liveness.request_refresh(2.99)
    calls.clear()
    run_frames(liveness, frames[:1], 3.0)
    assert (len(calls), liveness.get_verdict_since(2.99).verdict) == (2, "unknown")
    run_frames(liveness, frames[1:12], 3.04)
    assert liveness.get_verdict_since(2.99).verdict == "live"


def test_a_face_that_fades_in_slowly_is_found():
    liveness, empty = edged.Liveness(), cv2.resize(scene.render_empty_still(), (480, 270))
    fading = (cv2.addWeighted(get_live_still(), t, empty, 1 - t, 0) for t in np.linspace(0, 1, 45))
    assert run_frames(liveness, fading)[-1].faces


def test_boxes_are_in_the_callers_pixels_and_a_new_size_resets_the_evidence():
    liveness = edged.Liveness()
    small = run_frames(liveness, render_clip("live", 15))[-1]
    large = liveness.update(cv2.resize(render_clip("live", 15)[-1], None, fx=4, fy=4), 0.5)
    assert small.frames > 10 and large.frames == 1
    assert np.allclose(np.array(large.faces[0].box) / 4, small.faces[0].box, atol=15)


def test_grey_and_bgra_frames_are_read():
    liveness = edged.Liveness()
    assert (
        liveness.update(cv2.cvtColor(get_live_still(), cv2.COLOR_BGR2GRAY), 0).reason == "no_colour"
    )
    assert (
        liveness.update(cv2.cvtColor(get_live_still(), cv2.COLOR_BGR2BGRA), 1).reason
        == "collecting"
    )


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3000, 3), (4000, 1, 3), (33, 5, 3)])
def test_frames_of_any_shape_are_accepted(liveness, shape):
    assert liveness.update(np.zeros(shape, np.uint8), 0).reason == "no_face"


@pytest.mark.parametrize(
    "frame",
    [None, "a.jpg", np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8), np.zeros(9, np.uint8)],
)
def test_an_invalid_frame_raises_and_discards_the_evidence(frame):
    liveness = edged.Liveness()
    run_frames(liveness, render_clip("live", 9))
    with pytest.raises(edged.EdgedError, match="uint8 array"):
        liveness.update(frame, 0.3)
    assert liveness.update(get_live_still(), 0.33).frames == 1
