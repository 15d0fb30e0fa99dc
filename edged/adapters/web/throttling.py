"""Limits on the server's load, which shares the interpreter lock with the cameras."""

import asyncio
import selectors
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MAX_CPU_SHARE = 0.25
MAX_CPU_BURST_SECONDS = 0.02
MAX_DEBT_SECONDS = 1.0


class ThrottledSelector(selectors.DefaultSelector):
    """Sleeps as needed to hold the event loop's thread to MAX_CPU_SHARE of one core."""

    def __init__(self) -> None:
        super().__init__()
        self._budget = MAX_CPU_BURST_SECONDS
        self._wall_time, self._cpu_time = time.monotonic(), time.thread_time()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._update_budget()
        if self._budget < 0:
            time.sleep(-self._budget / MAX_CPU_SHARE)
            timeout = 0
        ready = super().select(timeout)
        self._update_budget()
        return ready

    def _update_budget(self) -> None:
        wall_time, cpu_time = time.monotonic(), time.thread_time()
        earned = (wall_time - self._wall_time) * MAX_CPU_SHARE - (cpu_time - self._cpu_time)
        self._budget = min(MAX_CPU_BURST_SECONDS, self._budget + earned)
        self._wall_time, self._cpu_time = wall_time, cpu_time


class RateLimiter:
    """Admits at most `rate` callers per second, in order of arrival."""

    def __init__(self, rate: float, max_wait: float) -> None:
        self._interval, self._max_wait = 1 / rate, max_wait
        self._next_slot = 0.0

    async def acquire(self) -> bool:
        """Wait for a slot. Returns False at once if that would take over `max_wait` seconds."""
        now = time.monotonic()
        delay = max(0.0, self._next_slot - now)
        if delay > self._max_wait:
            return False
        self._next_slot = now + delay + self._interval
        if delay:
            await asyncio.sleep(delay)
        return True


class ThrottledExecutor(ThreadPoolExecutor):
    """Delays calls so that, under a sustained load, its threads use MAX_CPU_SHARE of one core."""

    def __init__(self, thread_count: int) -> None:
        super().__init__(thread_count, "console")
        self._lock = threading.Lock()
        self._ready_time = 0.0

    def submit[**P, T](
        self, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        def run_call() -> T:
            time.sleep(max(0.0, self._ready_time - time.monotonic()))
            start = time.thread_time()
            try:
                return call(*args, **kwargs)
            finally:
                cost = min((time.thread_time() - start) / MAX_CPU_SHARE, MAX_DEBT_SECONDS)
                with self._lock:
                    credit_start = time.monotonic() - MAX_DEBT_SECONDS
                    self._ready_time = max(self._ready_time, credit_start) + cost

        return super().submit(run_call)


async def iterate_in_executor(chunks: Iterator[str]) -> AsyncIterator[str]:
    """Produce each chunk on the loop's default executor, and so within its CPU limit."""
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk
