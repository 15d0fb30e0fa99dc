"""The base of camera and scanner workers: a thread that turns requests into reports."""

import abc
import contextlib
import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from edged.errors import EdgedError
from edged.protocol.messages import Health, InvalidRequest, Report, Request, Stats
from edged.protocol.verdict import Reason, Verdict
from edged.service.clock import SYSTEM_CLOCK, Clock
from edged.service.dispatcher import Dispatcher
from edged.service.events import HealthEvent, ModelEvent, Route, StatsEvent, VerdictEvent
from edged.service.models import Models
from edged.service.reports import MAX_LIVE_AGE, MAX_SEND_AGE, ModelInfo, ReportBuilder
from edged.service.requests import PendingRequest, RequestIgnored, RequestQueue
from edged.service.statistics import StatisticsCollector, WorkCounters

# In seconds.
MAX_SLEEP = 1.0
HANG_TIMEOUT = 10.0

HTTP_ROUTE = Route("http")

log = logging.getLogger(__name__)


class WorkerContext(NamedTuple):
    """The dependencies that all workers share. `on_exit` is called as a worker's thread ends."""

    dispatcher: Dispatcher
    clock: Clock = SYSTEM_CLOCK
    on_exit: Callable[[], None] = lambda: None


class Heartbeat(NamedTuple):
    """A counter that a thread increments, and the seconds for which it may stay constant."""

    value: int
    timeout: float


