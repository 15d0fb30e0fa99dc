"""Timing several jobs in one run."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct
from tqdm import tqdm

ROUND_COUNT = 10
"""The jobs alternate, so that heat and other load affect all of them equally."""
CAMERA_FPS = 30


class Timing(Struct):
    """The CPU time per frame of one job. `core_share` is the fraction of a core at 30 fps."""

    frames: int
    fps: float
    mean_ms: float
    median_ms: float
    p99_ms: float
    core_share: float
    stage_ms: dict[str, float]


@dataclass
class Job:
    """A workload.

    Attributes:
        process_frame: The timed call. It receives the frame's index, from 0.
        stage_seconds: Where `process_frame` accumulates wall time by stage, if it does.
        run_untimed: Called after each frame, outside the measurement.
    """

    process_frame: Callable[[int], object]
    stage_seconds: dict[str, float] = field(default_factory=dict)
    run_untimed: Callable[[], object] = lambda: None


def time_jobs(jobs: dict[str, Job], seconds: float) -> dict[str, Timing]:
    """Run each job on this thread for about `seconds` of CPU time, after one warm-up frame.

    The process's CPU time counts any thread that a library starts, and no other process.
    """
    durations: dict[str, list[float]] = {name: [] for name in jobs}
    wall_seconds = dict.fromkeys(jobs, 0.0)
    for job in jobs.values():
        job.process_frame(0)
        job.run_untimed()
        job.stage_seconds.update(dict.fromkeys(job.stage_seconds, 0.0))
    for name in tqdm([*jobs] * ROUND_COUNT, "timing", disable=None, leave=False):
        job, deadline = jobs[name], time.process_time() + seconds / ROUND_COUNT
        while True:
            start, wall_start = time.process_time(), time.perf_counter()
            job.process_frame(len(durations[name]) + 1)
            wall_seconds[name] += time.perf_counter() - wall_start
            durations[name].append((end := time.process_time()) - start)
            job.run_untimed()
            if end >= deadline:
                break
    return {
        name: _summarize(durations[name], wall_seconds[name], job.stage_seconds)
        for name, job in jobs.items()
    }


def _summarize(durations: list[float], wall_seconds: float, stages: dict[str, float]) -> Timing:
    """Each stage gets the share of the CPU time that it had of the wall time."""
    mean_ms = 1000 * sum(durations) / len(durations)
    median_ms, p99_ms = (1000 * np.quantile(durations, (0.5, 0.99))).tolist()
    stage_ms = {stage: mean_ms * seconds / wall_seconds for stage, seconds in stages.items()}
    core_share = CAMERA_FPS * mean_ms / 1000
    return Timing(len(durations), 1000 / mean_ms, mean_ms, median_ms, p99_ms, core_share, stage_ms)
