"""Fitting a site's heads, and choosing and validating their thresholds on held-out rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edged.datasets.library import get_group
from edged.imaging.arrays import Flags, Floats
from edged.training.site.features import SAMPLE_INTERVAL, FeatureLayout, SiteSamples
from edged.training.site.requirements import get_attack_type
from edged.training.site.ridge import LinearHead, RidgeRegression

MAX_BPCER = 0.15
ATTEMPT_SECONDS = 3.0  # a request's default timeout; a longer recording is several attempts

# Each block's share of the variance that the verifier is fitted on.
ENCODER_VARIANCE, TEXTURE_VARIANCE, DESCRIPTOR_VARIANCE, OPINION_VARIANCE = 0.65, 0.5, 0.35, 0.05
# Augmented rows are fitted loosely: they only have to keep the heads off fragile cues.
PENALTY, AUGMENTED_PENALTY = 0.0004, 0.008

# In units of a head's score, whose targets are -1 and +1.
THRESHOLD_MARGIN = 0.01  # above the highest held-out attack
MIN_THRESHOLD = 0.1
GROUP_MARGIN = 0.5  # divided by the number of live groups; see `choose_thresholds`
DESCRIPTOR_THRESHOLD_RANGE = -1.0, -0.3
MISLABEL_MARGINS = 0.35, 0.6  # held out alone; held out with its group

MAX_VETO_THRESHOLD = -2.0  # of the starter's evidence; the vote's threshold for `spoof`
LIVE_DEVIATIONS = 3.0
"""The rules that only reject stay this many standard deviations below the site's live frames."""


class SiteFit(NamedTuple):
    """The heads, and (N,) scores of each row under fits that exclude it."""

    verifier: LinearHead  # on every column of `FeatureLayout`
    descriptors: LinearHead  # on its `descriptors` columns
    by_recording: Floats  # the verifier without the row's recording
    by_group: Floats  # without its person; NaN if that would leave no attack
    by_attack_type: Floats  # without its attack type; NaN for live rows
    descriptors_by_group: Floats


class Thresholds(NamedTuple):
    held_out: float  # for the held-out scores
    verifier: float  # for the model; at least `held_out`
    descriptors: float
    veto: float | None


class Attempt(NamedTuple):
    recording_index: int
    is_accepted: bool


def fit_heads(samples: SiteSamples, layout: FeatureLayout) -> SiteFit:
    live = samples.get_column(lambda recording: recording.live)
    groups, attack_types = samples.get_column(get_group), samples.get_column(get_attack_type)
    group_folds = [groups == group for group in np.unique(groups)]
    # If every attack shows one person, the folds by attack type cover those rows.
    group_folds = [fold if (~fold & ~live).any() else fold & live for fold in group_folds]
    type_folds = [~live & (attack_types == name) for name in np.unique(attack_types[~live])]
    indices = samples.rows["recording"]
    penalties = np.where(samples.rows["is_augmented"], AUGMENTED_PENALTY, PENALTY)

    regression = RidgeRegression(
        samples.features[:, layout.descriptors], live, [(slice(None), 1.0)], penalties
    )
    descriptors, descriptor_scores = regression.head, _score_folds(regression, group_folds)
    del regression  # frees its N x N matrix
    blocks = [(columns, ENCODER_VARIANCE / len(layout.encoder)) for columns in layout.encoder]
    blocks += [
        (layout.texture, TEXTURE_VARIANCE),
        (layout.descriptors, DESCRIPTOR_VARIANCE),
        (layout.opinion, OPINION_VARIANCE),
    ]
    regression = RidgeRegression(samples.features, live, blocks, penalties)
    return SiteFit(
        regression.head,
        descriptors,
        _score_folds(regression, [indices == index for index in np.unique(indices)]),
        _score_folds(regression, group_folds),
        _score_folds(regression, type_folds),
        descriptor_scores,
    )


def _score_folds(regression: RidgeRegression, folds: list[Flags]) -> Floats:
    scores = np.full(len(folds[0]), np.nan, np.float32)
    for fold in filter(np.any, folds):
        scores[fold] = regression.compute_held_out_scores(fold)
    return scores


