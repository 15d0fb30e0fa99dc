"""The image encoder: DINOv2-S, truncated and quantized by `edged models fetch`."""

import hashlib
from pathlib import Path

import numpy as np

from edged.imaging.arrays import Floats, Image
from edged.inference.runtime import is_installed, open_model_file, open_session
from edged.inference.weights import ENCODER

INPUT_SIZE = 112
"""The side of the square input, in pixels."""
EMBEDDING_WIDTH = 384
FEATURE_BLOCKS = (4, 6, 8, 10)
"""The features are the class token and the mean patch token after each of these blocks."""
FEATURE_COUNT = 2 * len(FEATURE_BLOCKS) * EMBEDDING_WIDTH


class Encoder:
    """Maps a square crop to general image features. Threads may share one instance."""

    def __init__(self, weights_directory: Path) -> None:
        is_installed(weights_directory, [ENCODER], required=True)
        with open_model_file(weights_directory / ENCODER, "the DINOv2 encoder") as graph:
            self.id = hashlib.sha256(graph).hexdigest()[:12]
            self._session = open_session(graph)
            self.encode_crop(np.zeros((INPUT_SIZE, INPUT_SIZE, 3), np.uint8))

    def encode_crop(self, crop: Image) -> Floats:
        """Return float32 (FEATURE_COUNT,) for a uint8 BGR crop of (INPUT_SIZE, INPUT_SIZE, 3)."""
        features: Floats = self._session.run(None, {"crop": crop})[0]
        return features
