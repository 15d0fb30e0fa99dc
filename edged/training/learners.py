"""The three kinds of ensemble member, fitted by scikit-learn and exported as matrices."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

from edged.imaging.arrays import Flags, Floats

Learner = Literal["pls", "svm", "mlp"]
Layers = list[tuple[Floats, Floats]]
"""(weights, biases) per layer, with a ReLU between layers. The output is a margin; > 0 is live."""


@dataclass(frozen=True)
class Hyperparameters:
    rows_per_class: int  # in each member's bootstrap sample
    pca_components: int | None  # shared by the members; None for no projection
    glcm_weight: float  # of the few GLCM features, relative to the others
    input_noise: float  # standard deviation, added to the members' inputs
    pls_components: int
    svm_c: float
    mlp_hidden_units: int  # in each of two layers
    mlp_alpha: float
    mlp_learning_rate: float
    mlp_epochs: int


HYPERPARAMETERS = {
    "paper": Hyperparameters(
        rows_per_class=200, pca_components=None, glcm_weight=1.0, input_noise=0.0,
        pls_components=10, svm_c=1.0,
        mlp_hidden_units=32, mlp_alpha=1e-4, mlp_learning_rate=1e-3, mlp_epochs=30,
    ),
    # A few cameras are easy to overfit, so these members are regularized far more strongly.
    "face": Hyperparameters(
        rows_per_class=600, pca_components=128, glcm_weight=3.0, input_noise=0.7,
        pls_components=6, svm_c=2e-2,
        mlp_hidden_units=16, mlp_alpha=0.7, mlp_learning_rate=5e-3, mlp_epochs=25,
    ),
}  # fmt: skip
"""By recipe name."""


def fit_estimator(
    learner: Learner,
    parameters: Hyperparameters,
    features: Floats,
    live: Flags,
    random: np.random.Generator,
) -> Any:
    """Return a scikit-learn estimator fitted to NxD `features` and (N,) labels."""
    seed = int(random.integers(2**31))
    if parameters.input_noise:
        noise = random.standard_normal(features.shape, np.float32)
        features = features + parameters.input_noise * noise
    if learner == "pls":
        estimator = PLSRegression(min(parameters.pls_components, *features.shape), scale=False)
    elif learner == "svm":
        estimator = LinearSVC(C=parameters.svm_c, dual="auto", random_state=seed)
    else:
        estimator = MLPClassifier(
            (parameters.mlp_hidden_units,) * 2,
            alpha=parameters.mlp_alpha,
            learning_rate_init=parameters.mlp_learning_rate,
            max_iter=parameters.mlp_epochs,
            random_state=seed,
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")  # Early stopping is deliberate.
        return estimator.fit(features, np.where(live, 1, -1))


def stack_layers(members: list[Layers]) -> Layers:
    """Stack K members' layers into float32 arrays whose first axis has length K."""
    layers = (zip(*layer, strict=True) for layer in zip(*members, strict=True))
    return [(np.array(w, np.float32), np.array(b, np.float32)) for w, b in layers]


def extract_layers(estimator: Any) -> Layers:
    """Return the matrices that reproduce the decision function of a fitted `estimator`."""
    if isinstance(estimator, MLPClassifier):
        return list(zip(estimator.coefs_, estimator.intercepts_, strict=True))
    weights = estimator.coef_.reshape(-1, 1)
    if isinstance(estimator, PLSRegression):  # Its `intercept_` applies to centred features.
        return [(weights, estimator.predict(np.zeros((1, len(weights)))).reshape(1))]
    return [(weights, estimator.intercept_)]
