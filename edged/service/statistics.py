"""The periodic statistics of one worker."""

from typing import NamedTuple

from edged import __version__
from edged.protocol.messages import Health, RequestCounts, Stats
from edged.service.clock import Clock
from edged.system import board

# In seconds.
STATS_INTERVAL = 10.0
STATS_INTERVAL_AFTER_CHANGE = 2.0  # the rates sent with a change describe the time before it


class WorkCounters(NamedTuple):
    """Totals since the start. `stage_seconds` maps each pipeline stage to its total duration."""

    frame_count: int
    dropped_count: int
    stage_seconds: dict[str, float]


class StatisticsCollector:
    """Derives rates from the difference between successive `WorkCounters`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._start_time = self._previous_time = self._due_time = clock.monotonic()
        self._previous_counters = WorkCounters(0, 0, {})

    @property
    def is_due(self) -> bool:
        return self._clock.monotonic() >= self._due_time

    def collect_stats(
        self,
        counters: WorkCounters,
        request_counts: RequestCounts,
        health: Health,
        warnings: tuple[str, ...],
        model_id: str,
        is_change: bool,
    ) -> Stats:
        """Return the statistics since the last call. `is_change` brings the next ones forward."""
        now, previous = self._clock.monotonic(), self._previous_counters
        frame_count = counters.frame_count - previous.frame_count
        stage_ms = {
            stage: round(1000 * (seconds - previous.stage_seconds.get(stage, 0)) / frame_count, 3)
            for stage, seconds in counters.stage_seconds.items()
            if frame_count
        }
        fps = frame_count / max(now - self._previous_time, 1.0)
        self._previous_time, self._previous_counters = now, counters
        self._due_time = now + (STATS_INTERVAL_AFTER_CHANGE if is_change else STATS_INTERVAL)
        return Stats(
            health=health,
            fps=round(fps, 1),
            stage_ms=stage_ms,
            frames=counters.frame_count,
            dropped=counters.dropped_count,
            requests=request_counts,
            memory_mb=board.get_memory_mb(),
            peak_memory_mb=board.get_peak_memory_mb(),
            temperature=board.read_temperature(),
            throttling=board.read_throttling(),
            uptime=round(now - self._start_time),
            model=model_id,
            version=__version__,
            warnings=list(warnings),
        )
