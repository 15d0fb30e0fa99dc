"""Scheduling the scorers of one track, and caching the scores of the slow ones."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

from edged.face.fusion import Fusion, run_scorers
from edged.face.scorers.base import Scorer
from edged.face.tracker import compute_mean_difference
from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import Face

# Fractions of a scorer's `max_age`.
REFRESH_AGE = 0.75  # from here one scorer is refreshed per frame, unless the frame is busy
DEADLINE_AGE = 0.9  # from here all that are past REFRESH_AGE are refreshed

# The face has changed if either limit is exceeded.
MAX_EVIDENCE_DROP = 2.5  # log-odds, due to the per-frame scorers
MAX_THUMBNAIL_DIFFERENCE = 24.0  # mean absolute difference, in 8-bit levels
CHANGE_DELAY = 0.15  # seconds for which cached scores may outlive such a change

MAX_JOBS = 2  # in flight per track: a routine one, and one for a request
LATENCY_MARGIN = 1.25  # an executor's next job may take this many times as long as its last


class Evidence(NamedTuple):
    """The fused score of one face in one frame.

    Attributes:
        log_odds: 0 at the threshold. None while a required score is pending on the executor.
        timestamp: Capture time of the oldest frame behind `log_odds`; None if no score is cached.
    """

    log_odds: float | None
    timestamp: float | None


class _Snapshot(NamedTuple):
    """The state of the face in a frame on which slow scorers ran."""

    timestamp: float
    fast_scores: dict[str, float]
    thumbnail: Floats


class ScoreCache:
    """The scores of one track. Call it from one thread.

    Scorers with `max_age == 0` run on every frame. The others run on the first frame, after a
    request, when the face changes, and before their scores expire. Without an `executor` they run
    inside `update`, so results depend only on frames and timestamps. With one, `update` never
    waits for them, and only a request starts a job while another is in flight.

    `elapsed` holds the seconds that the last `update` spent on (per-frame, slow) scorers.
    """

    def __init__(self, fusion: Fusion, executor: Executor | None = None) -> None:
        self._jobs: list[tuple[Future[dict[str, float]], _Snapshot]] = []  # oldest first
        self._fusion, self._executor = fusion, executor
        self._fast_scorers = [scorer for scorer in fusion.scorers if not scorer.max_age]
        self._slow_scorers = [scorer for scorer in fusion.scorers if scorer.max_age]
        self._scores: dict[str, float] = {}
        self._timestamps = {scorer.name: -math.inf for scorer in self._slow_scorers}
        self._reference: _Snapshot | None = None
        self._latency = 0.0
        self._changed_since = math.inf
        self.elapsed = 0.0, 0.0

    def __del__(self) -> None:
        # Otherwise short tracks would fill the executor's queue with frames that nobody awaits.
        for future, _ in self._jobs:
            future.cancel()

    def update(
        self,
        frame: Image,
        face: Face,
        timestamp: float,
        thumbnail: Floats,
        *,
        not_before: float = -math.inf,
        busy: bool = False,
    ) -> Evidence:
        """Score `face` in a frame captured at `timestamp` seconds.

        Args:
            thumbnail: The face at 8x8x3 in [0, 255], for detecting that it has changed.
            not_before: Scores of frames captured earlier are refreshed; the time of a request.
            busy: The frame has had a full-frame detection, so a routine refresh is postponed.
        """
        start_time = time.perf_counter()
        current = _Snapshot(timestamp, run_scorers(self._fast_scorers, frame, face), thumbnail)
        split_time = time.perf_counter()
        self._collect_jobs(timestamp)
        has_changed = self._has_changed(current)
        if due := self._select_due(timestamp, not_before, has_changed, busy):
            if self._executor:
                # The caller may reuse the frame's buffer.
                future = self._executor.submit(run_scorers, due, frame.copy(), face)
                self._jobs.append((future, current))
            else:
                self._store(run_scorers(due, frame, face), current)
                has_changed = False
        self._changed_since = min(self._changed_since, timestamp) if has_changed else math.inf
        self.elapsed = split_time - start_time, time.perf_counter() - split_time
        if len(self._scores) < len(self._slow_scorers):
            return Evidence(None, None)
        log_odds = float(self._fusion.combine(self._scores | current.fast_scores))
        if log_odds >= 0 and timestamp - self._changed_since >= CHANGE_DELAY:
            return Evidence(None, None)
        return Evidence(log_odds, min(self._timestamps.values(), default=None))

    def _collect_jobs(self, timestamp: float) -> None:
        """Store the results of finished jobs in submission order, or raise a job's exception."""
        while self._jobs and self._jobs[0][0].done():
            future, snapshot = self._jobs.pop(0)
            self._latency = timestamp - snapshot.timestamp
            self._store(future.result(), snapshot)
            # If the face differs from the snapshot, it may have done so since the snapshot's frame.
            self._changed_since = snapshot.timestamp

    def _store(self, scores: dict[str, float], snapshot: _Snapshot) -> None:
        self._scores |= scores
        self._timestamps |= dict.fromkeys(scores, snapshot.timestamp)
        self._reference = snapshot

    def _has_changed(self, current: _Snapshot) -> bool:
        """Return whether the face differs from the one that the cached scores describe."""
        if not (reference := self._reference):
            return False
        combine, scores = self._fusion.combine, self._scores
        drop = combine(scores | reference.fast_scores) - combine(scores | current.fast_scores)
        difference = compute_mean_difference(current.thumbnail, reference.thumbnail)
        return bool(drop > MAX_EVIDENCE_DROP or difference > MAX_THUMBNAIL_DIFFERENCE)

    def _select_due(
        self, timestamp: float, not_before: float, has_changed: bool, busy: bool
    ) -> Sequence[Scorer]:
        """Return the slow scorers to run on the frame at `timestamp`."""
        scorers, timestamps = self._slow_scorers, self._timestamps
        if not scorers:
            return ()
        if self._jobs:
            is_requested = self._jobs[-1][1].timestamp < not_before
            return scorers if is_requested and len(self._jobs) < MAX_JOBS else ()
        oldest = min(timestamps.values())
        if oldest < not_before or (has_changed and timestamp - oldest >= CHANGE_DELAY):
            return scorers
        # Ages are those that the scores will have when a job submitted now completes.
        horizon = timestamp + LATENCY_MARGIN * self._latency
        ages = [(horizon - timestamps[scorer.name]) / scorer.max_age for scorer in scorers]
        due = [scorer for scorer, age in zip(scorers, ages, strict=True) if age >= REFRESH_AGE]
        if not due or self._executor or max(ages) >= DEADLINE_AGE:
            return due
        return () if busy else [scorers[ages.index(max(ages))]]
