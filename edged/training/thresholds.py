"""Fitting a model's decision rules to out-of-fold scores.

`scores`, `opinions` (MiniFASNet's mean log-odds), `live` and `weights` all have shape (N,).
"""

import math

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression

from edged.face.vote import Rules
from edged.imaging.arrays import Flags, Floats
from edged.inference.card import Rule

MIN_LOG_ODDS = math.log(1.1)
"""The log-odds of live at the threshold. Out-of-fold members are less accurate than the whole
ensemble, which biases the threshold further towards rejection."""

LABEL_SMOOTHING = 0.005  # keeps the slope finite if validation has no errors
TOTAL_SAMPLE_WEIGHT = 1e4  # makes the L2 penalty negligible; scikit-learn is deprecating `C`
MIN_SLOPE = 0.1
DEFAULT_OPINION_WEIGHT = 0.5  # evidence per unit of the second opinion's log-odds
OPINION_MIDPOINT = 1.0  # the second opinion's log-odds that separate the classes on webcams


def fit_rule(scores: Floats, live: Flags, weights: Floats) -> Rule:
    """Fit a rule by logistic calibration (Platt scaling) of `scores`."""
    smoothed_weights = np.concatenate([weights * (1 - LABEL_SMOOTHING), weights * LABEL_SMOOTHING])
    regression = LogisticRegression().fit(
        np.concatenate([scores, scores])[:, None],
        np.concatenate([live, ~live]),
        smoothed_weights * TOTAL_SAMPLE_WEIGHT / weights.sum(),
    )
    if (slope := float(regression.coef_[0, 0])) >= MIN_SLOPE:
        return Rule((MIN_LOG_ODDS - float(regression.intercept_[0])) / slope, slope)
    # The scores are uninformative, so bound the APCER at 5% instead.
    return Rule(float(np.quantile(scores[~live], 0.95)) + 1e-3, MIN_SLOPE)


def fit_fused_rule(
    initial_rule: Rule, scores: Floats, opinions: Floats, live: Flags, weights: Floats
) -> Rule:
    """Refit `initial_rule`, keeping its second opinion's weight: a fitted one generalized worse."""
    weight = initial_rule.opinion
    return replace(fit_rule(scores + weight * opinions, live, weights), opinion=weight)


def add_second_opinion(rule: Rule, opinion_weight: float = DEFAULT_OPINION_WEIGHT) -> Rule:
    """Return `rule` with the second opinion added, centred on OPINION_MIDPOINT."""
    weight = opinion_weight / rule.slope
    return Rule(rule.threshold + weight * OPINION_MIDPOINT, rule.slope, weight)


def raise_threshold(
    rule: Rule, live_evidence: Floats, live_weights: Floats, target_bpcer: float
) -> Rule:
    """Return the strictest `rule` under which the vote rejects `target_bpcer` of live frames.

    `live_evidence` is under `rule`. A frame counts as rejected if its evidence is below what the
    vote finally requires. The threshold is never lowered.
    """
    quantile = np.quantile(live_evidence, target_bpcer, weights=live_weights, method="inverted_cdf")
    surplus = max(0.0, float(quantile) - Rules().final_threshold)
    return replace(rule, threshold=rule.threshold + surplus / rule.slope)


def find_best_f1_threshold(scores: Floats, live: Flags) -> float:
    """Return the threshold that maximizes F1, as in the paper; the median one if several tie."""
    values = np.unique(scores)
    candidates = (values[1:] + values[:-1]) / 2 if len(values) > 1 else values + 1e-6
    true_positives, false_positives = (
        np.count_nonzero(mask) - np.searchsorted(np.sort(scores[mask]), candidates)
        for mask in (live, ~live)
    )
    f1 = 2 * true_positives / (true_positives + false_positives + np.count_nonzero(live))
    best = candidates[f1 == f1.max()]
    return float(best[len(best) // 2])
