"""The second opinion: Silent-Face's two MiniFASNet networks (Minivision, Apache-2.0)."""

import hashlib
import threading
from pathlib import Path

import cv2
import numpy as np

from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import Face, fit_window
from edged.inference.runtime import open_model_file
from edged.inference.weights import SILENT_FACE_V1SE, SILENT_FACE_V2
from edged.protocol.verdict import Box

NETWORKS = {SILENT_FACE_V2: ("minifasnet_v2", 2.7), SILENT_FACE_V1SE: ("minifasnet_v1se", 4.0)}
"""Weights file name -> (scorer name, crop size in face boxes)."""

INPUT_SIZE = 80  # pixels


class MiniFasNetScorer:
    """One MiniFASNet network.

    It runs on `cv2.dnn`, which fuses PReLU into the convolutions and so takes half of
    onnxruntime's time. A `cv2.dnn.Net` holds its activations, so calls are serialized.
    """

    max_age = 1.0

    def __init__(self, path: Path) -> None:
        self.name, self._crop_scale = NETWORKS[path.name]
        self._lock = threading.Lock()
        with open_model_file(path, "Silent-Face's weights") as graph:
            self.id = hashlib.sha256(graph).hexdigest()
            self._network = cv2.dnn.readNetFromONNX(np.frombuffer(graph, np.uint8))
            compute_log_odds(self.run_network(np.zeros((1, 3, INPUT_SIZE, INPUT_SIZE), np.float32)))

    def prepare_input(self, frame: Image, box: Box) -> Floats:
        """Return the 1x3x80x80 BGR tensor in [0, 255]. As in training, it is not anti-aliased."""
        scale = self._crop_scale
        left, top, width, height = fit_window(frame, box, scale * box.width, scale * box.height)
        crop = cv2.resize(frame[top : top + height, left : left + width], (INPUT_SIZE, INPUT_SIZE))
        return np.ascontiguousarray(crop.transpose(2, 0, 1)[None], np.float32)

    def run_network(self, tensor: Floats) -> Floats:
        """Return the logits of (print, live, screen) for a tensor from `prepare_input`."""
        with self._lock:
            self._network.setInput(tensor)
            return np.array(self._network.forward()[0], np.float32)

    def compute_logits(self, frame: Image, box: Box) -> Floats:
        """Return the logits of (print, live, screen) for the face in `box`."""
        return self.run_network(self.prepare_input(frame, box))

    def score(self, frame: Image, face: Face) -> float:
        return compute_log_odds(self.compute_logits(frame, face.box))


def load_minifasnet_scorers(directory: Path) -> tuple[MiniFasNetScorer, ...]:
    """Load both networks from the weights `directory`."""
    return tuple(MiniFasNetScorer(directory / filename) for filename in NETWORKS)


def compute_log_odds(logits: Floats) -> float:
    """Return the log-odds of the live class for logits of shape (3,), or their mean for Nx3."""
    printed, live, screen = logits.T
    return float(np.mean(live - np.logaddexp(printed, screen)))


def compute_silent_face_margin(logits: Floats) -> float:
    """Return Silent-Face's own decision for both networks' 2x3 logits, in [-1, 1]; > 0 is live.

    It is the live class's mean softmax probability minus that of the likelier attack class.
    """
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    printed, live, screen = (exponentials / exponentials.sum(1, keepdims=True)).mean(0)
    return float(live - max(printed, screen))
