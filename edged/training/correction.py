"""Adapting a passive model to new recordings with one linear correction of its score.

The base model is frozen. The loss is a squared hinge, so only frames near or beyond the threshold
contribute. The penalty is largest along the principal axes of the base model's training data,
which encode cameras, people and rooms rather than attacks.
"""

import numpy as np
import onnx
import scipy.optimize
from msgspec.structs import replace

from edged.errors import EdgedError
from edged.imaging.arrays import Flags, Floats
from edged.inference.card import get_rule_key
from edged.inference.model import Model
from edged.training import fit
from edged.training.export import Graph, read_projection
from edged.training.projection import Projection
from edged.training.samples import Samples
from edged.training.views import AUGMENTATIONS, PLAIN

HINGE_MARGIN = 6.0  # in units of evidence
RIDGE_PENALTY = 8.0  # for one recording per class; divided by their number
VARIANCE_PENALTY = 1.0  # added per unit of the base data's variance, for one recording per class
REJECTION_BIAS = 0.7  # evidence subtracted from every frame, so that unfamiliar input is rejected
FOLD_COUNT = 5
VIEWS = [PLAIN, *AUGMENTATIONS]  # The thresholds are inherited, so the cascade's view is unused.


class LinearCorrection:
    """Fits a correction of `base` on the usable rows of `samples`."""

    def __init__(self, base: Model, samples: Samples) -> None:
        self._base = base
        self._graph = onnx.load_model_from_string(base.graph).graph
        projection = read_projection(self._graph)
        if projection is None:
            raise EdgedError(f"{base.name}: --base must be a passive model of the face recipe")
        self._projection: Projection = projection
        self._is_usable, _ = fit.select_usable_rows(samples)
        usable = samples.select_rows(self._is_usable)
        self._rows, self._summary = fit.get_row_metadata(usable), fit.summarize_data(usable)
        self._rule = base.card.rules[get_rule_key("yunet", False)]
        self._offset = -REJECTION_BIAS / self._rule.slope
        self._scores = base.compute_scores(usable.features) + self._offset
        self._standardized = usable.features  # modified in place to save memory
        self._standardized -= projection.mean
        self._standardized /= projection.scale

    def build_model(self, settings: fit.TrainingSettings) -> bytes:
        """Return the serialized base model plus the correction fitted on all rows."""
        card = self._base.card
        weights = self._fit_weights(np.ones(len(self._scores), bool)) / self._projection.scale
        graph = Graph(len(weights), self._graph)
        centered = graph.add_node("Sub", "features", self._projection.mean)
        shift = graph.add_node("MatMul", centered, weights[:, None])
        shift = graph.add_node("Add", shift, self._offset)
        graph.add_score(graph.add_node("Add", "base.margins", shift))
        inherited = f"Built on model {self._base.id}, whose terms it inherits: {card.terms}"
        terms = " ".join(filter(None, [settings.terms, inherited if card.terms else ""]))
        card = replace(card, data=self._summary, calibrated=settings.calibrated, base=self._base.id)
        return graph.serialize_model(replace(card, terms=terms))

    def compute_held_out_scores(self) -> Floats:
        """Return each row's cross-validated score, or NaN if no fold can hold the row out."""
        folds = self._rows.assign_folds(FOLD_COUNT)
        usable_scores = np.full(len(folds), np.nan)
        for fold in range(folds.max() + 1):
            weights, in_fold = self._fit_weights(folds != fold), folds == fold
            usable_scores[in_fold] = self._scores[in_fold] + self._standardized[in_fold] @ weights
        scores = np.full(len(self._is_usable), np.nan)
        scores[self._is_usable] = usable_scores
        return scores

    def _fit_weights(self, row_mask: Flags) -> Floats:
        """Return weights on the standardized features, fitted on the rows in `row_mask`."""
        axes, variances = self._projection.axes, self._projection.variances
        assert axes is not None and variances is not None
        rows = self._rows.select_rows(row_mask)
        recording_count = min(len(np.unique(rows.recording[rows.live == c])) for c in (False, True))
        penalty = RIDGE_PENALTY / recording_count
        shrinkage = 1 / np.sqrt(1 + VARIANCE_PENALTY / recording_count**2 * variances) - 1
        row_weights = np.zeros(len(row_mask), np.float32)
        row_weights[row_mask] = rows.compute_weights()
        signs = np.where(self._rows.live, np.float32(1), np.float32(-1))
        deficits = HINGE_MARGIN - signs * self._rule.compute_evidence(self._scores)

        def shrink_axes(parameters: Floats) -> Floats:
            parameters = parameters.astype(np.float32)
            return parameters + axes @ (shrinkage * (parameters @ axes))

        def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            hinge = np.maximum(0, deficits - signs * (self._standardized @ shrink_axes(parameters)))
            descent = shrink_axes((row_weights * hinge * signs) @ self._standardized)
            loss = row_weights @ hinge**2 + penalty * parameters @ parameters
            return float(loss), 2 * (penalty * parameters - descent)

        result = scipy.optimize.minimize(
            compute_loss_and_gradient,
            np.zeros(len(axes)),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": 100, "ftol": 1e-4},
        )
        return shrink_axes(result.x) / np.float32(self._rule.slope)
