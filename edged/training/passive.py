"""Training a passive face model, from recordings to the model and a summary for the user."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from tabulate import tabulate

from edged.datasets.digest import compute_digest
from edged.datasets.labels import format_names
from edged.datasets.recording import Recording
from edged.imaging.arrays import Floats
from edged.inference.model import Model
from edged.metrics.rates import Trials
from edged.training import fit
from edged.training.correction import VIEWS, LinearCorrection
from edged.training.export import replace_card
from edged.training.samples import FeatureExtractor, Samples
from edged.training.trials import build_trials_from_scores, get_camera_group
from edged.training.views import PLAIN

MIN_RECORDINGS_FROM_SCRATCH = 100
"""With this many recordings, a passive model needs no base."""


class TrainingResult(NamedTuple):
    model: Model
    summary: str


def train_passive_model(
    recordings: list[Recording],
    settings: fit.TrainingSettings,
    base: Model | None,
    largest: tuple[str, ...],
    weights_directory: Path | None = None,
) -> TrainingResult:
    """Correct `base`, or train an ensemble if there is none or only one of the two has colour.

    `largest` names the cameras on which the largest of several faces is the subject.
    """
    recipe = base.face_recipe if base else settings.recipe
    extractor = FeatureExtractor(recipe, largest=largest, weights=weights_directory)
    samples = fit.extract_training_samples(extractor, recordings, VIEWS if base else settings.views)
    lines = []
    if base and base.card.colour != fit.select_usable_rows(samples)[1]:
        lines.append(
            "The recordings and the base model differ in having colour, so it is not used."
        )
        base = None
    if base:
        correction = LinearCorrection(base, samples)
        model = Model(correction.build_model(settings))
        scores = correction.compute_held_out_scores()
        base_scores = np.where(np.isnan(scores), np.nan, base.compute_scores(samples.features))
        compared = {"before, ": (base, base_scores), "after, ": (model, scores)}
        lines.append(f"Built on model {base.id}.")
    else:
        graph, scores = fit.train_ensemble(samples, settings)
        model = Model(graph)
        compared = {"": (model, scores)}
        lines.append(f"{settings}, from scratch.")
    digests = {*map(compute_digest, recordings), *(model.card.recordings or ())}
    model = Model(replace_card(model.graph, replace(model.card, recordings=tuple(sorted(digests)))))
    data = model.card.data
    lines.append(
        f"Trained on {data.live_frames} live frames of {data.live_recordings} recordings, and"
        f" {data.spoof_frames} attack frames of {data.spoof_recordings}."
    )
    used_indices = set(samples.metadata["recording"][fit.select_usable_rows(samples)[0]].tolist())
    if unused := [r.name for index, r in enumerate(recordings) if index not in used_indices]:
        lines.append(f"No readable frame shows exactly one clear face in {format_names(unused)}.")
    lines += ["", _format_held_out_rates(samples, compared, extractor), "", model.card.terms]
    return TrainingResult(model, "\n".join(lines).rstrip() + "\n")


def _format_held_out_rates(
    samples: Samples, compared: dict[str, tuple[Model, Floats]], extractor: FeatureExtractor
) -> str:
    """`compared` maps a row prefix to a model and its held-out scores (NaN where none)."""
    rows, detector_name = [], extractor.detector.name
    for second_opinion in (False, True) if extractor.second_opinion else (False,):
        for prefix, (model, scores) in compared.items():
            mask = (samples.metadata["view"] == PLAIN) & np.isfinite(scores)
            trials = build_trials_from_scores(
                model, samples, mask, scores[mask], detector_name, second_opinion, get_camera_group
            )
            rates = Trials(trials).compute_error_rates()
            if rates.apcer is None or rates.bpcer is None or rates.hter is None:
                return (
                    "There are too few recordings to hold any out, so the error rates are unknown."
                    "\nMake at least two of each kind, at different times or with different people."
                )
            interval = "-".join(f"{100 * bound:.1f}" for bound in rates.hter_interval or ())
            name = prefix + ("default" if second_opinion else "descriptors alone")
            rows.append([name, 100 * rates.apcer, 100 * rates.bpcer, 100 * rates.hter, interval])
    header = ["", "attacks passed", "live refused", "mean", "95% interval"]
    text = f"Frames of held-out recordings, in %:\n{tabulate(rows, header, floatfmt='.1f')}"
    if min(model.card.data.live_recordings, model.card.data.spoof_recordings) < 4:
        text += "\nWith fewer than four recordings of a kind, these figures are rough."
    return text
