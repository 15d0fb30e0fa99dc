"""The fingerprint classifier: a discriminant, and a limit on the distance from the live class.

The discriminant, an SVM or ridge regression, separates only the spoofs in its training data, and
may classify any other outlier as live. The limit rejects what is far from the live class.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.linalg
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from edged.imaging.arrays import Flags, Floats, Ints
from edged.training.export import Graph
from edged.training.projection import Projection

Learner = Literal["ridge", "linear", "poly", "rbf"]
"""Ridge regression, or the kernel of an SVM."""

PARAMETER_GRIDS: dict[Learner, list[dict[str, Any]]] = {
    "ridge": [{"alpha": 0.03}],
    "linear": [{"C": c} for c in (3, 10, 30, 100)],
    "poly": [{"degree": 3, "coef0": 1, "gamma": g, "C": c} for g in (0.1, 0.3) for c in (3, 30)],
    "rbf": [{"gamma": g, "C": c} for g in (0.03, 0.1, 0.3) for c in (10, 100)],
}
FOLD_COUNT = 5
COVARIANCE_RIDGE, AXIS_COUNT = 0.001, 64  # The ridge is a fraction of the total variance.
EPSILON = 1e-12


class ClassifierSettings(NamedTuple):
    learner: Learner
    seed: int = 0
    threshold_quantile: float | None = 0.05
    """The fraction of held-out live scans below the decision threshold, if that is above 0."""
    distance_quantile: float = 0.99
    """The fraction of held-out live scans within the distance limit."""
    distance_factor: float = 1.0
    """Multiplies that limit."""
    blocks: tuple[tuple[slice, float], ...] = ((slice(None), 1.0),)
    """Columns that are scaled together, and their fraction of the total variance."""


class FeatureSpace(NamedTuple):
    """The scaling of the features, and where the live scans lie after it."""

    projection: Projection
    centre: Floats
    axes: Floats

    @classmethod
    def fit(
        cls, features: Floats, live: Flags, blocks: Iterable[tuple[slice, float]]
    ) -> FeatureSpace:
        # Rare bins are mostly noise, so each deviation is padded with the mean one. Rows then get
        # a mean squared length of 1, so that one grid serves any recipe.
        deviation = features.std(0)
        scale = np.empty_like(deviation)
        for columns, weight in blocks:
            padded = deviation[columns] + deviation[columns].mean() + EPSILON
            scale[columns] = (
                padded * (np.linalg.norm(deviation[columns] / padded) or 1) / weight**0.5
            )
        projection = Projection(features.mean(0), scale)
        points = projection(features[live])
        centre = points.mean(0)
        _, lengths, axes = scipy.linalg.svd(points - centre, full_matrices=False)
        energy = lengths**2
        shrinkage = energy / (energy + COVARIANCE_RIDGE * energy.sum() + EPSILON)
        return cls(projection, centre, (axes.T * np.sqrt(shrinkage))[:, :AXIS_COUNT])

    def compute_distances(self, features: Floats) -> Floats:
        """Squared Mahalanobis distances from the live class, with a ridge, up to a factor."""
        offsets = self.projection(features) - self.centre
        return np.asarray((offsets**2).sum(1) - ((offsets @ self.axes) ** 2).sum(1))


class Classifier(NamedTuple):
    space: FeatureSpace
    estimator: SVC | RidgeClassifier
    threshold: float
    max_distance: float

    def compute_scores(self, features: Floats) -> Floats:
        """Return (N,) scores, positive where both the decision and the distance pass."""
        decisions = self.estimator.decision_function(self.space.projection(features))
        closeness = 1 - self.space.compute_distances(features) / self.max_distance
        return np.asarray(np.minimum(decisions - self.threshold, closeness))

    def build_graph(self) -> Graph:
        """Return `compute_scores` as ONNX. Its `margins` are the decision and the closeness."""
        graph = Graph(len(self.space.centre))
        node, points = graph.add_node, graph.add_projection(self.space.projection)
        offsets = node("Sub", points, self.space.centre)
        components = node("MatMul", offsets, self.space.axes)
        distances = node(
            "Sub", _add_squared_norms(graph, offsets), _add_squared_norms(graph, components)
        )
        closeness = node("Sub", 1.0, node("Div", distances, self.max_distance))
        margins = node(
            "Concat", _add_decision_function(graph, points, self.estimator), closeness, axis=1
        )
        node("Identity", margins, name="margins")
        adjusted = node("Sub", margins, [self.threshold, 0.0])
        node("ReduceMin", adjusted, axes=[1], keepdims=0, name="score")
        return graph


def fit_classifier(
    features: Floats, live: Flags, fingers: Ints, settings: ClassifierSettings
) -> Classifier:
    """Tune by out-of-fold AUC, and take both limits from the same folds.

    `features` is NxD; `live` and the finger ids in `fingers` are (N,). Each class needs 2 fingers.
    """
    features, grid = features.astype(float), PARAMETER_GRIDS[settings.learner]
    decisions, distances = np.zeros((len(grid), len(live))), np.zeros(len(live))

    def fit_estimator(parameters: dict[str, Any], points: Floats, labels: Flags) -> Any:
        if settings.learner == "ridge":
            return RidgeClassifier(class_weight="balanced", **parameters).fit(points, labels)
        return SVC(kernel=settings.learner, class_weight="balanced", **parameters).fit(
            points, labels
        )

    for held_out in split_folds(live, fingers, settings.seed):
        space = FeatureSpace.fit(features[~held_out], live[~held_out], settings.blocks)
        distances[held_out] = space.compute_distances(features[held_out])
        points = space.projection(features)
        if points.shape[1] > len(points):  # A rotation keeps every kernel value, in N columns.
            points = np.linalg.qr(points.T, mode="r").T
        for row, parameters in zip(decisions, grid, strict=True):
            estimator = fit_estimator(parameters, points[~held_out], live[~held_out])
            row[held_out] = estimator.decision_function(points[held_out])
    best = int(np.argmax([roc_auc_score(live, row) for row in decisions]))
    space = FeatureSpace.fit(features, live, settings.blocks)
    quantile = settings.threshold_quantile
    threshold = 0.0 if quantile is None else float(np.quantile(decisions[best, live], quantile))
    distance = float(np.quantile(distances[live], settings.distance_quantile))
    return Classifier(
        space,
        fit_estimator(grid[best], space.projection(features), live),
        max(0.0, threshold),
        max(EPSILON, settings.distance_factor * distance),
    )


def split_folds(live: Flags, fingers: Ints, seed: int) -> Iterator[Flags]:
    """Yield each fold's held-out rows: whole fingers, and an even share of each class.

    With two fingers per class, every training set has both classes. `StratifiedGroupKFold` does not
    guarantee that when a finger has live and spoof scans.
    """
    names, index = np.unique(fingers, return_inverse=True)
    # Spoofs only, both, live only: each class is contiguous, and is assigned round-robin.
    kind = np.isin(names, fingers[live]).astype(int) - np.isin(names, fingers[~live])
    order = np.lexsort((np.random.default_rng(seed).random(len(names)), kind))
    fold = np.argsort(order)[index] % FOLD_COUNT
    return (fold == number for number in np.unique(fold))


def _add_decision_function(graph: Graph, points: str, estimator: SVC | RidgeClassifier) -> str:
    """Nx1, in plain operators: ONNX's own SVM is neither batched nor in every runtime."""
    node = graph.add_node
    if not isinstance(estimator, SVC) or estimator.kernel == "linear":
        weights = estimator.coef_.reshape(-1, 1)
        return node("Add", node("MatMul", points, weights), estimator.intercept_)
    vectors = estimator.support_vectors_
    products = node("MatMul", points, vectors.T * estimator.gamma)
    if estimator.kernel == "poly":
        kernels = node(
            "Pow", node("Add", products, float(estimator.coef0)), float(estimator.degree)
        )
    else:
        input_norms = node("Mul", _add_squared_norms(graph, points), estimator.gamma)
        lengths = node("Add", input_norms, estimator.gamma * (vectors**2).sum(1))
        kernels = node("Exp", node("Sub", node("Mul", products, 2.0), lengths))
    return node("Add", node("MatMul", kernels, estimator.dual_coef_.T), estimator.intercept_)


def _add_squared_norms(graph: Graph, rows: str) -> str:
    return graph.add_node("ReduceSumSquare", rows, axes=[1])
