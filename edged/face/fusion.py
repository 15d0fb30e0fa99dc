"""Combining the scores of any list of scorers into evidence for the vote."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edged.errors import EdgedError
from edged.face.scorers.base import Scorer
from edged.face.scorers.descriptors import DescriptorScorer
from edged.imaging.arrays import Image
from edged.imaging.geometry import Face
from edged.inference.card import Rule, get_rule_key
from edged.inference.model import Model


class LinearRule(NamedTuple):
    """`bias + sum(weights[name] * scores[name])`: log-odds of live, with 0 at the threshold."""

    weights: Mapping[str, float]
    bias: float = 0.0

    def apply(self, scores: Mapping[str, Any]) -> Any:
        return self.bias + sum(weight * scores[name] for name, weight in self.weights.items())


class Fusion:
    """The minimum over `rules`, so that each rule can veto the others. Immutable."""

    def __init__(self, scorers: Sequence[Scorer], rules: Sequence[LinearRule]) -> None:
        self.scorers, self.rules = tuple(scorers), tuple(rules)
        names = sorted(scorer.name for scorer in scorers)
        weighted_names = sorted({name for rule in rules for name in rule.weights})
        if not names or names != weighted_names:
            raise ValueError(f"rules weight {weighted_names}, but the scorers are {names}")

    def combine(self, scores: Mapping[str, Any]) -> Any:
        """Return the evidence for `scores`, by scorer name."""
        return combine_scores(self.rules, scores)

    def score(self, frame: Image, face: Face) -> float:
        """Run every scorer on `face` and return the evidence."""
        return float(self.combine(run_scorers(self.scorers, frame, face)))


def run_scorers(scorers: Sequence[Scorer], frame: Image, face: Face) -> dict[str, float]:
    """Return each scorer's score by its name."""
    return {scorer.name: scorer.score(frame, face) for scorer in scorers}


def combine_scores(rules: Sequence[LinearRule], scores: Mapping[str, Any]) -> Any:
    """Return the minimum over `rules`, for floats or for arrays of one shape.

    A NaN score gives NaN evidence, which the vote reports as an error.
    """
    return functools.reduce(np.minimum, (rule.apply(scores) for rule in rules))


def build_passive_rules(
    rule: Rule, ensemble_name: str, opinion_names: Sequence[str]
) -> list[LinearRule]:
    """Express a card's `rule` in terms of scorer names. The second opinions are averaged."""
    weights = {ensemble_name: rule.slope} | {
        name: rule.slope * rule.opinion / len(opinion_names) for name in opinion_names
    }
    return [LinearRule(weights, -rule.slope * rule.threshold)]


def get_passive_rule(model: Model, detector_name: str, second_opinion: bool) -> Rule:
    """Return the rule in `model`'s card for this configuration, or raise `EdgedError`."""
    key = get_rule_key(detector_name, second_opinion)
    if key not in model.card.rules:
        raise EdgedError(f"{model.name}: the model has no threshold for {key!r}; train it again")
    return model.card.rules[key]


def create_passive_fusion(
    model: Model, detector_name: str, second_opinion: Sequence[Scorer] = ()
) -> Fusion:
    """Combine a model's ensemble and `second_opinion` by the matching rule in its card."""
    descriptors = DescriptorScorer(model)
    rule = get_passive_rule(model, detector_name, bool(second_opinion))
    rules = build_passive_rules(rule, descriptors.name, [scorer.name for scorer in second_opinion])
    return Fusion([descriptors, *second_opinion], rules)
