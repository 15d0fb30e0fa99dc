import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.errors import EdgedError
from edged.face.detector import find_faces, open_detector, redetect_face
from edged.imaging.geometry import compute_iou, crop_square, fit_window
from edged.inference.weights import YUNET
from edged.protocol.verdict import Box
from tests.images import draw_image, get_live_still, read_burst


def test_yunet_agrees_with_opencvs_own_decoding(weights):
    frame = cv2.resize(get_live_still(), (320, 180))
    expected = cv2.FaceDetectorYN.create(str(weights / YUNET), "", (320, 180)).detect(frame)[1]
    (actual,) = open_detector("yunet", weights).detect_full_frame(frame)
    assert compute_iou(actual.box, Box(*expected[0, :4])) > 0.9


@pytest.mark.parametrize("camera", ["cam05", "cam10"])
def test_both_detectors_give_boxes_of_one_geometry(weights, sample, camera):
    frame = read_burst(sample, camera, "live")[15]
    (a,), (b,) = (find_faces(open_detector(name, weights), frame) for name in ("yunet", "cascade"))
    assert compute_iou(a.box, b.box) > 0.65


def test_a_face_is_followed_as_it_moves_and_lost_when_it_goes(tmp_path):
    cascade = open_detector("auto", tmp_path)
    (face,) = find_faces(cascade, get_live_still())
    moved = redetect_face(cascade, np.roll(get_live_still(), 10, axis=1), face.box)
    assert moved.box.x - face.box.x == pytest.approx(10, abs=5)
    assert redetect_face(cascade, np.zeros_like(get_live_still()), face.box) is None


def test_missing_or_damaged_weights_are_named(tmp_path):
    with pytest.raises(EdgedError, match="edged models fetch"):
        open_detector("yunet", tmp_path)
    (tmp_path / YUNET).write_text("<html>not found</html>")
    with pytest.raises(EdgedError, match="not YuNet's weights"):
        open_detector("auto", tmp_path)


@given(st.floats(-200, 900), st.floats(-200, 900), st.floats(1, 2000))
def test_a_window_always_lies_inside_the_frame(x, y, side):
    left, top, width, height = fit_window(np.empty((480, 640)), Box(x, y, 50, 60), side, side)
    assert 0 <= left < left + width <= 640 and 0 <= top < top + height <= 480
    assert width == height


@given(draw_image((3,), min_size=2, max_size=90), st.floats(0, 1), st.floats(1, 120))
def test_a_square_is_the_mean_of_nine_samples_a_pixel(frame, position, side):
    box = Box(position * frame.shape[1], position * frame.shape[0], side, side)
    left, top, length, _ = fit_window(frame, box, side, side)
    indices = ((np.arange(48) + 0.5) * length / 48 + 1e-9).astype(int)
    samples = frame[top + indices][:, left + indices].reshape(16, 3, 16, 3, 3)
    assert np.array_equal(crop_square(frame, box, 1, 16), np.rint(samples.mean((1, 3))))
