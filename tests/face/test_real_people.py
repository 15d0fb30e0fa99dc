"""Cameras and people that differ from the upright, well-lit case."""

import math

import cv2
import numpy as np
import pytest

import edged
from edged.face.analyzer import FaceAnalyzer
from edged.face.detector import estimate_rotation, find_faces
from edged.face.view import find_content, normalize_view
from edged.imaging.geometry import Face, fit_window, get_centre, get_size
from edged.protocol.verdict import Box
from edged.training.views import CONDITIONS
from tests.images import read_burst

MASK_POLYGON = np.array(
    [(0, 0.52), (0.5, 0.46), (1, 0.52), (0.92, 0.88), (0.5, 1.04), (0.08, 0.88)]
)


@pytest.fixture
def analyzer(weights):
    return FaceAnalyzer()


@pytest.fixture
def live_frames(sample):
    return read_burst(sample, "cam10", "live")


def run_frames(analyzer, frames, fps=30):
    liveness = edged.Liveness.from_analyzer(analyzer)
    return [liveness.update(frame, index / fps) for index, frame in enumerate(frames)]


def get_reasons(verdicts):
    return {verdict.reason for verdict in verdicts}


def count_tracks(verdicts):
    return len({face.track for verdict in verdicts for face in verdict.faces})


def roll_frame(frame, degrees):
    transform = cv2.getRotationMatrix2D((frame.shape[1] / 2, frame.shape[0] / 2), -degrees, 1)
    return cv2.warpAffine(frame, transform, frame.shape[1::-1])


@pytest.mark.parametrize("colour", [(230, 200, 160), (240, 240, 240)], ids=["blue", "white"])
def test_a_masked_face_keeps_its_track(analyzer, live_frames, colour):
    frames = []
    for frame in live_frames:
        box = np.array(find_faces(analyzer.detector, frame)[0].box)
        polygon = np.int32(box[:2] + MASK_POLYGON * box[2:])
        frames.append(cv2.fillPoly(frame.copy(), [polygon], colour))
    verdicts = run_frames(analyzer, frames, fps=20)
    assert count_tracks(verdicts) == 1
    assert verdicts[-1].reason in ("live", "face_covered")


@pytest.mark.parametrize("degrees", [-30, 30, 45])
def test_a_rolled_recording_is_judged_as_an_upright_one(analyzer, sample, live_frames, degrees):
    verdicts = run_frames(analyzer, [roll_frame(frame, degrees) for frame in live_frames], fps=20)
    assert (verdicts[-1].verdict, count_tracks(verdicts)) == ("live", 1)
    attack_frames = [roll_frame(frame, degrees) for frame in read_burst(sample, "cam10", "spoof")]
    assert "live" not in get_reasons(run_frames(analyzer, attack_frames, fps=20))


def test_removing_a_roll_restores_the_image():
    frame = cv2.GaussianBlur(
        np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8), (0, 0), 3
    )
    face = Face(Box(70, 70, 60, 60), roll=math.radians(40))
    upright, upright_face = normalize_view(roll_frame(frame, 40), face)
    assert (get_centre(upright_face.box), upright_face.roll) == ((100, 100), 0)
    assert cv2.absdiff(upright, frame)[70:130, 70:130].max() <= 2


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_sideways_camera_is_told_to_rotate(analyzer, live_frames, quarter_turns):
    frames = [np.rot90(frame, quarter_turns).copy() for frame in live_frames[:10]]
    assert get_reasons(run_frames(analyzer, frames)) == {"rotate"}
    assert analyzer.analyze_image(frames[0]).reason == "rotate"
    assert estimate_rotation(analyzer.detector, frames[0]) == 90 * quarter_turns


@pytest.mark.parametrize("gain", [0, 0.3, 0.7])
def test_a_flickering_feed_is_judged_on_its_bright_frames(analyzer, sample, live_frames, gain):
    def flicker(frames):
        return [np.uint8(f * gain) if index % 2 else f for index, f in enumerate(frames)]

    attack_frames = read_burst(sample, "cam10", "spoof")
    dark_frames = [np.zeros_like(live_frames[0])] * 10
    for later_frames in (flicker(attack_frames), dark_frames):
        verdicts = run_frames(analyzer, flicker(live_frames) + later_frames)
        assert get_reasons(verdicts[26:30]) == {"live"}
        assert "live" not in get_reasons(verdicts[38:])