class Worker(abc.ABC):
    """Sleeps until it is woken or a deadline arrives, then calls `run_iteration`.

    The public methods may be called from any thread and do not block, except `run_iteration`,
    `shut_down` and `join`. Tests call the first two directly instead of starting the thread.
    """

    def __init__(self, name: str, key: bytes | None, context: WorkerContext) -> None:
        self.name = name
        self.stats: Stats | None = None
        """The statistics that were published last."""
        self.has_exited = False
        self.error: EdgedError | None = None
        """The error that ended the input, if any."""
        self._dispatcher, self._clock, self._on_exit = context
        self._requests = RequestQueue(self._clock)
        self._report_builder = ReportBuilder(name, key, self._clock)
        self._statistics = StatisticsCollector(self._clock)
        self._publish_lock = threading.Lock()
        self._commands: queue.SimpleQueue[tuple[Callable[[], None], Future[None]]]
        self._commands = queue.SimpleQueue()
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()  # Half the cost of an Event.
        self._is_stopping = False
        self._heartbeat_count = 0
        self._connection_count = self._stats_connection_count = 0
        self._published_health: tuple[Health, tuple[str, ...]] | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    @abc.abstractmethod
    def health(self) -> Health | None:
        """Either "ok" or the fault that prevents verdicts; None until that is known."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """Codes of the problems that do not stop verdicts."""
        return tuple(self._dispatcher.get_warnings(self.name))

    @property
    def model_id(self) -> str:
        return self._get_model_info().id

    @property
    def is_calibrated(self) -> bool:
        return self._get_model_info().is_calibrated

    @property
    def has_running_threads(self) -> bool:
        return not self.has_exited

    def get_heartbeats(self) -> dict[str, Heartbeat]:
        """Return the heartbeat of each of the worker's threads, by the thread's name."""
        return {self.name: Heartbeat(self._heartbeat_count, HANG_TIMEOUT)}

    def parse_request(self, payload: bytes) -> Request:
        """Decode a JSON request. Raises `InvalidRequest`."""
        try:
            return self._decode_request(payload)
        except InvalidRequest as error:
            self.record_ignored_request(str(error))
            raise

    def submit_request(self, request: Request, route: Route = HTTP_ROUTE) -> Future[Report]:
        """Queue a request. The future resolves with the signed answer by the request's timeout.

        Raises:
            RequestIgnored: The rate limit is exceeded, or the id is a duplicate.
        """
        pending = PendingRequest(request, route, self._clock.monotonic())
        pending.is_challenge = self._requires_challenge(request)
        try:
            is_queued = self._requests.add_request(pending)
        except RequestIgnored as error:
            self.record_ignored_request(str(error))
            raise
        if is_queued:
            self.wake()
        else:
            self._refuse_request(pending, Reason.NO_CAMERA if self._is_stopping else Reason.BUSY)
        return pending.future

    def replace_expired_answer(self, report: Report, route: Route) -> None:
        """Answer `too_slow` for a `live` that expired before its transport could send it."""
        arrival_time = self._clock.monotonic() - (report.waited or 0)
        pending = PendingRequest(Request(report.request_id or ""), route, arrival_time)
        self._refuse_request(pending, Reason.TOO_SLOW)

    def record_ignored_request(self, cause: str) -> None:
        ignored_count = self._requests.count_ignored()
        # Even a log record that is filtered out costs too much for each message of a flood.
        if ignored_count < 100 or ignored_count % 100 == 0:
            log.warning("%s: a request was ignored: %s", self.name, cause)

    def record_connection(self) -> None:
        """Publish the current verdict and statistics again, for a transport that has connected."""
        self._connection_count += 1
        self.wake()

    def set_models(self, models: Models) -> Future[None]:
        """Switch models between two frames or scans. The future resolves once they are in use."""

        def switch_models() -> None:
            self._apply_models(models)
            self._publish_model()

        return self._submit_command(switch_models)

    def wake(self) -> None:
        if self._wakeups.empty():
            self._wakeups.put(None)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def run_iteration(self) -> float | None:
        """Do all work that is ready. Return the next monotonic deadline, or None at the end."""
        while not self._commands.empty():
            command, future = self._commands.get()
            command()
            future.set_result(None)
        deadline = self._process_input()
        if deadline is not None:
            self._publish_health_and_stats()
        self._heartbeat_count += 1
        return deadline

    def shut_down(self) -> None:
        """Answer the pending requests, and release the input."""
        self._is_stopping = True
        self._requests.close()
        self._publish_final_reports()
        self._dispatcher.publish(HealthEvent(self.name, self._clock.time(), "stopped"))
        self._close_input()

    def _requires_challenge(self, request: Request) -> bool:
        return False

    @abc.abstractmethod
    def _get_model_info(self) -> ModelInfo: ...

    @abc.abstractmethod
    def _get_model_summary(self) -> str: ...

    @abc.abstractmethod
    def _get_work_counters(self) -> WorkCounters: ...

    @abc.abstractmethod
    def _apply_models(self, models: Models) -> None: ...

    @abc.abstractmethod
    def _decode_request(self, payload: bytes) -> Request: ...

    @abc.abstractmethod
    def _open_input(self) -> None: ...

    @abc.abstractmethod
    def _process_input(self) -> float | None:
        """Return the next monotonic deadline, or None at the end of the input."""

    @abc.abstractmethod
    def _publish_final_reports(self) -> None: ...

    @abc.abstractmethod
    def _close_input(self) -> None: ...

    def _run(self) -> None:
        self._publish_model()
        self._open_input()
        while not self._is_stopping and (deadline := self.run_iteration()) is not None:
            self._sleep(min(deadline - self._clock.monotonic(), MAX_SLEEP))
        self.shut_down()
        self.has_exited = True
        self._on_exit()

    def _sleep(self, seconds: float) -> None:
        """Return early if `wake` was called during this sleep or since the previous one."""
        with contextlib.suppress(queue.Empty):
            self._wakeups.get(timeout=max(0.0, seconds))

    def _submit_command(self, command: Callable[[], None]) -> Future[None]:
        """Run `command` on the worker's thread, before the next frame or scan."""
        future: Future[None] = Future()
        if self._is_stopping:
            future.set_result(None)
        else:
            self._commands.put((command, future))
            self.wake()
        return future

    def _publish_verdict(
        self,
        verdict: Verdict,
        capture_time: float,
        pending: PendingRequest | None = None,
        crop: bytes | None = None,
    ) -> None:
        """Publish a rolling verdict, or the one answer to `pending`."""
        expires_at = capture_time + (MAX_SEND_AGE if pending else MAX_LIVE_AGE)
        with self._publish_lock:  # Outputs must receive reports in the order of their numbers.
            model = self._get_model_info()
            report = self._report_builder.build_report(verdict, capture_time, model, pending, crop)
            route, is_private = (pending.route, pending.is_private) if pending else (None, False)
            event = VerdictEvent(self.name, report.time, report, route, expires_at, is_private)
            if pending:
                pending.answer = report
                self._requests.remove_request(pending)
                self._dispatcher.publish_answer(event, pending.future)
            else:
                self._dispatcher.publish(event)

    def _refuse_request(self, pending: PendingRequest, reason: Reason) -> None:
        self._publish_verdict(Verdict("unknown", reason), self._clock.monotonic(), pending)

    def _publish_model(self) -> None:
        model, summary = self._get_model_info(), self._get_model_summary()
        self._dispatcher.publish(ModelEvent(self.name, self._clock.time(), *model, summary))

    def _publish_health_and_stats(self) -> None:
        """Publish statistics periodically, on each connection and on each change of health."""
        health, warnings, connection_count = self.health, self.warnings, self._connection_count
        if health is None:
            return
        is_change = connection_count != self._stats_connection_count
        if (health, warnings) != self._published_health:
            self._published_health, is_change = (health, warnings), True
            self._dispatcher.publish(HealthEvent(self.name, self._clock.time(), health, warnings))
        if is_change or self._statistics.is_due:
            self._stats_connection_count = connection_count
            self.stats = self._statistics.collect_stats(
                self._get_work_counters(),
                self._requests.counts.copy(),
                health,
                warnings,
                self.model_id,
                is_change,
            )
            self._dispatcher.publish(StatsEvent(self.name, self._clock.time(), self.stats))
