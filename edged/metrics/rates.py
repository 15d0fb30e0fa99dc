"""Error rates after ISO/IEC 30107-3, as fractions from 0 to 1. Any verdict but `live` rejects."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from sklearn.metrics import det_curve

from edged.datasets.recording import Recording
from edged.imaging.arrays import Flags, Floats
from edged.protocol.verdict import Verdict

RESAMPLE_COUNT = 1000
NO_SCORE = -1.0
UNNAMED = "unnamed"
Interval = tuple[float, float] | None


class Trial(NamedTuple):
    """One presentation and its verdict. Error rates are averaged over the `group`s."""

    group: str
    recording: Recording
    verdict: Verdict


class ErrorRates(Struct):
    """A rate is None without trials of its class. Intervals are 95% bootstraps by recording."""

    live: int
    attacks: int
    apcer: float | None
    apcer_by_attack: dict[str, float]
    worst_apcer: float | None
    bpcer: float | None
    acer: float | None  # with the worst attack type's APCER
    hter: float | None  # with that of all attacks
    eer: float | None
    bpcer_at_apcer: dict[str, float]
    apcer_interval: Interval
    bpcer_interval: Interval
    hter_interval: Interval
    live_called_spoof: float | None
    live_unjudged: float | None  # stopped by the quality gate, or no face found
    attacks_unjudged: float | None
    apcer_among_judged: float | None

    @property
    def accuracy(self) -> float | None:
        """The fraction of correct verdicts over all trials, so the larger class weighs more."""
        error_count = self.live * (self.bpcer or 0) + self.attacks * (self.apcer or 0)
        return 1 - error_count / total if (total := self.live + self.attacks) else None


class Trials:
    """Trials as columns. Each group weighs the same within a class."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        trials = list(trials)
        self.group = np.array([t.group for t in trials], str)
        self.recording = np.array([t.recording.name for t in trials], str)
        self.attack = np.array([t.recording.attack or UNNAMED for t in trials], str)
        self.live = np.array([t.recording.live for t in trials], bool)
        self.verdict = np.array([t.verdict.verdict for t in trials], str)
        scores = (t.verdict.score for t in trials)
        self.score = np.array([NO_SCORE if score is None else score for score in scores], float)

    def compute_weights(self, mask: Flags) -> Floats:
        """Return a weight for each trial in `mask`. They sum to 1, equally over the groups."""
        _, index, counts = np.unique(self.group[mask], return_inverse=True, return_counts=True)
        weights: Floats = 1 / (len(counts) * counts[index])
        return weights

    def compute_rate(self, event: Flags, mask: Flags) -> float | None:
        return float(self.compute_weights(mask) @ event[mask]) if mask.any() else None

    def compute_det_curve(self) -> tuple[Floats, Floats]:
        """Return APCER and BPCER by rising threshold. A trial without a score is never accepted."""
        weights = np.empty(len(self.live))
        for mask in (self.live, ~self.live):
            weights[mask] = self.compute_weights(mask)
        apcer, bpcer, thresholds = det_curve(self.live, self.score, sample_weight=weights)
        is_reachable = thresholds > NO_SCORE
        return np.append(apcer[is_reachable], 0).round(12), np.append(bpcer[is_reachable], 1)

    def bootstrap_rate(self, event: Flags, mask: Flags, seed: int) -> NDArray[Any] | None:
        """Return RESAMPLE_COUNT rates over resampled recordings; None with fewer than two."""
        names, index = np.unique(self.recording[mask], return_inverse=True)
        if len(names) < 2:
            return None
        weights = self.compute_weights(mask)
        totals, events = np.bincount(index, weights), np.bincount(index, weights * event[mask])
        samples = np.random.default_rng(seed).integers(
            len(names), size=(RESAMPLE_COUNT, len(names))
        )
        return np.asarray(events[samples].sum(1) / totals[samples].sum(1))

    def compute_error_rates(self, apcers: Iterable[float] = ()) -> ErrorRates:
        live, attacks = self.live, ~self.live
        accepted, judged = self.verdict == "live", self.score >= 0
        apcer, bpcer = self.compute_rate(accepted, attacks), self.compute_rate(~accepted, live)
        by_attack = {
            str(kind): self.compute_rate(accepted, attacks & (self.attack == kind)) or 0.0
            for kind in np.unique(self.attack[attacks])
        }
        worst = max(by_attack.values(), default=None)
        eer, at_apcer = None, {}
        if live.any() and attacks.any():
            apcers_by_threshold, bpcers_by_threshold = self.compute_det_curve()
            closest = np.abs(apcers_by_threshold - bpcers_by_threshold).argmin()
            eer = float(apcers_by_threshold[closest] + bpcers_by_threshold[closest]) / 2
            at_apcer = {
                f"{limit:g}": float(bpcers_by_threshold[apcers_by_threshold <= limit].min())
                for limit in apcers
            }
        resamples = (
            self.bootstrap_rate(accepted, attacks, 0),
            self.bootstrap_rate(~accepted, live, 1),
        )
        hter_resamples = (
            None
            if resamples[0] is None or resamples[1] is None
            else (resamples[0] + resamples[1]) / 2
        )
        return ErrorRates(
            int(live.sum()),
            int(attacks.sum()),
            apcer,
            by_attack,
            worst,
            bpcer,
            _compute_mean(worst, bpcer),
            _compute_mean(apcer, bpcer),
            eer,
            at_apcer,
            _compute_interval(resamples[0]),
            _compute_interval(resamples[1]),
            _compute_interval(hter_resamples),
            self.compute_rate(self.verdict == "spoof", live),
            self.compute_rate(~judged, live),
            self.compute_rate(~judged, attacks),
            self.compute_rate(accepted, attacks & judged),
        )


def _compute_mean(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else (a + b) / 2


def _compute_interval(resamples: NDArray[Any] | None) -> Interval:
    if resamples is None:
        return None
    low, high = np.quantile(resamples, (0.025, 0.975))
    return float(low), float(high)
