"""A trained model: one ONNX file, with its card in the metadata."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

from edged.descriptors.finger import WcbfRecipe
from edged.descriptors.recipes import Recipe
from edged.errors import EdgedError
from edged.imaging.arrays import Floats
from edged.inference.card import CARD_KEY, FORMAT, FORMAT_KEY, Card, Sensor, Site
from edged.inference.runtime import open_model_file, open_session

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
# A wheel has the starter model inside the package, and a checkout has it beside the package.
_IS_WHEEL = (_PACKAGE_DIRECTORY / "models").is_dir()
STARTER_PATH = (
    _PACKAGE_DIRECTORY if _IS_WHEEL else _PACKAGE_DIRECTORY.parent
) / "models/starter.onnx"
MAX_BATCH_SIZE = 256  # rows; bounds the memory of the hidden layers


class Model:
    """The content of a model file. `id` is 12 hex digits of its SHA-256; `name` is for errors."""

    def __init__(self, graph: bytes, name: str = "the model") -> None:
        self.graph, self.name = graph, name
        self.id = hashlib.sha256(graph).hexdigest()[:12]
        self._session = open_session(graph)
        metadata = self._session.get_modelmeta().custom_metadata_map
        if (version := int(metadata[FORMAT_KEY])) > FORMAT:
            raise EdgedError(
                f"{name}: model format {version} is newer than this edged's {FORMAT}; upgrade edged"
            )
        self.card = msgspec.json.decode(metadata[CARD_KEY], type=Card)
        # onnxruntime needs every input, also those of the head that is not asked for.
        self._empty_inputs = {
            tensor.name: np.zeros((0, tensor.shape[1]), np.float32)
            for tensor in self._session.get_inputs()
        }

    @classmethod
    def load(cls, path: Path | str | None = None) -> Model:
        """Load and test-run the model at `path`, by default the starter model."""
        path = STARTER_PATH if path is None else Path(path)
        with open_model_file(path, "an edged model") as graph:
            model = cls(graph, str(path))
            recipe = model.card.recipe
            feature_count = (
                recipe.length
                if isinstance(recipe, WcbfRecipe)
                else len(recipe.get_column_descriptors())
            )
            model.compute_scores(np.zeros((1, feature_count), np.float32))
        return model

    @property
    def calibrated(self) -> bool:
        """Whether the model passed validation on its site. Format 1 models never did."""
        card = self.card
        return card.calibrated and bool(card.sensor.validation if card.sensor else card.site)

    @property
    def site(self) -> Site:
        assert isinstance(self.card.site, Site), "only a format 2 face model has a site"
        return self.card.site

    def get_binding_mismatch(
        self,
        camera_name: str,
        frame_size: tuple[int, int] | None,
        rotate: int,
        flip: bool,
        camera_count: int,
    ) -> str | None:
        """Return why this camera does not get `calibrated` from the model, or None if it does.

        `frame_size` is the (width, height) of its upright qHD frames, or None if not known yet.
        `camera_count` is the number of cameras in the daemon.
        """
        if not self.calibrated:
            return "the model has not been validated on a site"
        if not (camera := self.site.find_camera(camera_name)):
            names = ", ".join(repr(camera.name) for camera in self.site.cameras)
            return f"the model was calibrated on {names}, not on {camera_name!r}"
        if not camera.name and camera_count > 1:
            return "the model's recordings name no camera, so it serves only a daemon with one"
        for expected in camera.formats:
            has_size = frame_size in (None, (expected.width, expected.height))
            if has_size and (rotate, flip) == (expected.rotate, expected.flip):
                return None
        size = f"{frame_size[0]}x{frame_size[1]}, " if frame_size else ""
        return (
            f"the model was calibrated at {' or '.join(map(str, camera.formats))}, but the camera"
            f" has {size}rotate = {rotate}, flip = {str(flip).lower()}"
        )

    @property
    def face_recipe(self) -> Recipe:
        if not isinstance(self.card.recipe, Recipe):
            raise EdgedError(f"{self.name} judges fingerprints, not faces")
        return self.card.recipe

    @property
    def is_fingerprint_model(self) -> bool:
        return isinstance(self.card.recipe, WcbfRecipe)

    @property
    def finger_recipe(self) -> WcbfRecipe:
        if not isinstance(self.card.recipe, WcbfRecipe):
            raise EdgedError(
                f"{self.name} judges faces, not fingerprints; see `edged train --recipe wcbf`"
            )
        return self.card.recipe

    @property
    def sensor(self) -> Sensor:
        assert isinstance(self.card.sensor, Sensor), "only a fingerprint model has a sensor"
        return self.card.sensor

    def compute_scores(self, features: Floats) -> Floats:
        """Return (N,) scores for float32 features of shape (N, D); higher is more live."""
        if len(features) > MAX_BATCH_SIZE:
            return np.concatenate(
                [self.compute_scores(part) for part in np.array_split(features, 2)]
            )
        scores: Floats = self._session.run(["score"], self._empty_inputs | {"features": features})[
            0
        ]
        return scores

    def compute_verifier_scores(self, features: Floats) -> Floats:
        """Return a site model's (N,) verifier scores for float32 features of shape (N, D)."""
        inputs = self._empty_inputs | {"verifier_features": features}
        scores: Floats = self._session.run(["verifier_score"], inputs)[0]
        return scores
