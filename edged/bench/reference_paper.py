"""The `paper` recipe on scikit-image, as the reference for the kernels' speed."""

import cv2
import numpy as np
from skimage import feature

from edged.descriptors.glcm import LEVELS, PROPERTIES
from edged.descriptors.recipes import PaperRecipe
from edged.imaging.arrays import Floats, Image
from edged.protocol.verdict import Box


def extract_reference_features(recipe: PaperRecipe, frame: Image, box: Box) -> Floats:
    """The same blocks in the same order. scikit-image's LBP samples a circle, not a square."""
    canvas, face = recipe.prepare_images(frame, box)
    gradients = feature.hog(canvas, 8, (recipe.cell,) * 2, (1, 1), block_norm="L2")
    residual = canvas.astype(np.float32) - cv2.medianBlur(canvas, 7)
    spectrum = np.log1p(np.abs(np.fft.fft2(residual))).clip(0, LEVELS - 1).astype(np.uint8)
    pairs = feature.graycomatrix(spectrum, (1, 2), np.arange(4) * np.pi / 4, LEVELS, True, True)
    textures = [feature.graycoprops(pairs, name).ravel() for name in PROPERTIES]
    planes = np.dstack([cv2.cvtColor(face, to) for to in (cv2.COLOR_BGR2HSV, cv2.COLOR_BGR2YCrCb)])
    codes = (feature.local_binary_pattern(planes[..., index], 8, 1) for index in range(6))
    patterns = [np.bincount(c.astype(np.uint8).ravel(), minlength=256) / c.size for c in codes]
    return np.concatenate([gradients, *textures, *patterns], dtype=np.float32)
