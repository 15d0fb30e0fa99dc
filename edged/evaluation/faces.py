"""Evaluating face models: train or load one for each split, test it, and fill in a report."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from tqdm import tqdm

from edged.datasets import directories
from edged.datasets.digest import count_training_recordings
from edged.datasets.recording import Recording, Split
from edged.errors import EdgedError
from edged.evaluation import attempts
from edged.evaluation.clips import build_clip_trial
from edged.evaluation.report import MAIN_TABLE, AttemptRow, Report
from edged.face.analyzer import FaceAnalyzer
from edged.inference.model import Model
from edged.metrics.rates import Trial
from edged.training import fit, jobs
from edged.training.fit import TrainingSettings
from edged.training.learners import Learner
from edged.training.samples import MIN_FACE_WIDTH, FeatureExtractor, Samples
from edged.training.trials import (
    Grouping,
    aggregate_by_recording,
    build_silent_face_trials,
    build_trials,
    build_trials_from_scores,
    get_camera_group,
)
from edged.training.views import BOX_ERRORS, CASCADE, CONDITIONS, PLAIN

FRAMES_PER_CLASS = 150  # per camera
MIN_FRAMES_PER_RECORDING = 10  # in a public protocol, which counts every recording
ENSEMBLE_SIZES = (50, 100, 200, 300)
PHOTOS_PER_CAMERA = 3  # for the attacks that last a minute


@dataclass(frozen=True)
class EvaluationPlan:
    """What to evaluate. With a `model`, nothing is trained and `settings` is unused."""

    splits: list[Split]
    model: Model | None = None
    settings: TrainingSettings = field(default_factory=TrainingSettings)
    second_opinion: bool = True
    frame_counts: dict[str, int] = field(default_factory=dict)  # per class, by camera; "" for all
    largest_face_cameras: Collection[str] = ()
    is_public_protocol: bool = False  # every recording counts, and rates are grouped by split
    attempts: bool = True
    conditions: bool = False
    ablation: bool = False
    sweep: bool = False
    weights: Path | None = None  # the directory of third-party weights


class Evaluation:
    """Runs a plan and adds its rows to a report."""

    def __init__(self, plan: EvaluationPlan, report: Report) -> None:
        self._plan, self._report = plan, report
        recipe = plan.model.face_recipe if plan.model else plan.settings.recipe
        self._site_analyzer = None
        if plan.model and plan.model.calibrated:
            second_opinion = None if plan.second_opinion else False
            self._site_analyzer = FaceAnalyzer(plan.model, second_opinion, weights=plan.weights)
        self._extractor = FeatureExtractor(
            recipe,
            plan.second_opinion,
            plan.largest_face_cameras,
            plan.weights,
            self._site_analyzer,
        )
        self._detector_name = self._extractor.detector.name
        # Row name -> whether it uses the second opinion.
        self._configurations = {"default": True} if self._extractor.second_opinion else {}
        self._configurations["descriptors alone"] = False
        self._compares_cascade = self._detector_name != "cascade" and not self._site_analyzer
        if self._site_analyzer:  # It runs only as it was validated.
            self._configurations = {"calibrated": True}
        self._trials: dict[tuple[str, str], list[Trial]] = defaultdict(list)  # by (table, row)
        self._attempts: dict[str, dict[str, list[attempts.Attempt]]] = defaultdict(dict)

    def run(self) -> None:
        plan, test, training = self._plan, self._extract_test_samples(), None
        if not plan.model:
            recordings = _merge_recordings([s.train + (s.validation or []) for s in plan.splits])
            training = fit.extract_training_samples(
                self._extractor, recordings, plan.settings.views
            )
        for split in tqdm(plan.splits, "rounds", disable=None, leave=False):
            self._evaluate_split(split, training, test)
        for (table, name), trials in self._trials.items():
            self._report.add_row(table, name, trials)
        for name, groups in self._attempts.items():
            if all_attempts := [attempt for group in groups.values() for attempt in group]:
                summaries = {group: attempts.summarize_attempts(groups[group]) for group in groups}
                overall = attempts.average_summaries(summaries.values())
                pooled = attempts.summarize_attempts(all_attempts)
                self._report.attempts.append(AttemptRow(name, overall, pooled, summaries))

    def _extract_test_samples(self) -> Samples:
        plan = self._plan
        recordings = _merge_recordings([split.test for split in plan.splits])
        views = [PLAIN, *([CASCADE] if self._compares_cascade else [])]
        views += [*BOX_ERRORS, *CONDITIONS] if plan.conditions else []
        frame_indices = directories.select_frames(
            recordings,
            lambda camera: plan.frame_counts.get(
                camera, plan.frame_counts.get("", FRAMES_PER_CLASS)
            ),
            MIN_FRAMES_PER_RECORDING if plan.is_public_protocol else 0,
        )
        samples = self._extractor.extract_samples(recordings, frame_indices, views)
        if not len(samples.metadata):
            raise EdgedError(
                f"no frame of the test data has exactly one face at least {MIN_FACE_WIDTH} px wide"
            )
        return samples

    def _evaluate_split(self, split: Split, training: Samples | None, test: Samples) -> None:
        plan, trials, test_mask = self._plan, self._trials, test.get_recording_mask(split.test)
        get_group: Grouping = (
            (lambda _: split.name) if plan.is_public_protocol else get_camera_group
        )

        def train_model(settings: TrainingSettings) -> Model:
            assert training
            training_mask = training.get_recording_mask(split.train)
            validation_mask = (
                training.get_recording_mask(split.validation) if split.validation else None
            )
            return Model(fit.train_ensemble(training, settings, training_mask, validation_mask)[0])

        def test_view(model: Model, view: str, second_opinion: bool) -> list[Trial]:
            detector = "cascade" if view == CASCADE else self._detector_name
            mask = test_mask & (test.metadata["view"] == view)
            if self._site_analyzer:
                rows = test.select_rows(mask)
                return list(build_trials(rows, rows.metadata["evidence"], model, get_group))
            scores = model.compute_scores(test.features[mask])
            return list(
                build_trials_from_scores(
                    model, test, mask, scores, detector, second_opinion, get_group
                )
            )

        model = plan.model or train_model(plan.settings)
        configurations = self._configurations.items()
        for name, second_opinion in configurations:
            trials[MAIN_TABLE, name] += (frame_trials := test_view(model, PLAIN, second_opinion))
            trials["Whole recordings, by mean score", name] += aggregate_by_recording(frame_trials)
        for name, second_opinion in configurations if self._compares_cascade else ():
            row = f"{name}, with the cascade"
            trials[MAIN_TABLE, row] += test_view(model, CASCADE, second_opinion)
        if self._extractor.second_opinion:
            plain = test_mask & (test.metadata["view"] == PLAIN)
            trials[MAIN_TABLE, "Silent-Face"] += build_silent_face_trials(test, plain, get_group)
        for name, second_opinion in configurations if plan.conditions else ():
            for view in (PLAIN, *BOX_ERRORS, *CONDITIONS):
                trials[f"Conditions: {name}", view] += test_view(model, view, second_opinion)
        for table, name, settings in self._generate_variants():
            trials[table, name] += test_view(train_model(settings), PLAIN, False)
        if plan.attempts:
            self._play_attempts(split, model, test, get_group)

    def _generate_variants(self) -> Iterator[tuple[str, str, TrainingSettings]]:
        """Yield (table, row, settings) for the ablation and the sweep."""
        settings = self._plan.settings
        if self._plan.ablation:
            for descriptor in dict.fromkeys(settings.recipe.get_column_descriptors()):
                variant = replace(settings, only_descriptor=descriptor)
                yield "Each descriptor alone", descriptor.upper(), variant
        for learner in get_args(Learner) if self._plan.sweep else ():
            for size in ENSEMBLE_SIZES:
                variant = replace(settings, learner=learner, members=size)
                yield "Ensemble sizes, descriptors alone", f"{learner.upper()} {size}", variant

    def _play_attempts(
        self, split: Split, model: Model, test: Samples, get_group: Grouping
    ) -> None:
        analyzers = {
            name: self._site_analyzer
            or FaceAnalyzer(model, second_opinion, weights=self._plan.weights)
            for name, second_opinion in self._configurations.items()
        }
        recording_jobs = [jobs.Job(attempts.play_recording, (r, analyzers)) for r in split.test]
        played = jobs.run_jobs(recording_jobs, "attempts", "recording")
        first_name, analyzer = next(iter(analyzers.items()))
        self._trials["Whole recordings, as `edged check` judges them", first_name] += [
            build_clip_trial(get_group(recording), recording, result)
            for recording, (_, result) in zip(split.test, played, strict=True)
        ]
        photo_jobs = [
            jobs.Job(attempts.play_photo_attacks, (recording, frame_index, analyzer))
            for recording, frame_index in _select_attack_frames(split, test)
            if self._plan.conditions
        ]
        for results in [rows for rows, _ in played] + jobs.run_jobs(photo_jobs, "photos", "photo"):
            for name, row_attempts in results.items():
                for attempt in row_attempts:
                    group = get_group(attempt.recording)
                    self._attempts[name].setdefault(group, []).append(attempt)


def flag_training_data(report: Report, model: Model, recordings: list[Recording]) -> None:
    """If `model` was trained on any of `recordings`, say so and remove the confidence intervals."""
    recordings = _merge_recordings([recordings])
    if not (count := count_training_recordings(model, recordings)):
        return
    report.method += (
        f" {count} of the {len(recordings)} recordings are this model's own training data, so these"
        " rates are optimistic and have no confidence intervals."
    )
    for row in report.rows:
        for rates in (row.overall, *row.groups.values()):
            rates.apcer_interval = rates.bpcer_interval = rates.hter_interval = None


def _select_attack_frames(split: Split, test: Samples) -> Iterator[tuple[Recording, int]]:
    """Yield (recording, frame index) for evenly spaced attack frames of each camera."""
    metadata, cameras = test.metadata, test.get_cameras()
    attacks = test.get_recording_mask(split.test) & ~metadata["live"] & (metadata["view"] == PLAIN)
    for camera in sorted(set(cameras[attacks])):
        rows = metadata[attacks & (cameras == camera)]
        for row in rows[directories.get_spaced_indices(len(rows), PHOTOS_PER_CAMERA)]:
            yield test.recordings[row["recording"]], int(row["frame"])


def _merge_recordings(lists: list[list[Recording]]) -> list[Recording]:
    """Concatenate `lists`, without duplicates."""
    return list({recording.name: recording for part in lists for recording in part}.values())