@pytest.mark.parametrize("kind", ["live", "spoof"])
@pytest.mark.parametrize("padding", [0, 100])
def test_a_face_without_context_is_too_close(analyzer, sample, kind, padding):
    frames = read_burst(sample, "cam10", kind)[:10]
    box = find_faces(analyzer.detector, frames[0])[0].box
    left, top, width, height = fit_window(frames[0], box, 1.15 * get_size(box), 1.3 * get_size(box))
    crops = [frame[top : top + height, left : left + width] for frame in frames]
    padded = [np.pad(crop, [(0, 0), (padding, padding), (0, 0)]) for crop in crops]
    reasons = get_reasons(run_frames(analyzer, padded))
    assert "too_close" in reasons and not reasons & {"live", "spoof"}


@pytest.mark.parametrize("level", [0, 16, 128])
def test_bars_around_the_frame_do_not_change_the_verdict(analyzer, live_frames, level):
    def pad(frame):
        return np.pad(frame, [(0, 0), (150, 150), (0, 0)], constant_values=level)

    assert find_content(pad(live_frames[0]), Box(400, 200, 99, 99)) == (152, 0, 636, 480)
    assert run_frames(analyzer, map(pad, live_frames))[-1].verdict == "live"


def test_a_bezel_on_one_side_is_not_padding(live_frames):
    frame = np.pad(live_frames[0], [(0, 0), (150, 30), (0, 0)])
    assert find_content(frame, Box(400, 200, 99, 99)) == (0, 0, 820, 480)


def apply_condition(analyzer, frames, condition):
    box = find_faces(analyzer.detector, frames[0])[0].box
    return [CONDITIONS[condition](frame, box, None)[0] for frame in frames]


@pytest.mark.parametrize("camera", ["cam05", "cam10"])
@pytest.mark.parametrize(
    "condition",
    [
        "backlight",
        "pink cast (NoIR)",
        "fisheye",
        "shrunk to 60%, black border",
        "shrunk to 60%, extended border",
    ],
)
def test_no_light_colour_lens_or_distance_makes_an_attack_live(analyzer, sample, camera, condition):
    frames = apply_condition(analyzer, read_burst(sample, camera, "spoof"), condition)
    verdicts = run_frames(analyzer, frames, fps=20)
    assert "live" not in get_reasons(verdicts) and verdicts[-1].score < 0.5


@pytest.mark.parametrize("condition", ["fisheye", "pink cast (NoIR)"])
def test_a_lens_or_a_tint_does_not_interrupt_live(analyzer, live_frames, condition):
    verdicts = run_frames(analyzer, apply_condition(analyzer, live_frames, condition), fps=20)
    assert count_tracks(verdicts) == 1 and get_reasons(verdicts[-10:]) == {"live"}


def test_a_hand_held_camera_does_not_interrupt_live(analyzer, live_frames):
    frames = [
        np.roll(frame, (round(12 * math.sin(index / 2)), round(20 * math.sin(index / 3))), (0, 1))
        for index, frame in enumerate(live_frames)
    ]
    verdicts = run_frames(analyzer, frames)
    assert count_tracks(verdicts) == 1 and get_reasons(verdicts[-8:]) == {"live"}


@pytest.mark.parametrize(
    ("fps", "expected"), [(10, "unsteady"), (1.1, "low_frame_rate"), (0.8, "low_frame_rate")]
)
def test_collecting_gives_way_to_its_cause_within_two_seconds(analyzer, live_frames, fps, expected):
    jumping = [np.roll(frame, 150 * (index % 2), 1) for index, frame in enumerate(live_frames)]
    verdicts = run_frames(analyzer, jumping[: math.ceil(2 * fps) + 3], fps)
    assert verdicts[0].reason == "collecting"
    assert get_reasons(verdicts[math.floor(2 * fps) :]) == {expected}
    assert verdicts[-1].faces[0].reason == expected


def test_a_gap_in_the_feed_is_not_reported_as_an_unsteady_face(analyzer, live_frames):
    liveness = edged.Liveness.from_analyzer(analyzer)
    times = [0.0, 0.05, 1.85, 1.9, 1.95]
    verdicts = [liveness.update(f, t) for f, t in zip(live_frames, times, strict=False)]
    assert get_reasons(verdicts[2:]) == {"low_frame_rate"}
