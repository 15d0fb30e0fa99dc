"""Balanced bagging with out-of-fold validation.

The recordings are assigned to folds, and each member excludes one fold from its bootstrap sample.
The members that excluded a fold then score it, which validates on every recording at no extra cost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from edged.imaging.arrays import Flags, Floats, Ints
from edged.training.learners import Layers, stack_layers

MAX_FOLDS = 10
MIN_CAMERAS_FOR_CAMERA_FOLDS = 4  # with fewer, folds are made of recordings
HALF_WEIGHT_FRAME_COUNT = 20  # a camera's class with this many frames has half of the full weight


@dataclass(frozen=True)
class RowMetadata:
    """The label and origin of each row of a feature matrix; every field has shape (N,)."""

    live: Flags
    recording: Ints
    camera: NDArray[Any]
    frame: Ints

    def select_rows(self, mask: Flags) -> RowMetadata:
        return RowMetadata(
            self.live[mask], self.recording[mask], self.camera[mask], self.frame[mask]
        )

    def compute_weights(self) -> Floats:
        """Return (N,) weights that sum to 1, balanced over classes and, nearly, over cameras."""
        weights = np.zeros(len(self.live))
        frame_ids = self.recording.astype(np.int64) << 32 | self.frame
        for live in (False, True):
            for camera in np.unique(self.camera[self.live == live]):
                group = (self.live == live) & (self.camera == camera)
                frame_count = len(np.unique(frame_ids[group]))
                weights[group] = frame_count / (frame_count + HALF_WEIGHT_FRAME_COUNT) / group.sum()
            weights[self.live == live] /= 2 * weights[self.live == live].sum()
        return weights

    def assign_folds(self, max_folds: int) -> Ints:
        """Return each row's fold, by camera or else by recording; -1 if it cannot be held out."""
        max_folds = min(max_folds, MAX_FOLDS)
        folds = np.full(len(self.live), -1)
        live_cameras, attack_cameras = set(self.camera[self.live]), set(self.camera[~self.live])
        if max_folds < 2:
            return folds
        if len(complete := live_cameras & attack_cameras) >= MIN_CAMERAS_FOR_CAMERA_FOLDS:
            for index, camera in enumerate(
                sorted(complete) + sorted(live_cameras ^ attack_cameras)
            ):
                folds[self.camera == camera] = index % max_folds
            return folds
        for live in (False, True):
            recordings, indices = np.unique(self.recording[self.live == live], return_inverse=True)
            if len(recordings) > 1:
                folds[self.live == live] = indices % max_folds
        return folds


def fit_bagged_ensemble(
    fit_member: Callable[[Ints, np.random.Generator], Layers],
    rows: RowMetadata,
    weights: Floats,
    member_count: int,
    rows_per_class: int,
    seed: int,
) -> tuple[Layers, Ints, Ints]:
    """Return the stacked layers, each row's fold (N,) and each member's excluded fold (K,).

    `fit_member` receives the indices of `rows_per_class` rows of each class, and a generator.
    Within a class, rows are drawn in proportion to the (N,) `weights`.
    """
    folds = rows.assign_folds(member_count)
    excluded_folds = np.arange(member_count) % max(1, folds.max() + 1)
    members = []
    for index in tqdm(range(member_count), "members", disable=None, leave=False):
        random = np.random.default_rng([seed, index])
        allowed = weights * (folds != excluded_folds[index])
        indices = [
            _draw_bootstrap(allowed * (rows.live == live), rows.recording, rows_per_class, random)
            for live in (False, True)
        ]
        members.append(fit_member(np.concatenate(indices), random))
    return stack_layers(members), folds, excluded_folds


def _draw_bootstrap(
    weights: Floats, recording: Ints, row_count: int, random: np.random.Generator
) -> Ints:
    """Draw recordings with replacement, then `row_count` row indices from those."""
    totals = np.bincount(recording, weights)
    draw_counts = random.multinomial(max(8, 2 * int((totals > 0).sum())), totals / totals.sum())
    probabilities = weights * (draw_counts / np.maximum(totals, 1e-300))[recording]
    return random.choice(len(weights), row_count, p=probabilities / probabilities.sum())


def compute_margins(layers: Layers, features: Floats) -> Floats:
    """Return NxK margins for N rows of projected features and K stacked members."""
    values = features[None]
    for depth, (weights, biases) in enumerate(layers):
        values = (np.maximum(values, 0) if depth else values) @ weights + biases[:, None]
    return values[..., 0].T


def compute_held_out_scores(
    layers: Layers, features: Floats, folds: Ints, excluded_folds: Ints, hard_voting: bool
) -> Floats:
    """Return each row's score from the members that excluded its fold; NaN if there are none.

    The score is the mean margin, or with `hard_voting` the fraction of members that vote live.
    """
    scores = np.full(len(features), np.nan)
    for fold in range(folds.max() + 1):
        members = [(w[excluded_folds == fold], b[excluded_folds == fold]) for w, b in layers]
        if (folds == fold).any():
            margins = compute_margins(members, features[folds == fold])
            scores[folds == fold] = (margins > 0 if hard_voting else margins).mean(1)
    return scores
