"""One site calibration, from recordings to a validated model or the reasons for refusing one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.special import betaincinv

from edged.config import Camera
from edged.datasets.digest import compute_digest
from edged.datasets.labels import format_names
from edged.datasets.recording import Recording
from edged.inference.card import CameraBinding, Card, Site, SiteValidation, TrainingSummary
from edged.inference.model import Model
from edged.training.export import serialize_site_model
from edged.training.site import validation
from edged.training.site.binding import build_bindings, get_camera_name
from edged.training.site.features import RECIPE, SiteFeatureExtractor, SiteSamples
from edged.training.site.requirements import count_groups, list_missing_data
from edged.training.site.ridge import LinearHead
from edged.training.site.validation import MAX_BPCER, Attempt, SiteFit, Thresholds

MAX_ROWS = 4000  # The fit holds a float64 matrix of rows x rows.
CONFIDENCE = 0.95
EXTRACTION_SHARE = 0.9  # of the progress
CHALLENGE_HINT = "Until then, a request with a head-turn challenge opens the door without a model."

ProgressCallback = Callable[[float, str], None]
"""Takes the fraction done and the stage's name; may be called from any thread."""


@dataclass(frozen=True)
class CalibrationSettings:
    """See `SiteFeatureExtractor`. `cameras` orient recordings that store no camera settings."""

    weights_directory: Path
    detector: str = "auto"
    second_opinion: bool | None = None
    use_starter: bool = True
    largest_face_cameras: Sequence[str] = ()
    cameras: Sequence[Camera] = ()
    terms: str = ""


@dataclass
class CalibrationResult:
    """`model` is set only if validation passed; `counts` only if it got as far as running."""

    model: Model | None = None
    counts: SiteValidation | None = None
    notes: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    suspect_recordings: list[str] = field(default_factory=list)

    def format_summary(self) -> str:
        """Return the outcome, the counts with their upper bounds, and the notes."""
        lines = ["Validation passed." if self.model else "Validation failed: no model is written."]
        if counts := self.counts:
            lines += [
                f"Held out in turn: {counts.live_groups} live groups and {counts.attack_types}"
                " attack types.",
                _format_count("Attacks accepted", counts.attacks_accepted, counts.attacks),
                _format_count("Live attempts refused", counts.live_rejected, counts.live),
                "Attempts of one recording are alike, and the threshold was chosen on them, so"
                " the bounds are optimistic.",
            ]
        return "\n".join(lines + self.notes + ([] if self.model else [CHALLENGE_HINT]))


def calibrate_site(
    recordings: Sequence[Recording],
    settings: CalibrationSettings,
    on_progress: ProgressCallback = lambda fraction, stage: None,
) -> CalibrationResult:
    """Fit and validate a model. Raises EdgedError only for unreadable input or missing weights."""
    result = CalibrationResult()
    unique = _drop_duplicates(recordings, result)
    recordings = list(unique.values())
    result.next_steps += list_missing_data(recordings)
    if result.next_steps:
        return result
    on_progress(0, "Extracting features")
    extractor = SiteFeatureExtractor(
        settings.weights_directory,
        settings.detector,
        settings.second_opinion,
        settings.use_starter,
        settings.largest_face_cameras,
    )
    samples = extractor.extract_samples(
        recordings, lambda done: on_progress(EXTRACTION_SHARE * done, "Extracting features")
    )
    frame_counts = _count_usable_frames(samples)
    if unused := [r.name for r in recordings if r.name not in frame_counts]:
        result.notes.append(f"No frame shows exactly one clear face in {format_names(unused)}.")
    result.next_steps += list_missing_data(recordings, frame_counts)
    if result.next_steps:
        return result

    on_progress(EXTRACTION_SHARE, "Validating")
    bindings = build_bindings(samples, settings.cameras)
    samples = _limit_rows(samples)
    live_groups, attack_types = count_groups(recordings, frame_counts)
    fit = validation.fit_heads(samples, extractor.layout)
    thresholds = validation.choose_thresholds(samples, fit, live_groups)
    attempts = validation.list_attempts(samples, fit, thresholds)
    tally = Counter((recordings[a.recording_index].live, a.is_accepted) for a in attempts)
    result.counts = SiteValidation(
        live=tally[True, True] + tally[True, False],
        live_rejected=tally[True, False],
        attacks=tally[False, True] + tally[False, False],
        attacks_accepted=tally[False, True],
        live_groups=live_groups,
        attack_types=attack_types,
    )
    _check_formats(bindings, result)
    _check_labels(samples, fit, result)
    if not result.next_steps:
        _check_attempts(samples, fit, attempts, result)
    if not result.next_steps:
        site = _build_site(extractor, fit, thresholds, bindings, result.counts)
        result.model = _build_model(samples, fit, site, tuple(sorted(unique)), settings.terms)
        result.notes += _describe_site(site) + _describe_missing_labels(recordings)
    return result


