"""Training a fingerprint model, from scans to one ONNX file and a summary."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from edged.datasets.recording import Recording
from edged.descriptors.finger import ENCODER_RECIPE, PAPER_RECIPE, WcbfRecipe
from edged.errors import EdgedError
from edged.fingerprint.features import ScanFeatureExtractor, add_encoder_patches
from edged.fingerprint.judge import build_scan_verdict
from edged.imaging.arrays import Flags, Floats, Ints
from edged.inference.card import SCAN_RULE_KEY, Card, Rule, Sensor, TrainingSummary
from edged.inference.model import Model
from edged.inference.weights import ENCODER, get_weights_directory
from edged.metrics.rates import Interval, Trial, Trials
from edged.protocol.verdict import Verdict
from edged.training.fingerprint import validation
from edged.training.fingerprint.classifier import (
    Classifier,
    ClassifierSettings,
    fit_classifier,
    split_folds,
)
from edged.training.fingerprint.data import extract_scan_features, format_exclusion_note
from edged.training.fingerprint.printing import extract_print_features

RULE = Rule(threshold=0.0, slope=4.0)
"""The limits are in the graph. The slope only spreads the scores, which are not log-odds."""
MIN_FINGERS = 3
"""Per class: one to test on, one to tune on and one to fit."""
ENCODER_WEIGHT = 0.4
"""The encoder features' fraction of the total variance; the WCBF histograms have the rest."""
LEARNER_NAMES = {
    "ridge": "ridge regression",
    "linear": "a linear SVM",
    "poly": "a cubic SVM",
    "rbf": "an RBF SVM",
}


@dataclass(frozen=True)
class FingerprintSettings:
    recipe: WcbfRecipe = field(default_factory=WcbfRecipe)
    kernel: Literal["linear", "poly", "rbf"] | None = None  # None: see `classifier`
    seed: int = 0
    calibrated: bool = True  # False: the model is passive even if it passes validation
    terms: str = ""
    weights: Path | None = None  # the encoder's directory, if not the default one

    @classmethod
    def create(
        cls, paper_form: bool, encoder: bool | None, weights: Path | None, **fields: Any
    ) -> FingerprintSettings:
        """Return the settings for the CLI's options. `encoder=None` uses it where installed."""
        if paper_form and encoder:
            raise EdgedError("--paper-form is WCBF alone, and cannot go with --encoder")
        if encoder is None:
            encoder = not paper_form and ((weights or get_weights_directory()) / ENCODER).exists()
        if encoder:
            return cls(add_encoder_patches(ENCODER_RECIPE, weights), weights=weights, **fields)
        return cls(PAPER_RECIPE if paper_form else WcbfRecipe(), weights=weights, **fields)

    @property
    def classifier(self) -> ClassifierSettings:
        if not self.recipe.patches:
            return ClassifierSettings(self.kernel or "poly", self.seed)
        split = self.recipe.histogram_length
        return ClassifierSettings(
            self.kernel or "ridge",
            self.seed,
            threshold_quantile=None,
            distance_quantile=1.0,
            distance_factor=1.5,
            blocks=((slice(split), 1 - ENCODER_WEIGHT), (slice(split, None), ENCODER_WEIGHT)),
        )

    def __str__(self) -> str:
        form = " in the paper's form" if self.recipe == PAPER_RECIPE else ""
        encoder = "the encoder and " if self.recipe.patches else ""
        return f"The wcbf recipe{form} with {encoder}{LEARNER_NAMES[self.classifier.learner]}"


