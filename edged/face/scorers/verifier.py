"""The scorers and rules of a site model (format 2)."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edged.descriptors.lbp import compute_log_frequencies, convert_colour_planes, lbp
from edged.descriptors.recipes import Recipe
from edged.errors import EdgedError
from edged.face.fusion import Fusion, LinearRule, create_passive_fusion
from edged.face.scorers.base import Scorer
from edged.face.scorers.descriptors import DescriptorScorer
from edged.face.scorers.minifasnet import NETWORKS, load_minifasnet_scorers
from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import Face, crop_square, fit_window, get_size
from edged.inference.encoder import INPUT_SIZE, Encoder
from edged.inference.model import Model
from edged.inference.runtime import is_installed

# These define the verifier's features, so changing one needs a new model format.
ENCODER_CROP_SCALE = 1.6  # face sizes
TEXTURE_MARGIN = 3  # 8-bit levels; ignores sensor noise

# Evidence per unit of a head's score, whose targets are -1 and +1.
ACCEPT_SLOPE = 40.0  # the threshold is above every held-out attack, so 0.05 more is `live` at once
REJECT_SLOPE = 8.0  # `spoof` starts 0.25 below the threshold, near the boundary of the classes
DESCRIPTOR_SLOPE = 6.0  # a drop of 0.4, three times the noise between frames, reruns the verifier
VETO_SLOPE = 3.0  # per unit of the starter's evidence, so that it delays no face far from the veto
MAX_AGE = 1.0  # seconds


def extract_verifier_features(encoder: Encoder, recipe: Recipe, frame: Image, face: Face) -> Floats:
    """Return the encoder's features, colour LBP at the frame's resolution, and the recipe's.

    The encoder and the recipe see downscaled crops, which lose a screen's or a print's raster.
    """
    side = get_size(face.box)
    left, top, width, height = fit_window(frame, face.box, side, side)
    planes = convert_colour_planes(frame[top : top + height, left : left + width])
    return np.concatenate(
        [
            encoder.encode_crop(crop_square(frame, face.box, ENCODER_CROP_SCALE, INPUT_SIZE)),
            compute_log_frequencies(lbp(planes, TEXTURE_MARGIN)),
            recipe.extract_features(frame, face.box),
        ]
    )


class VerifierScorer:
    """A site model's linear head on `extract_verifier_features`."""

    name = "verifier"
    max_age = MAX_AGE

    def __init__(self, model: Model, encoder: Encoder) -> None:
        self.id = encoder.id
        self._model, self._encoder = model, encoder

    def score(self, frame: Image, face: Face) -> float:
        features = extract_verifier_features(self._encoder, self._model.face_recipe, frame, face)
        return float(self._model.compute_verifier_scores(features[None])[0])


class VerifierRule(LinearRule):
    """Its weights and bias give a margin over the threshold, which `apply` maps to evidence."""

    def apply(self, scores: Mapping[str, Any]) -> Any:
        margin = super().apply(scores)
        return np.maximum(ACCEPT_SLOPE * margin, REJECT_SLOPE * margin)


def create_starter_fusion(detector_name: str, second_opinion: Sequence[Scorer]) -> Fusion:
    """Return the passive check, with every scorer scheduled like the verifier."""
    fusion = create_passive_fusion(Model.load(), detector_name, second_opinion)
    scorers = [scorer if scorer.max_age else copy.copy(scorer) for scorer in fusion.scorers]
    for scorer in scorers:
        scorer.max_age = scorer.max_age or MAX_AGE
    return Fusion(scorers, fusion.rules)


def create_site_fusion(model: Model, weights_directory: Path) -> Fusion:
    """Return the fusion of a site model. Raises EdgedError if a validated scorer is missing.

    The verifier's rule is the validated one. The other two can only reject: the descriptor head
    withdraws `live` between the verifier's runs, and the starter vetoes what it is sure of.
    """
    site = model.site
    encoder = Encoder(weights_directory)
    if encoder.id != site.encoder:
        raise EdgedError(
            f"{model.name} was validated with encoder {site.encoder}, but {weights_directory} has"
            f" {encoder.id}: run `edged models fetch`, and if that changes nothing calibrate again"
        )
    second_opinion: Sequence[Scorer] = ()
    if site.second_opinion and is_installed(weights_directory, [*NETWORKS], required=True):
        second_opinion = load_minifasnet_scorers(weights_directory)
    verifier = VerifierScorer(model, encoder)
    descriptors = DescriptorScorer(model, "site_descriptors")
    weights = {verifier.name: 1.0} | {
        scorer.name: site.opinion_weight / len(second_opinion) for scorer in second_opinion
    }
    rules = [
        VerifierRule(weights, -site.threshold),
        LinearRule(
            {descriptors.name: DESCRIPTOR_SLOPE}, -DESCRIPTOR_SLOPE * site.descriptor_threshold
        ),
    ]
    if site.veto_threshold is None:
        return Fusion([descriptors, verifier, *second_opinion], rules)
    starter = create_starter_fusion(site.detector, second_opinion)
    for rule in starter.rules:
        weights = {name: VETO_SLOPE * weight for name, weight in rule.weights.items()}
        rules.append(LinearRule(weights, VETO_SLOPE * (rule.bias - site.veto_threshold)))
    return Fusion([descriptors, verifier, *starter.scorers], rules)
