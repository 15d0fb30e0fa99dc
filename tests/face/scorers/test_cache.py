from concurrent.futures import Executor, Future

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.face.fusion import Fusion, LinearRule
from edged.face.scorers.cache import ScoreCache

FPS = 30
THUMBNAIL = np.zeros((8, 8, 3), np.float32)


class FakeScorer:
    """Reads its score from a frame, which here is the array (timestamp, fast score, slow score)."""

    def __init__(self, name, max_age):
        self.name, self.max_age, self.timestamps = name, max_age, []

    def score(self, frame, face):
        self.timestamps.append(frame[0])
        return frame[2 if self.max_age else 1]


class SimulatedExecutor(Executor):
    """Completes each job `latency` seconds of frame time after it was submitted."""

    def __init__(self, latency):
        self.latency, self.jobs, self.now = latency, [], 0.0

    def submit(self, function, *arguments):
        self.jobs.append((self.now + self.latency, future := Future(), function, arguments))
        return future

    def advance(self, now):
        self.now = now
        while self.jobs and self.jobs[0][0] <= now:
            _, future, function, arguments = self.jobs.pop(0)
            future.set_result(function(*arguments))


class TrackDriver:
    def __init__(self, latency=None):
        self.scorers = [FakeScorer("fast", 0), FakeScorer("slow1", 1), FakeScorer("slow2", 1)]
        self.executor = None if latency is None else SimulatedExecutor(latency)
        rule = LinearRule({"fast": 1, "slow1": 0.5, "slow2": 0.5})
        self.cache = ScoreCache(Fusion(self.scorers, [rule]), self.executor)
        self.frame, self.frame_count = np.zeros(3), 0

    def play(self, duration, fast=1.0, slow=2.0, thumbnail=THUMBNAIL, **options):
        """Return (timestamp, evidence) per frame. The frame's buffer is reused."""
        results = []
        for _ in range(round(duration * FPS)):
            timestamp, self.frame_count = self.frame_count / FPS, self.frame_count + 1
            self.frame[:] = timestamp, fast, slow
            if self.executor:
                self.executor.advance(timestamp)
            evidence = self.cache.update(self.frame, None, timestamp, thumbnail, **options)
            results.append((timestamp, evidence))
        return results


@pytest.mark.parametrize("busy", [False, True])
def test_slow_scorers_run_about_once_a_second_and_never_expire(busy):
    track = TrackDriver()
    results = track.play(10, busy=busy)
    assert all(e.log_odds == 3 and 0 <= timestamp - e.timestamp < 1 for timestamp, e in results)
    fast, first, second = (scorer.timestamps for scorer in track.scorers)
    assert len(fast) == 10 * FPS and 11 <= len(first) <= 14
    assert busy or set(first) & set(second) == {0}


@pytest.mark.parametrize("latency", [None, 0.01, 0.4])
def test_a_request_refreshes_every_slow_score(latency):
    track = TrackDriver(latency)
    track.play(2)
    results = track.play(1, slow=1.5, not_before=2)
    timestamp, evidence = next((t, e) for t, e in results if e.timestamp >= 2)
    assert evidence.log_odds == 2.5 and timestamp <= 2 + (latency or 0) + 2 / FPS


@given(
    st.none() | st.floats(0, 2),
    st.integers(1, 90),
    st.sampled_from([{"thumbnail": THUMBNAIL + 30}, {"fast": -1.8}]),
)
def test_cached_scores_do_not_outlive_a_changed_face(latency, live_frame_count, change):
    track = TrackDriver(latency)
    track.play(live_frame_count / FPS)
    for _, evidence in track.play(3, slow=-9, **change)[round(0.2 * FPS) :]:
        assert evidence.log_odds is None or evidence.log_odds < 0


@given(st.floats(0, 0.45))
def test_scores_from_an_executor_are_pending_at_first_and_then_never_expire(latency):
    track = TrackDriver(latency)
    results = track.play(10)
    assert results[0][1] == (None, None) and len(track.executor.jobs) <= 1
    for timestamp, evidence in results[int(latency * FPS) + 2 :]:
        assert evidence.log_odds == 3 and timestamp - evidence.timestamp <= 1
        assert evidence.timestamp in track.scorers[1].timestamps


def test_a_stream_of_requests_keeps_at_most_two_jobs_in_flight():
    track = TrackDriver(9)
    for index in range(FPS):
        track.play(1 / FPS, not_before=index / FPS)
    assert len(track.executor.jobs) == 2


def test_an_exception_on_the_executor_reaches_the_caller():
    track = TrackDriver(9)
    track.play(0.1)
    track.executor.jobs[0][1].set_exception(MemoryError())
    with pytest.raises(MemoryError):
        track.play(0.1)


def test_the_job_of_an_ended_track_is_cancelled():
    track = TrackDriver(9)
    track.play(0.1)
    del track.cache
    assert track.executor.jobs[0][1].cancelled()
