"""The per-frame scorer: texture descriptors classified by a model's ensemble."""

from edged.imaging.arrays import Image
from edged.imaging.geometry import Face
from edged.inference.model import Model


class DescriptorScorer:
    """Scores a face with the recipe and the ensemble of a face model."""

    max_age = 0.0

    def __init__(self, model: Model, name: str = "descriptors") -> None:
        self.name, self.id = name, model.id
        self._model, self._recipe = model, model.face_recipe

    def score(self, frame: Image, face: Face) -> float:
        features = self._recipe.extract_features(frame, face.box)
        return float(self._model.compute_scores(features[None])[0])
