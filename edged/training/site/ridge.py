"""Ridge regression in its dual form, with exact held-out scores from one matrix inverse."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from edged.imaging.arrays import Flags, Floats

VARIANCE_FLOOR = 3.0
"""Added to each feature's variance, in units of its block's mean variance. A few people estimate
a variance badly, and dividing by it would amplify what differs in the next person."""


class LinearHead(NamedTuple):
    """`features @ weights + bias`: about +1 for live and -1 for an attack."""

    weights: Floats
    bias: float


class RidgeRegression:
    """Fits targets of +1 where `live` and -1 elsewhere, with both classes weighted equally.

    Args:
        features: float32 (N, D).
        blocks: (columns, variance) pairs. Each block is centred and scaled to that total variance,
            which sets its influence. Other columns get a weight of 0.
        penalties: (N,) ridge penalties, for class weights that sum to 1. A row with a higher one is
            fitted less closely.
    """

    def __init__(
        self,
        features: Floats,
        live: Flags,
        blocks: Sequence[tuple[slice, float]],
        penalties: Floats,
    ) -> None:
        row_weights = np.where(live, 0.5 / live.sum(), 0.5 / (~live).sum())
        means = row_weights.astype(np.float32) @ features
        scales = np.zeros(features.shape[1], np.float32)
        kernel = np.ones((len(live), len(live)))  # The constant stands for the bias.
        for columns, total_variance in blocks:
            block = features[:, columns] - means[columns]
            variances = np.einsum("i,ij,ij->j", row_weights.astype(np.float32), block, block)
            if variances.any():
                precisions = 1 / (variances + VARIANCE_FLOOR * variances.mean())
                scales[columns] = np.sqrt(total_variance * precisions / (precisions @ variances))
                block *= scales[columns]
                kernel += block @ block.T
        kernel[np.diag_indices(len(live))] += penalties / row_weights
        self._inverse = scipy.linalg.inv(kernel.T, overwrite_a=True, assume_a="pos")
        self._targets = np.where(live, 1.0, -1.0)
        self._coefficients = self._inverse @ self._targets
        total = float(self._coefficients.sum())
        weights = (self._coefficients.astype(np.float32) @ features - total * means) * scales**2
        self.head = LinearHead(weights, total - float(means @ weights))

    def compute_held_out_scores(self, held_out: Flags) -> Floats:
        """Return the scores of the rows `held_out` under the fit to all other rows.

        The scaling and the row weights stay those of the full fit.
        """
        block = self._inverse[np.ix_(held_out, held_out)]
        residuals = scipy.linalg.solve(block, self._coefficients[held_out], assume_a="pos")
        return np.asarray(self._targets[held_out] - residuals, np.float32)
