"""Training a face ensemble from scratch."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from edged.datasets import directories
from edged.datasets.recording import Recording
from edged.descriptors.recipes import Descriptor, FaceRecipe, PaperRecipe
from edged.errors import EdgedError
from edged.imaging.arrays import Flags, Floats, Ints
from edged.inference.card import Card, Rule, TrainingSummary, get_rule_key
from edged.protocol.verdict import Reason
from edged.training import bagging, learners, thresholds
from edged.training.bagging import RowMetadata
from edged.training.export import build_ensemble_graph
from edged.training.learners import HYPERPARAMETERS, Learner
from edged.training.projection import Projection
from edged.training.samples import FeatureExtractor, Samples
from edged.training.views import ATTACK_WEIGHTS, AUGMENTATIONS, CASCADE_BOX, PLAIN

FRAMES_PER_CLASS = 200  # per camera
MIN_FRAMES_PER_RECORDING = 8
MIN_USABLE_FRAMES = 3  # per class
DEFAULT_RULES = {"paper": Rule(0.6, 8.0), "face": Rule(0.3, 2.5)}
"""By recipe, for when nothing can be held out; slightly stricter than the members' boundary."""


@dataclass(frozen=True)
class TrainingSettings:
    """How to train an ensemble.

    Attributes:
        only_descriptor: Restricts the features, for an ablation.
        target_bpcer: In (0, 1): raise the thresholds until this fraction of held-out live frames
            is rejected. By default the two kinds of error are balanced.
        opinion_weight: Of the second opinion's log-odds, relative to the ensemble's.
    """

    recipe: FaceRecipe | PaperRecipe = field(default_factory=FaceRecipe)
    learner: Learner = "mlp"
    members: int = 200
    seed: int = 0
    only_descriptor: Descriptor | None = None
    target_bpcer: float | None = None
    opinion_weight: float = thresholds.DEFAULT_OPINION_WEIGHT
    calibrated: bool = True
    terms: str = ""

    def __str__(self) -> str:
        return f"The {self.recipe_name} recipe with {self.members} {self.learner.upper()} members"

    @property
    def recipe_name(self) -> str:
        return str(self.recipe.__struct_config__.tag)

    @property
    def views(self) -> list[str]:
        """The views to extract for training. The paper's method uses no augmentation."""
        return [PLAIN, CASCADE_BOX, *(AUGMENTATIONS if self.recipe_name == "face" else ())]


def extract_training_samples(
    extractor: FeatureExtractor, recordings: list[Recording], views: list[str]
) -> Samples:
    """Extract `views` of evenly spaced frames of `recordings`."""
    frame_indices = directories.select_frames(
        recordings, lambda _: FRAMES_PER_CLASS, MIN_FRAMES_PER_RECORDING
    )
    return extractor.extract_samples(recordings, frame_indices, views)


def select_usable_rows(samples: Samples, mask: Flags | None = None) -> tuple[Flags, bool]:
    """Return the rows of `mask` that pass the quality gate, and whether most have colour."""
    mask = np.ones(len(samples.metadata), bool) if mask is None else mask
    results = samples.check_quality(colour=True)
    is_grey = np.array([problem == Reason.NO_COLOUR for _, problem in results], bool)
    has_colour = bool(2 * np.count_nonzero(mask & is_grey) <= np.count_nonzero(mask))
    results = results if has_colour else samples.check_quality(colour=False)
    usable = mask & np.array([is_usable for is_usable, _ in results], bool)
    for label, live in (("live", True), ("spoof", False)):
        plain = usable & (samples.metadata["live"] == live) & (samples.metadata["view"] == PLAIN)
        if (frame_count := np.count_nonzero(plain)) < MIN_USABLE_FRAMES:
            raise EdgedError(
                f"only {frame_count} {label} frames have exactly one face that passes the quality"
                f" gate; training needs at least {MIN_USABLE_FRAMES}"
            )
    return usable, has_colour


def get_row_metadata(samples: Samples) -> RowMetadata:
    metadata, cameras = samples.metadata, samples.get_cameras()
    return RowMetadata(metadata["live"], metadata["recording"], cameras, metadata["frame"])


def summarize_data(samples: Samples) -> TrainingSummary:
    """Count the cameras, recordings and unaugmented frames of `samples`."""
    plain = get_row_metadata(samples).select_rows(samples.metadata["view"] == PLAIN)
    classes = [plain.recording[plain.live], plain.recording[~plain.live]]
    recording_counts = (len(np.unique(recordings)) for recordings in classes)
    return TrainingSummary(len(np.unique(plain.camera)), *recording_counts, *map(len, classes))


