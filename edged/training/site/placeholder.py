"""A site model with random heads. It is for timing, where the weights do not matter."""

from pathlib import Path
from typing import Literal

import numpy as np

from edged.inference.card import Card, Site, SiteValidation, TrainingSummary
from edged.inference.encoder import Encoder
from edged.inference.model import Model
from edged.training.export import serialize_site_model
from edged.training.site.features import RECIPE, FeatureLayout
from edged.training.site.ridge import LinearHead
from edged.training.site.validation import MAX_VETO_THRESHOLD


def create_placeholder_model(
    weights_directory: Path, detector_name: Literal["yunet", "cascade"], second_opinion: bool = True
) -> Model:
    """Return a model that runs every scorer of a real one. It accepts any face, and no camera."""
    layout, random = FeatureLayout.create(), np.random.default_rng(0)
    descriptors, verifier = (
        LinearHead(1e-6 * random.standard_normal(count, np.float32), 1.0)
        for count in (layout.descriptors.stop - layout.descriptors.start, layout.opinion.start)
    )
    site = Site(
        detector_name, Encoder(weights_directory).id, second_opinion, 0.0, 0.0, 0.0,
        MAX_VETO_THRESHOLD, (), SiteValidation(0, 0, 0, 0, 0, 0),
    )  # fmt: skip
    card = Card(RECIPE, {}, "ridge", 1, 0, TrainingSummary(0, 0, 0, 0, 0), True, site=site)
    return Model(serialize_site_model(descriptors, verifier, card))
