from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from edged.errors import EdgedError
from edged.face.scorers.minifasnet import NETWORKS, MiniFasNetScorer, load_minifasnet_scorers
from edged.imaging.geometry import Face
from edged.inference.weights import SILENT_FACE_V2, YUNET
from edged.protocol.verdict import Box
from tests.images import get_live_still

BOX = Box(200, 60, 70, 90)


def test_logits_equal_those_of_onnxruntime(weights):
    for scorer, filename in zip(load_minifasnet_scorers(weights), NETWORKS, strict=True):
        session = onnxruntime.InferenceSession(weights / filename)
        feed = {session.get_inputs()[0].name: scorer.prepare_input(get_live_still(), BOX)}
        expected = session.run(None, feed)[0][0]
        assert np.allclose(scorer.compute_logits(get_live_still(), BOX), expected, atol=1e-4)


def test_threads_can_share_a_scorer(weights):
    scorer = MiniFasNetScorer(weights / SILENT_FACE_V2)
    faces = [Face(BOX._replace(x=x)) for x in range(0, 400, 10)]
    expected = [scorer.score(get_live_still(), face) for face in faces]
    with ThreadPoolExecutor(4) as executor:
        assert (
            list(executor.map(lambda face: scorer.score(get_live_still(), face), faces)) == expected
        )


@pytest.mark.parametrize("content", ["empty", "truncated", "another network"])
def test_damaged_weights_raise_one_error(weights, tmp_path, content):
    data = {
        "empty": b"",
        "truncated": (weights / SILENT_FACE_V2).read_bytes()[:100_000],
        "another network": (weights / YUNET).read_bytes(),
    }
    (tmp_path / SILENT_FACE_V2).write_bytes(data[content])
    with pytest.raises(EdgedError, match="damaged"):
        MiniFasNetScorer(tmp_path / SILENT_FACE_V2)
