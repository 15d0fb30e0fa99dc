"""The main thread of the daemon: signals, systemd's watchdog and hang detection."""

import faulthandler
import logging
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from edged.errors import EdgedError
from edged.service.memory import trim_heap
from edged.service.registry import Service
from edged.service.worker import Heartbeat, Worker
from edged.system.notify import get_watchdog_timeout, notify_systemd

# In seconds.
POLL_INTERVAL = 1.0
TRIM_INTERVAL = 10.0

type Message = Literal["reload", "stop", "thread_failed", "worker_exited", "poll"]

log = logging.getLogger(__name__)


class HangDetector:
    """Detects a thread whose heartbeat counter stays constant.

    It sums polling intervals instead of reading a clock, so that a suspension of the whole process
    is not mistaken for a hang.
    """

    def __init__(self) -> None:
        self._values: dict[str, int] = {}
        self._stalled_seconds: dict[str, float] = {}

    def find_hung_threads(self, heartbeats: Mapping[str, Heartbeat], interval: float) -> list[str]:
        """Record one poll, `interval` seconds after the previous one."""
        for name, heartbeat in heartbeats.items():
            is_stalled = heartbeat.value == self._values.get(name)
            self._stalled_seconds[name] = (
                self._stalled_seconds[name] + interval if is_stalled else 0
            )
            self._values[name] = heartbeat.value
        return [
            name
            for name, heartbeat in heartbeats.items()
            if self._stalled_seconds[name] >= heartbeat.timeout
        ]

    def are_active(self, names: Iterable[str], max_stalled_seconds: float) -> bool:
        return all(self._stalled_seconds[name] <= max_stalled_seconds for name in names)


class Supervisor:
    """Installs the process's signal and exception handlers. Use it on the main thread."""

    def __init__(self) -> None:
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._hang_detector = HangDetector()
        faulthandler.enable()
        threading.excepthook = self._handle_thread_failure
        signal.signal(signal.SIGHUP, lambda *_: self._messages.put("reload"))
        _set_stop_handler(lambda: sys.exit(0))

    def record_worker_exit(self) -> None:
        self._messages.put("worker_exited")

    def run_service(self, service: Service, format_status: Callable[[Worker], str]) -> int:
        """Run until a stop signal, a failure or the end of every recording.

        `format_status` describes a worker for `systemctl status`. Returns the exit status.
        """
        _set_stop_handler(lambda: self._messages.put("stop"))
        service.start()
        notify_systemd("READY=1", "STATUS=Starting")
        exit_status = self._monitor_workers(service, format_status)
        notify_systemd("STOPPING=1")
        service.stop()
        return exit_status

    def _monitor_workers(self, service: Service, format_status: Callable[[Worker], str]) -> int:
        interval = min(POLL_INTERVAL, (get_watchdog_timeout() or 60) / 4)
        poll_time = trim_time = time.monotonic() + interval
        while workers := [worker for worker in service.workers.values() if not worker.has_exited]:
            try:
                message = self._messages.get(timeout=max(0.0, poll_time - time.monotonic()))
            except queue.Empty:
                message = "poll"
            if message in ("stop", "thread_failed"):
                return int(message == "thread_failed")
            if message == "reload":
                notify_systemd("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
                service.reload_models().add_done_callback(lambda _: notify_systemd("READY=1"))
            elif message == "poll":
                poll_time = time.monotonic() + interval
                if poll_time >= trim_time:
                    trim_time = poll_time + TRIM_INTERVAL
                    trim_heap()
                if self._detect_hang(workers, interval):
                    return 1
                if self._hang_detector.are_active((w.name for w in workers), 2 * POLL_INTERVAL):
                    notify_systemd("WATCHDOG=1", f"STATUS={', '.join(map(format_status, workers))}")
        return 0

    def _detect_hang(self, workers: list[Worker], interval: float) -> bool:
        heartbeats: dict[str, Heartbeat] = {}
        for worker in workers:
            heartbeats |= worker.get_heartbeats()
        if hung_names := self._hang_detector.find_hung_threads(heartbeats, interval):
            log.error("%s hangs; exiting for a restart", " and ".join(hung_names))
            faulthandler.dump_traceback()
        return bool(hung_names)

    def _handle_thread_failure(self, failure: threading.ExceptHookArgs) -> None:
        name = failure.thread.name if failure.thread else "a thread"
        error = failure.exc_value
        log.error(
            "%s failed: %s", name, error, exc_info=None if isinstance(error, EdgedError) else error
        )
        self._messages.put("thread_failed")


def _set_stop_handler(handler: Callable[[], None]) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: handler())
