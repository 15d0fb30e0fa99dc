"""Models with realistic shapes, fitted to noise, for benchmarks."""

from typing import Any

import numpy as np

from edged.descriptors.recipes import FaceRecipe, PaperRecipe
from edged.inference.card import Card, Rule, TrainingSummary, get_rule_key
from edged.training import learners
from edged.training.export import build_ensemble_graph
from edged.training.fit import TrainingSettings
from edged.training.projection import Projection


def build_untrained_ensemble(
    recipe: FaceRecipe | PaperRecipe, learner: learners.Learner, member_count: int
) -> tuple[bytes, Any]:
    """Return a serialized model of `member_count` copies of one estimator, and that estimator."""
    recipe_name = TrainingSettings(recipe).recipe_name
    feature_count = len(recipe.get_column_descriptors())
    parameters, random = learners.HYPERPARAMETERS[recipe_name], np.random.default_rng(0)
    mean, scale = np.zeros(feature_count, np.float32), np.ones(feature_count, np.float32)
    projection = Projection(mean, scale)
    if component_count := parameters.pca_components:
        axes = random.standard_normal((feature_count, component_count), np.float32)
        projection = Projection(mean, scale, axes, np.ones(component_count, np.float32))
    noise = projection(random.standard_normal((40, feature_count), np.float32))
    live = np.arange(len(noise)) % 2 == 0
    estimator = learners.fit_estimator(learner, parameters, noise, live, random)
    layers = learners.stack_layers([learners.extract_layers(estimator)] * member_count)
    rules = {get_rule_key(detector, False): Rule(0.0, 1.0) for detector in ("yunet", "cascade")}
    summary = TrainingSummary(0, 0, 0, 0, 0)
    card = Card(recipe, rules, learner, member_count, 0, summary, calibrated=False)
    graph = build_ensemble_graph(projection, layers, recipe_name == "paper")
    return graph.serialize_model(card), estimator
