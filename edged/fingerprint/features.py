"""A scan's feature vector: WCBF histograms and, if the recipe has them, encoder features."""

from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from edged.descriptors.finger import (
    EncoderPatches,
    RidgeRegion,
    WcbfRecipe,
    normalise_contrast,
    select_ridge_patches,
)
from edged.errors import EdgedError
from edged.imaging.arrays import Floats, Image
from edged.inference.encoder import FEATURE_COUNT, INPUT_SIZE, Encoder
from edged.inference.weights import ENCODER, get_weights_directory


def add_encoder_patches(recipe: WcbfRecipe, weights_directory: Path | None = None) -> WcbfRecipe:
    """Return `recipe` with the installed encoder's features. Raises `EdgedError` without one."""
    encoder = Encoder(weights_directory or get_weights_directory())
    return replace(recipe, patches=EncoderPatches(encoder.id, FEATURE_COUNT))


class ScanFeatureExtractor:
    """Computes the features of one recipe. Threads may share an instance."""

    def __init__(self, recipe: WcbfRecipe, weights_directory: Path | None = None) -> None:
        """Raise `EdgedError` if the recipe's encoder is missing, or another one is installed."""
        self.recipe = recipe
        self._encoder = None
        if recipe.patches:
            directory = weights_directory or get_weights_directory()
            self._encoder = Encoder(directory)
            if self._encoder.id != recipe.patches.encoder_id:
                raise EdgedError(
                    f"{directory / ENCODER} is encoder {self._encoder.id}, and the model was"
                    f" trained with {recipe.patches.encoder_id}: run `edged models fetch`"
                )

    def extract_features(self, grey: Image, region: RidgeRegion) -> Floats:
        """Return float32 (`recipe.length`,) for an HxW uint8 scan and its `find_ridges` result."""
        recipe = self.recipe
        histograms = recipe.extract_features(grey, region)
        if not (self._encoder and recipe.patches):
            return histograms
        if recipe.evening:
            grey = normalise_contrast(grey, region.mask, recipe.evening)
        encodings = [
            self._encoder.encode_crop(cv2.cvtColor(patch, cv2.COLOR_GRAY2BGR))
            for patch in select_ridge_patches(grey, region.mask, INPUT_SIZE, recipe.patches.count)
        ]
        return np.concatenate([histograms, np.mean(encodings, axis=0)])
