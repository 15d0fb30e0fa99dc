import cv2
import numpy as np
import pytest

import edged
from edged.face.analyzer import FaceAnalyzer
from edged.imaging.limits import TooLargeError
from edged.protocol.verdict import Reason, Verdict
from edged.service.checking import check_file, summarize_clip
from tests.images import get_live_still, read_burst, render_clip, write_video

LIVE, SPOOF = Verdict("live", Reason.LIVE, 0.9), Verdict("spoof", Reason.SPOOF, 0.1)
DARK, EMPTY = Verdict("unknown", Reason.TOO_DARK), Verdict("unknown", Reason.NO_FACE)


@pytest.mark.parametrize(
    ("timed_verdicts", "expected"),
    [
        ([(0, LIVE), (0.1, LIVE), (0.2, LIVE), (0.3, SPOOF), (0.8, DARK)], ("spoof", True)),
        ([(0, LIVE), (0.5, SPOOF)], ("spoof", True)),
        ([(0, LIVE), (60, SPOOF), (61, SPOOF)], ("spoof", True)),
        ([(0, DARK), (1, DARK), (2, LIVE), (2.1, DARK)], ("live", True)),
        ([(0, EMPTY), (1, EMPTY), (2, DARK)], ("too_dark", False)),
    ],
    ids=["by time", "tie", "a gap holds no verdict", "unknown does not compete", "informative"],
)
def test_a_clip_is_summarised_by_duration(timed_verdicts, expected):
    verdict, ever_live = summarize_clip(timed_verdicts)
    assert (verdict.reason, ever_live) == expected
    assert verdict.frames == len(timed_verdicts)


@pytest.mark.parametrize("form", ["array", "path", "bytes"])
def test_a_box_selects_one_face_in_the_pixels_of_the_original(weights, sample, tmp_path, form):
    pair = np.hstack([read_burst(sample, "cam10", kind)[15] for kind in ("live", "spoof")])
    pair = cv2.resize(pair, None, fx=2, fy=2)
    cv2.imwrite(tmp_path / "pair.png", pair)
    path = tmp_path / "pair.png"
    image = {"array": pair, "path": str(path), "bytes": path.read_bytes()}[form]
    verdict = edged.check_image(image)
    assert verdict.verdict != "live" and verdict.assurance == "passive"
    left_box, right_box = sorted(face.box for face in verdict.faces)
    assert right_box.x > pair.shape[1] / 2
    selected = edged.check_image(image, left_box)
    assert selected.verdict == "live"
    assert selected.faces[0].box == pytest.approx(left_box, abs=40)
    assert edged.check_image(image, list(right_box)).score < 0.5
    assert edged.check_image(image, (10, 10, 200, 200)).verdict == "unknown"


@pytest.mark.parametrize(
    "box", [(1, 2, 3), (1, 2, 0, 4), (1, 2, np.nan, 4), "a,b,c,d", 5, (900, 0, 50, 50)], ids=str
)
def test_an_invalid_box_is_refused(box):
    with pytest.raises(edged.EdgedError, match="box"):
        edged.check_image(get_live_still(), box)


def test_an_uploaded_clip_is_checked_within_its_limits(tmp_path):
    data = write_video(tmp_path / "clip.avi", render_clip("live", 15)).read_bytes()
    analyzer = FaceAnalyzer()
    assert check_file(analyzer, data, max_seconds=1).verdict.frames == 15
    with pytest.raises(TooLargeError, match=r"upload: .* 0\.2 s"):
        check_file(analyzer, data, name="upload", max_seconds=0.2)
    with pytest.raises(edged.EdgedError, match="not a single image"):
        edged.check_image(data)
