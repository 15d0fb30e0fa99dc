"""The preprocessing that all members fractions: standardization, then optionally PCA."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from sklearn.utils import gen_batches

from edged.imaging.arrays import Floats

BATCH_SIZE = 2048  # rows; bounds the memory of temporary arrays
MAX_FIT_ROWS = 12_000
COMPONENT_DIVISOR = 5.0  # scales the leading components to a range that suits an MLP


@dataclass(frozen=True)
class Projection:
    """Maps NxD features to NxC inputs; C is D without `axes`. `mean` and `scale` are (D,)."""

    mean: Floats
    scale: Floats
    axes: Floats | None = None  # DxC, orthonormal
    variances: Floats | None = None  # (C,), along `axes`, in the training data

    @classmethod
    def fit(
        cls,
        features: Floats,
        row_weights: Floats,
        feature_weights: Floats,
        component_count: int | None,
    ) -> Projection:
        """Fit to NxD `features` with (N,) `row_weights` that sum to 1.

        Each feature is scaled to the standard deviation in (D,) `feature_weights`; 0 excludes it.
        """
        if len(features) > MAX_FIT_ROWS:  # Stratified sampling by weight gives the same statistics.
            quantiles = (
                np.arange(MAX_FIT_ROWS) + np.random.default_rng(0).random(MAX_FIT_ROWS)
            ) / MAX_FIT_ROWS
            indices = np.searchsorted(np.cumsum(row_weights[:-1]), quantiles)
            features, row_weights = features[indices], np.full(MAX_FIT_ROWS, 1 / MAX_FIT_ROWS)
        fractions = row_weights.astype(np.float32)
        batches = list(gen_batches(len(features), BATCH_SIZE))
        mean = fractions @ features
        variance = np.sum(
            [fractions[rows] @ (features[rows] - mean) ** 2 for rows in batches], axis=0
        )
        # A feature that did not vary in training must not dominate the others when it does.
        is_constant = variance <= (1e-4 * mean) ** 2
        with np.errstate(divide="ignore"):
            scale = (np.where(is_constant, 1, np.sqrt(variance)) / feature_weights).astype(
                np.float32
            )
        if component_count is None:
            return cls(mean, scale)
        feature_count = len(mean)
        covariance = np.zeros((feature_count, feature_count), np.float32)
        for rows in batches:
            centred = (features[rows] - mean) / scale * np.sqrt(fractions[rows, None])
            covariance += centred.T @ centred
        index_range = max(0, feature_count - component_count), feature_count - 1
        variances, axes = scipy.linalg.eigh(
            covariance, subset_by_index=index_range, overwrite_a=True
        )
        return cls(mean, scale, axes[:, ::-1].copy(), np.maximum(variances[::-1], np.float32(1e-6)))

    def __call__(self, features: Floats) -> Floats:
        parts = (
            (features[r] - self.mean) / self.scale for r in gen_batches(len(features), BATCH_SIZE)
        )
        axes = self.axes
        return np.concatenate(
            [p if axes is None else p @ axes / np.float32(COMPONENT_DIVISOR) for p in parts]
        )
