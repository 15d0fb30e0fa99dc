"""Delivery of events to outputs. Each output has a thread, so none can delay a camera."""

import dataclasses
import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from edged.protocol.messages import Report
from edged.service.clock import SYSTEM_CLOCK, Clock
from edged.service.events import AlertEvent, Event, PromptEvent, StatsEvent, VerdictEvent

DEFAULT_QUEUE_SIZE = 4096
# In seconds.
JOURNAL_TIMEOUT = 0.25  # the longest that an answer waits for the journal
SEND_MARGIN = 0.08  # the part of a live answer's lifetime that the journal cannot use
SLOW_WARNING_DURATION = 60.0
CLOSE_TIMEOUT = 2.0

log = logging.getLogger(__name__)


class Output(Protocol):
    def handle_event(self, event: Event) -> None:
        """Process one event. Called in order on the output's own thread; may block or raise."""


class _JournalEntry(NamedTuple):
    """An answer that the journal is writing. `deadline` is on `time.monotonic()`."""

    is_written: threading.Event
    deadline: float
    on_timeout: Callable[[], None]

    def wait_until_written(self) -> None:
        if not self.is_written.wait(max(0.0, self.deadline - time.monotonic())):
            self.on_timeout()


class _OutputThread:
    """Runs the jobs of one output in order, and records failures and overflows."""

    def __init__(self, name: str, queue_size: int, clock: Clock) -> None:
        self._name, self._queue_size, self._clock = name, queue_size, clock
        self._has_failed = False
        self._slow_until = -math.inf
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=f"{name} output", daemon=True)
        self._thread.start()

    @property
    def warning(self) -> str | None:
        if self._has_failed:
            return f"{self._name}_failed"
        return f"{self._name}_slow" if self._clock.monotonic() < self._slow_until else None

    def submit_job(self, job: Callable[[], None]) -> bool:
        """Queue `job`, or drop it and return False if the queue is full."""
        if self._jobs.qsize() >= self._queue_size:
            self.mark_slow()
            return False
        self._jobs.put(job)
        return True

    def mark_slow(self) -> None:
        self._slow_until = self._clock.monotonic() + SLOW_WARNING_DURATION

    def close(self, deadline: float) -> None:
        self._jobs.put(None)
        self._thread.join(max(0.0, deadline - time.monotonic()))

    def _run(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception as error:
                if not self._has_failed:
                    log.error("%s: the output failed: %s", self._name, error)
                self._has_failed = True
            else:
                self._has_failed = False
            del job  # It may reference a frame.


class _Subscription(NamedTuple):
    output: Output
    thread: _OutputThread
    worker_name: str | None
    event_types: tuple[type[Event], ...]


class Dispatcher:
    """Hands each event to every output. All methods but `close` return at once, on any thread.

    One output can be the journal. An answer reaches the other outputs and its future only after
    the journal has handled it, or after `journal_timeout` seconds.
    """

    def __init__(self, clock: Clock = SYSTEM_CLOCK, journal_timeout: float = JOURNAL_TIMEOUT):
        self._clock, self._journal_timeout = clock, journal_timeout
        self._subscriptions: tuple[_Subscription, ...] = ()
        self._journal: _Subscription | None = None
        self._answer_thread = _OutputThread("answers", DEFAULT_QUEUE_SIZE, clock)

    def add_output(
        self,
        name: str,
        output: Output,
        *,
        worker_name: str | None = None,
        event_types: tuple[type[Event], ...] = (Event,),
        queue_size: int = DEFAULT_QUEUE_SIZE,
        is_journal: bool = False,
    ) -> None:
        """Subscribe `output` to the events of one worker, or by default of all.

        Events beyond `queue_size` are dropped. `name` prefixes the output's health warnings. The
        journal gets no rolling verdicts, statistics, prompts or images.
        """
        thread = _OutputThread(name, queue_size, self._clock)
        subscription = _Subscription(output, thread, worker_name, event_types)
        if is_journal:
            self._journal = subscription
        else:
            self._subscriptions += (subscription,)

    def get_warnings(self, worker_name: str) -> list[str]:
        """Return `<output>_failed` or `<output>_slow` for each impaired output of a worker."""
        return [
            warning
            for subscription in (self._journal, *self._subscriptions)
            if subscription and subscription.worker_name in (None, worker_name)
            if (warning := subscription.thread.warning)
        ]

    def publish(self, event: Event) -> None:
        """Publish any event but an answer."""
        if self._journal and not isinstance(event, VerdictEvent | StatsEvent | PromptEvent):
            journal = self._journal
            entry = dataclasses.replace(event, image=None) if type(event) is AlertEvent else event
            journal.thread.submit_job(lambda: journal.output.handle_event(entry))
        self._deliver(event, None)

    def publish_answer(self, event: VerdictEvent, future: Future[Report]) -> None:
        """Journal an answer, then publish it and resolve `future` with its report."""
        entry = self._write_to_journal(self._journal, event) if self._journal else None
        self._deliver(event, entry)

        def resolve_future() -> None:
            if entry:
                entry.wait_until_written()
            future.set_result(event.report)

        if not (entry and self._answer_thread.submit_job(resolve_future)):
            future.set_result(event.report)

    def close(self) -> None:
        """Deliver the queued events, waiting at most `CLOSE_TIMEOUT` seconds in total."""
        deadline = time.monotonic() + CLOSE_TIMEOUT
        self._answer_thread.close(deadline)
        for subscription in filter(None, (*self._subscriptions, self._journal)):
            subscription.thread.close(deadline)

    def _write_to_journal(
        self, journal: _Subscription, event: VerdictEvent
    ) -> _JournalEntry | None:
        timeout = self._journal_timeout
        if event.report.verdict == "live":
            timeout = min(timeout, event.expires_at - SEND_MARGIN - self._clock.monotonic())
        entry = _JournalEntry(
            threading.Event(), time.monotonic() + timeout, journal.thread.mark_slow
        )

        def write_entry() -> None:
            try:
                journal.output.handle_event(event)
            finally:
                entry.is_written.set()

        return entry if journal.thread.submit_job(write_entry) else None

    def _deliver(self, event: Event, entry: _JournalEntry | None) -> None:
        for output, thread, worker_name, event_types in self._subscriptions:
            if worker_name in (None, event.name) and isinstance(event, event_types):

                def deliver_event(output: Output = output) -> None:
                    if entry:
                        entry.wait_until_written()
                    output.handle_event(event)

                thread.submit_job(deliver_event)