def train_ensemble(
    samples: Samples,
    settings: TrainingSettings,
    training_mask: Flags | None = None,
    validation_mask: Flags | None = None,
) -> tuple[bytes, Floats]:
    """Return a serialized model, and each row's held-out score or NaN.

    The rules are fitted on the rows of `validation_mask`; by default on out-of-fold scores.
    """
    usable, has_colour = select_usable_rows(samples, training_mask)
    training, parameters = samples.select_rows(usable), HYPERPARAMETERS[settings.recipe_name]
    hard_voting = settings.recipe_name == "paper"
    rows = get_row_metadata(training)
    descriptors = np.array(settings.recipe.get_column_descriptors())
    is_included = descriptors == (settings.only_descriptor or descriptors)
    feature_weights = np.where(descriptors == "glcm", parameters.glcm_weight, 1) * is_included
    weights = rows.compute_weights()
    projection = Projection.fit(
        training.features, weights, feature_weights, parameters.pca_components
    )
    for view, factor in ATTACK_WEIGHTS.items():
        is_view = training.metadata["view"] == view
        weights[is_view] *= np.where(rows.live[is_view], 1 / factor, factor)
    inputs = projection(training.features)

    def fit_member(indices: Ints, random: np.random.Generator) -> learners.Layers:
        estimator = learners.fit_estimator(
            settings.learner, parameters, inputs[indices], rows.live[indices], random
        )
        return learners.extract_layers(estimator)

    layers, folds, excluded_folds = bagging.fit_bagged_ensemble(
        fit_member, rows, weights, settings.members, parameters.rows_per_class, settings.seed
    )
    held_out = usable
    if validation_mask is not None:  # One fold, which every member has excluded.
        held_out, _ = select_usable_rows(samples, validation_mask)
        inputs = projection(samples.features[held_out])
        folds, excluded_folds = np.zeros(len(inputs), int), np.zeros(settings.members, int)
    scores = np.full(len(usable), np.nan)
    scores[held_out] = bagging.compute_held_out_scores(
        layers, inputs, folds, excluded_folds, hard_voting
    )
    card = Card(
        settings.recipe,
        _fit_rules(samples, scores, settings),
        settings.learner,
        settings.members,
        settings.seed,
        summarize_data(training),
        settings.calibrated,
        has_colour,
        terms=settings.terms,
    )
    return build_ensemble_graph(projection, layers, hard_voting).serialize_model(card), scores


def _fit_rules(samples: Samples, scores: Floats, settings: TrainingSettings) -> dict[str, Rule]:
    """Fit a rule for each detector, with and without the second opinion."""
    rules, rows = {}, get_row_metadata(samples)
    rule = DEFAULT_RULES[settings.recipe_name]
    for detector, view in (("yunet", PLAIN), ("cascade", CASCADE_BOX)):
        mask = (samples.metadata["view"] == view) & np.isfinite(scores)
        fused_rule = thresholds.add_second_opinion(rule, settings.opinion_weight)
        if rows.live[mask].any() and not rows.live[mask].all():
            opinions = samples.metadata["opinion"][mask]
            rule, fused_rule = _fit_rule_pair(
                rows.select_rows(mask), scores[mask], opinions, settings
            )
        rules[get_rule_key(detector, False)] = rule
        rules[get_rule_key(detector, True)] = fused_rule
    return rules


def _fit_rule_pair(
    rows: RowMetadata, scores: Floats, opinions: Floats, settings: TrainingSettings
) -> tuple[Rule, Rule]:
    """Return the rules without and with the second opinion, whose (N,) `opinions` may be NaN."""
    live, weights = rows.live, rows.compute_weights()

    def apply_target(rule: Rule, opinions: Floats) -> Rule:
        if settings.target_bpcer is None:
            return rule
        evidence = rule.compute_evidence(scores[live], opinions[live])
        return thresholds.raise_threshold(rule, evidence, weights[live], settings.target_bpcer)

    rule = thresholds.fit_rule(scores, live, weights)
    if settings.recipe_name == "paper":
        rule = replace(rule, threshold=thresholds.find_best_f1_threshold(scores, live))
    rule = apply_target(rule, np.zeros_like(scores))
    fused_rule = thresholds.add_second_opinion(rule, settings.opinion_weight)
    if np.isfinite(opinions).all():
        fused_rule = thresholds.fit_fused_rule(fused_rule, scores, opinions, live, weights)
        fused_rule = apply_target(fused_rule, opinions)
    return rule, fused_rule
