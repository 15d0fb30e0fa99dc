"""The daemon's log: one rate-limited line per event, on standard error."""

import logging
import threading
import time
from collections.abc import Callable

MAX_LINES_PER_WINDOW, WINDOW_SECONDS = 3, 60.0


class RateLimitFilter(logging.Filter):
    """Passes `MAX_LINES_PER_WINDOW` records per format string and subject, and counts the rest.

    The subject is a record's first argument, by convention the camera's name.
    """

    def __init__(self, get_time: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._get_time = get_time
        self._windows: dict[tuple[str, str, str], tuple[float, int]] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno <= logging.DEBUG:
            return True
        subject = record.args[0] if isinstance(record.args, tuple) and record.args else ""
        key, now = (record.name, str(record.msg), str(subject)), self._get_time()
        with self._lock:
            window_start, count = self._windows.get(key, (now, 0))
            if now - window_start >= WINDOW_SECONDS:
                if (suppressed_count := count - MAX_LINES_PER_WINDOW) > 0:
                    record.msg = f"{record.msg} ({suppressed_count} similar lines suppressed)"
                window_start, count = now, 0
            self._windows[key] = window_start, count + 1
        return count < MAX_LINES_PER_WINDOW


def configure_logging(verbose: bool) -> None:
    """Send edged's log to standard error. `verbose` adds each change of verdict."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("edged: %(message)s"))
    handler.addFilter(RateLimitFilter())
    logger = logging.getLogger("edged")
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.raiseExceptions = False  # Otherwise a full disk prints a traceback for each line.