def get_attack_scores(samples: SiteSamples, fit: SiteFit) -> Floats:
    """Return the higher of each recorded attack frame's two held-out scores; -inf elsewhere."""
    is_attack = np.isfinite(fit.by_attack_type) & ~samples.rows["is_augmented"]
    return np.where(is_attack, np.fmax(fit.by_group, fit.by_attack_type), -np.inf)


def choose_thresholds(samples: SiteSamples, fit: SiteFit, live_group_count: int) -> Thresholds:
    """Return thresholds at which no held-out attack frame is accepted.

    A few people's attacks are a poor sample of all attacks, so the model's threshold has a floor
    that rises with fewer groups. The held-out scores are not held to that floor: they come from
    fits with one group less, which lowers a new person's score by about as much.
    """
    is_live = samples.get_column(lambda recording: recording.live) & ~samples.rows["is_augmented"]
    held_out = max(MIN_THRESHOLD, float(get_attack_scores(samples, fit).max()) + THRESHOLD_MARGIN)
    lowest_descriptors = _estimate_lower_limit(fit.descriptors_by_group[is_live])
    lowest_starter = _estimate_lower_limit(samples.rows["starter"][is_live])
    has_veto = np.isfinite(lowest_starter) and is_colour(samples)
    return Thresholds(
        held_out,
        max(held_out, MIN_THRESHOLD + GROUP_MARGIN / live_group_count),
        float(np.clip(lowest_descriptors, *DESCRIPTOR_THRESHOLD_RANGE)),
        min(MAX_VETO_THRESHOLD, lowest_starter) if has_veto else None,
    )


def _estimate_lower_limit(live_scores: Floats) -> float:
    """Return a score that other people at the site will rarely fall below."""
    return float(live_scores.mean() - LIVE_DEVIATIONS * live_scores.std())


def is_colour(samples: SiteSamples) -> bool:
    """Return whether the model gets a colour gate: False if the live frames are mostly grey."""
    live = samples.get_column(lambda recording: recording.live)
    return bool(samples.rows["has_colour"][live].mean() > 0.5)


def list_attempts(samples: SiteSamples, fit: SiteFit, thresholds: Thresholds) -> list[Attempt]:
    """Decide every held-out attempt.

    An attack is accepted if one frame passes the verifier; the other rules get no credit. A live
    attempt is accepted, as by the vote, if its mean margin under all rules is ever positive.
    """
    attack_margins = get_attack_scores(samples, fit) - thresholds.held_out
    margins = np.minimum(
        fit.by_group - thresholds.held_out, fit.descriptors_by_group - thresholds.descriptors
    )
    if thresholds.veto is not None:
        margins[samples.rows["starter"] < thresholds.veto] = -1
    attempts = []
    for index, rows in _group_rows_by_recording(samples):
        seconds = samples.rows["seconds"][rows]
        count = min(len(rows), max(1, int(np.ptp(seconds) / ATTEMPT_SECONDS)))
        for part in np.array_split(rows, count):
            if not samples.recordings[index].live:
                margin = attack_margins[part].max()
            elif np.ptp(samples.rows["seconds"][part]) < SAMPLE_INTERVAL:
                margin = margins[part].mean()  # The verifier runs once, on any of these frames.
            else:
                margin = np.cumsum(margins[part]).max()
            attempts.append(Attempt(index, bool(margin >= 0)))
    return attempts


def find_mislabelled_recordings(samples: SiteSamples, fit: SiteFit) -> list[int]:
    """Return the indices of recordings that score as the other class, the clearest case first."""
    excesses = {}
    for index, rows in _group_rows_by_recording(samples):
        sign = -1 if samples.recordings[index].live else 1
        errors = sign * np.median([fit.by_recording[rows], fit.by_group[rows]], axis=1)
        if (excess := np.nanmax(errors - MISLABEL_MARGINS)) > 0:
            excesses[index] = excess
    return sorted(excesses, key=excesses.__getitem__, reverse=True)


def _group_rows_by_recording(samples: SiteSamples) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each recording's index with the indices of its unaugmented rows."""
    rows = np.flatnonzero(~samples.rows["is_augmented"])
    indices, starts = np.unique(samples.rows["recording"][rows], return_index=True)
    return zip(indices.tolist(), np.split(rows, starts[1:]), strict=True)
