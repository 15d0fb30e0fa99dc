"""Verdicts on single frames, computed from cached features."""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from edged.datasets.recording import Recording
from edged.face.fusion import build_passive_rules, combine_scores, get_passive_rule
from edged.face.vote import Observation, decide_single_frame
from edged.imaging.arrays import Flags, Floats
from edged.inference.model import Model
from edged.metrics.rates import Trial
from edged.protocol.verdict import Box, Reason, Verdict
from edged.training.samples import Samples

Grouping = Callable[[Recording], str]
"""Maps a recording to the name of its group. Error rates are averaged over groups."""


def get_camera_group(recording: Recording) -> str:
    return recording.camera or "all"


def build_trials_from_scores(
    model: Model,
    samples: Samples,
    mask: Flags,
    scores: Floats,
    detector_name: str,
    second_opinion: bool,
    get_group: Grouping,
) -> Iterator[Trial]:
    """Yield `edged check`'s verdict on each row of `mask`, given those rows' ensemble `scores`."""
    rule = get_passive_rule(model, detector_name, second_opinion)
    rules = build_passive_rules(rule, "score", ["opinion"] if second_opinion else [])
    evidence = combine_scores(
        rules, {"score": scores, "opinion": samples.metadata["opinion"][mask]}
    )
    return build_trials(samples.select_rows(mask), evidence, model, get_group)


def build_trials(
    samples: Samples, evidence: Floats, model: Model, get_group: Grouping
) -> Iterator[Trial]:
    """Yield each row's verdict, from its (N,) `evidence` and the quality gate."""
    gate_results = samples.check_quality(model.card.colour, model.calibrated)
    rows = zip(evidence.tolist(), samples.metadata, gate_results, strict=True)
    for log_odds, row, (is_usable, problem) in rows:
        observation = Observation(0, Box(0, 0, 0, 0), log_odds if is_usable else None, problem)
        recording = samples.recordings[row["recording"]]
        yield Trial(get_group(recording), recording, decide_single_frame([observation]))


def build_silent_face_trials(samples: Samples, mask: Flags, get_group: Grouping) -> Iterator[Trial]:
    """Yield Silent-Face's own decision on each row of `mask`, without a quality gate."""
    for row in samples.metadata[mask]:
        recording, margin = samples.recordings[row["recording"]], float(row["peer"])
        yield Trial(
            get_group(recording), recording, build_binary_verdict(margin > 0, (margin + 1) / 2)
        )


def aggregate_by_recording(frame_trials: list[Trial]) -> Iterator[Trial]:
    """Yield one trial per recording, by its frames' mean score, as public protocols specify."""
    for (group, recording), trials in groupby(frame_trials, lambda t: (t.group, t.recording)):
        verdict = Verdict("unknown", Reason.NO_FACE)
        if scores := [trial.verdict.score for trial in trials if trial.verdict.score is not None]:
            mean_score = float(np.mean(scores))
            verdict = build_binary_verdict(mean_score >= 0.5, mean_score)
        yield Trial(group, recording, verdict)


def build_binary_verdict(is_live: bool, score: float) -> Verdict:
    return Verdict("live", Reason.LIVE, score) if is_live else Verdict("spoof", Reason.SPOOF, score)
