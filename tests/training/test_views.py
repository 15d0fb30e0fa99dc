import cv2
import numpy as np
import pytest

from edged.face.analyzer import FaceAnalyzer
from edged.face.detector import find_faces
from edged.protocol.verdict import Box
from edged.training.views import AUGMENTATIONS, CONDITIONS
from tests.images import read_burst

ATTACK_CONDITIONS = ["backlight", "pink cast (NoIR)", "fisheye", "pillarbox", "face in a corner",
                        "shrunk to 60%, black border", "shrunk to 60%, extended border",
                        "rolled by 30 degrees", "surgical mask"]  # fmt: skip


@pytest.mark.parametrize("name", [*AUGMENTATIONS, *CONDITIONS])
def test_the_box_follows_the_face_and_the_input_is_unchanged(name):
    frame, box = np.zeros((240, 320, 3), np.uint8), Box(190, 50, 80, 100)
    cv2.rectangle(frame, box, (200, 200, 200), -1)
    frame.flags.writeable = False
    for seed in range(4):
        result, moved = (AUGMENTATIONS | CONDITIONS)[name](frame, box, np.random.default_rng(seed))
        x, y = round(moved.x + moved.width / 2), round(moved.y + moved.height / 2)
        assert result.dtype == np.uint8 and result[y, x].mean() > 30


@pytest.mark.parametrize("camera", ["cam03", "cam05", "cam10"])
def test_no_condition_makes_a_recorded_attack_live(weights, sample, camera):
    analyzer, frame = FaceAnalyzer(), read_burst(sample, camera, "spoof")[10]
    box = find_faces(analyzer.detector, frame)[0].box
    for name in ATTACK_CONDITIONS:
        changed, _ = CONDITIONS[name](frame, box, np.random.default_rng(0))
        assert analyzer.analyze_image(changed).verdict != "live", name