def _drop_duplicates(
    recordings: Sequence[Recording], result: CalibrationResult
) -> dict[str, Recording]:
    """Return the recordings by digest. A copy would otherwise validate its own original."""
    unique: dict[str, Recording] = {}
    copies = []
    for recording in recordings:
        original = unique.setdefault(compute_digest(recording), recording)
        if original.live != recording.live:
            result.suspect_recordings += [original.name, recording.name]
            result.next_steps.append(
                f"{original.name!r} and {recording.name!r} are the same recording, so one is"
                " mislabelled. Delete that one."
            )
        elif original is not recording:
            copies.append(recording.name)
    if copies:
        result.notes.append(f"Left out as copies of other recordings: {format_names(copies)}.")
    return unique


def _count_usable_frames(samples: SiteSamples) -> dict[str, float]:
    """Estimate each recording's usable frames from its sampled ones."""
    rows = samples.rows[~samples.rows["is_augmented"]]
    totals = np.bincount(rows["recording"], rows["frame_share"]).tolist()
    return {r.name: total for r, total in zip(samples.recordings, totals, strict=False) if total}


def _limit_rows(samples: SiteSamples) -> SiteSamples:
    """Keep at most MAX_ROWS, as evenly spaced frames with their augmented views."""
    frame_count = len(samples.rows) // 2
    mask = np.zeros(frame_count, bool)
    mask[np.linspace(0, frame_count - 1, min(frame_count, MAX_ROWS // 2)).round().astype(int)] = (
        True
    )
    return samples.select_rows(mask.repeat(2))


def _check_formats(bindings: Sequence[CameraBinding], result: CalibrationResult) -> None:
    for binding in bindings:
        if not binding.formats:
            result.next_steps.append(
                f"The live and the attack recordings of {binding.name or 'the camera'} differ in"
                " resolution, rotation or flip. Record both with the camera's current settings."
            )


def _check_labels(samples: SiteSamples, fit: SiteFit, result: CalibrationResult) -> None:
    suspects = [samples.recordings[i] for i in validation.find_mislabelled_recordings(samples, fit)]
    result.suspect_recordings += [recording.name for recording in suspects]
    for live in dict.fromkeys(recording.live for recording in suspects):
        names = format_names([recording.name for recording in suspects if recording.live == live])
        result.next_steps.append(
            f"Possibly mislabelled: {names}, which the other recordings judge to be"
            f" {'an attack' if live else 'a live person'}. Relabel or delete it; if the label is"
            f" right, record more {'people in that light' if live else 'attacks like it'}."
        )


def _check_attempts(
    samples: SiteSamples, fit: SiteFit, attempts: Sequence[Attempt], result: CalibrationResult
) -> None:
    """Add next steps unless, at each camera, no attack passed and few live attempts failed."""
    by_camera = defaultdict(list)
    for index, is_accepted in attempts:
        recording = samples.recordings[index]
        by_camera[get_camera_name(recording)].append((recording, is_accepted))
    for camera, outcomes in by_camera.items():
        errors = [recording for recording, is_accepted in outcomes if is_accepted != recording.live]
        live_count = sum(recording.live for recording, _ in outcomes)
        if len(errors) <= MAX_BPCER * live_count and all(recording.live for recording in errors):
            continue
        names = [name for name, _ in Counter(r.name for r in errors).most_common()]
        result.next_steps.append(
            f"Rejecting every held-out attack also refuses {len(errors)} of {live_count} live"
            f" attempts{f' at {camera!r}' if camera else ''}; the limit is {MAX_BPCER:.0%}. Record"
            f" more people, above all in the conditions of {format_names(names)}."
        )
    scores = validation.get_attack_scores(samples, fit)
    if result.next_steps and scores.max() > validation.MIN_THRESHOLD:
        hardest = samples.recordings[samples.rows["recording"][scores.argmax()]]
        result.next_steps.append(
            f"The hardest attack is {hardest.name!r}. Check its label, and record another attack"
            " type that resembles it, such as a second screen or print."
        )


def _build_site(
    extractor: SiteFeatureExtractor,
    fit: SiteFit,
    thresholds: Thresholds,
    bindings: Sequence[CameraBinding],
    counts: SiteValidation,
) -> Site:
    return Site(
        detector="yunet" if extractor.detector.name == "yunet" else "cascade",
        encoder=extractor.encoder.id,
        second_opinion=bool(extractor.second_opinion),
        opinion_weight=float(fit.verifier.weights[-1]),
        threshold=thresholds.verifier,
        descriptor_threshold=thresholds.descriptors,
        veto_threshold=thresholds.veto,
        cameras=tuple(bindings),
        validation=counts,
    )


def _build_model(
    samples: SiteSamples, fit: SiteFit, site: Site, digests: tuple[str, ...], terms: str
) -> Model:
    live = samples.get_column(lambda recording: recording.live)
    indices, is_plain = samples.rows["recording"], ~samples.rows["is_augmented"]
    classes = indices[is_plain & live], indices[is_plain & ~live]
    data = TrainingSummary(len(site.cameras), *(len(set(c)) for c in classes), *map(len, classes))
    card = Card(
        RECIPE, {}, "ridge", 1, 0, data, calibrated=True, colour=validation.is_colour(samples),
        terms=terms, site=site, recordings=digests,
    )  # fmt: skip
    verifier = LinearHead(fit.verifier.weights[:-1], fit.verifier.bias)
    return Model(serialize_site_model(fit.descriptors, verifier, card))


def _describe_site(site: Site) -> list[str]:
    notes = [
        f"Valid for {repr(camera.name) if camera.name else 'a daemon with one camera'} at"
        f" {' or '.join(map(str, camera.formats))}."
        for camera in site.cameras
    ]
    if site.veto_threshold is not None:
        notes.append(
            "The file holds nothing of the starter model, which only vetoes attacks at run time."
            " --from-scratch turns that off."
        )
    return notes


def _describe_missing_labels(recordings: Sequence[Recording]) -> list[str]:
    notes = []
    if any(recording.live and not recording.person for recording in recordings):
        notes.append(
            "Each live recording without a person's label counted as another person. If one appears"
            " twice, start those names with person-NAME_ and train again."
        )
    if any(not (recording.live or recording.attack) for recording in recordings):
        notes.append(
            "Each attack directly in spoof/ counted as another type. If some are of one type, move"
            " them to spoof/TYPE/ and train again."
        )
    return notes


def _format_count(title: str, error_count: int, total: int) -> str:
    """Format a count with its one-sided Clopper-Pearson upper bound."""
    bound = (
        betaincinv(error_count + 1, total - error_count, CONFIDENCE) if error_count < total else 1
    )
    return (
        f"{title}: {error_count} of {total} (at most {bound:.1%}, at {CONFIDENCE:.0%} confidence)."
    )
