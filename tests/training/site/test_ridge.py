import numpy as np
import pytest
from sklearn.linear_model import Ridge

from edged.training.site import ridge


def test_the_head_and_the_held_out_scores_equal_scikit_learns():
    random = np.random.default_rng(0)
    live = np.arange(30) < 10
    features = (3 + random.standard_normal((30, 50)) + live[:, None]).astype(np.float32)
    penalties = np.tile([0.001, 0.02], 15)
    regression = ridge.RidgeRegression(features, live, [(slice(None), 2.0)], penalties)

    weights, targets = np.where(live, 0.5 / 10, 0.5 / 20), np.where(live, 1, -1)
    centered = features - weights @ features
    variances = weights @ centered**2
    scaled = centered / np.sqrt(variances + ridge.VARIANCE_FLOOR * variances.mean())
    scaled *= np.sqrt(2 / (weights @ scaled**2).sum())
    design = np.hstack([scaled, np.ones((30, 1))])

    def predict(mask):
        model = Ridge(1, fit_intercept=False)
        return model.fit(design[mask], targets[mask], (weights / penalties)[mask]).predict(design)

    scores = features @ regression.head.weights + regression.head.bias
    assert scores == pytest.approx(predict(np.ones(30, bool)), abs=1e-4)
    held_out = np.arange(30) % 4 == 0
    expected = predict(~held_out)[held_out]
    assert regression.compute_held_out_scores(held_out) == pytest.approx(expected, abs=1e-4)