class FingerprintTraining:
    """A training set. `features`, `live` and `fingers` have one row per usable scan."""

    def __init__(self, fingers: list[Recording], settings: FingerprintSettings) -> None:
        self.settings = settings
        extractor = ScanFeatureExtractor(settings.recipe, settings.weights)
        self._scans = scans = extract_scan_features(extractor, fingers)
        self.notes = format_exclusion_note(scans.exclusions)
        usable = scans.usable
        if not usable.all():
            self.notes.append(
                f"Blank or partial, so not trained on: {(~usable).sum()} of the scans."
            )
        self.features, self.live = scans.features[usable], scans.live[usable]
        self._recordings = [scans.fingers[row] for row in np.flatnonzero(usable)]
        self.fingers = self._assign_finger_ids()
        self._print_features: dict[int, Floats] = {}
        """Of simulated prints, by the row of one live scan of the same finger."""
        if settings.recipe.patches:
            rows = {self._recordings[row]: int(row) for row in np.flatnonzero(self.live)}
            prints = extract_print_features(extractor, list(rows), settings.seed)
            self._print_features = {
                row: prints[f.name] for f, row in rows.items() if f.name in prints
            }

    def fit_rows(self, rows: Flags) -> Classifier:
        """Fit and tune on the `rows` that are true, and on the prints of their live fingers."""
        print_rows = [row for row in self._print_features if rows[row]]
        return fit_classifier(
            np.vstack([self.features[rows], *(self._print_features[row] for row in print_rows)]),
            np.concatenate([self.live[rows], np.zeros(len(print_rows), bool)]),
            np.concatenate([self.fingers[rows], self.fingers[print_rows]]),
            self.settings.classifier,
        )

    def fit_model(self, validate: bool = True) -> Model:
        """Fit on every scan. Without `validate` it takes a sixth of the time, and is passive."""
        settings, live, learner = self.settings, self.live, self.settings.classifier.learner
        counts = validation.count_errors(self.held_out_trials) if validate else None
        materials = tuple(sorted({recording.attack for recording in self._recordings} - {""}))
        card = Card(
            settings.recipe,
            {SCAN_RULE_KEY: RULE},
            learner="ridge" if learner == "ridge" else f"svm ({learner})",
            members=1,
            seed=settings.seed,
            data=TrainingSummary(1, *self._count_fingers(), int(live.sum()), int((~live).sum())),
            calibrated=validate and settings.calibrated and not self._list_failures(),
            colour=False,
            terms=settings.terms,
            sensor=Sensor(*self._scans.size, materials, counts),
        )
        return Model(self.fit_rows(np.ones_like(live)).build_graph().serialize_model(card))

    @functools.cached_property
    def held_out_trials(self) -> list[Trial]:
        """Each scan's verdict by a model that was fitted and tuned without its finger."""
        scores = np.zeros(len(self.live))
        for held_out in split_folds(self.live, self.fingers, self.settings.seed):
            scores[held_out] = self.fit_rows(~held_out).compute_scores(self.features[held_out])
        verdicts = (build_scan_verdict(RULE, float(score)) for score in scores)
        return [
            Trial("", finger, Verdict("unknown", problem) if problem else next(verdicts))
            for finger, problem in zip(self._scans.fingers, self._scans.problems, strict=True)
        ]

    def format_summary(self) -> str:
        """Return the training set's size, the held-out error rates and the assurance."""
        live_fingers, spoof_fingers = self._count_fingers()
        counts = validation.count_errors(self.held_out_trials)
        rates = Trials(self.held_out_trials).compute_error_rates()
        lines = [
            "{}, for scans of {}x{}.".format(self.settings, *self._scans.size),
            f"Trained on {self.live.sum()} live scans of {live_fingers} fingers, and"
            f" {(~self.live).sum()} spoof scans of {spoof_fingers}.",
            *self.notes,
            "\nScans of held-out fingers, with 95% intervals:",
            _format_rate("Ferrlive", counts.live_rejected, counts.live_count, rates.bpcer_interval),
            _format_rate(
                "Ferrfake", counts.spoofs_accepted, counts.spoof_count, rates.apcer_interval
            ),
            f"\n{self._format_assurance()}",
            self.settings.terms,
        ]
        return "\n".join(filter(None, lines))

    def _format_assurance(self) -> str:
        if not self.settings.calibrated:
            return "The model is `passive` (--general), and opens no door."
        if not (failures := self._list_failures()):
            return "Validation passed: the model is `calibrated`."
        advice = "" if self.settings.recipe.patches else ", or with --encoder"
        return (
            f"Validation failed: {'; '.join(failures)}.\nThe model is `passive`, and opens no door."
            f" Train again with more fingers{advice}."
        )

    def _list_failures(self) -> list[str]:
        identified = {(recording.live, recording.person) for recording in self._recordings}
        labels = [is_live for is_live, person in identified if person]
        counts = validation.count_errors(self.held_out_trials)
        return validation.list_failures(counts, labels.count(True), labels.count(False))

    def _count_fingers(self) -> tuple[int, int]:
        return len(np.unique(self.fingers[self.live])), len(np.unique(self.fingers[~self.live]))

    def _assign_finger_ids(self) -> Ints:
        """Return each row's finger id. If the names identify too few, each scan gets its own."""
        names = [recording.person or recording.name for recording in self._recordings]
        is_identified = np.array([bool(recording.person) for recording in self._recordings], bool)
        fingers: Ints = np.unique(np.array(names, str), return_inverse=True)[1]
        for label, rows in (("live", self.live), ("spoof", ~self.live)):
            if (scan_count := np.count_nonzero(rows)) < MIN_FINGERS:
                raise EdgedError(
                    f"only {scan_count} {label} scans are readable and show enough of a finger to"
                    f" train on; it takes at least {MIN_FINGERS}"
                )
            has_too_few = len(np.unique(fingers[rows])) < MIN_FINGERS
            if has_too_few:
                fingers[rows] = fingers.max() + 1 + np.arange(scan_count)
            if has_too_few or not is_identified[rows].any():
                self.notes.append(
                    f"The names of the {label} scans do not identify {MIN_FINGERS} fingers, so"
                    " each scan counts as a finger. If that is wrong, held-out figures are too good"
                    " and new fingers may be refused: name the scans FINGER_N.png."
                )
        return fingers


def _format_rate(name: str, error_count: int, count: int, interval: Interval) -> str:
    bounds = " ({:.1%} to {:.1%})".format(*interval) if interval else ""
    return f"  {name}  {error_count} of {count}, {error_count / count:.1%}{bounds}"
