"""The sd_notify protocol. Without $NOTIFY_SOCKET nothing is sent."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator

EXTENSION_INTERVAL_SECONDS = 5
MAX_EXTENSIONS = 120


def notify_systemd(*assignments: str) -> None:
    """Send lines such as "READY=1". Never blocks or raises."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    message = "\n".join(" ".join(line.split()) for line in assignments).encode(errors="replace")
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(message, socket.MSG_DONTWAIT, address)


def get_watchdog_timeout() -> float | None:
    """The seconds that systemd waits for "WATCHDOG=1"; None if the watchdog is off."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 or None if microseconds.isdigit() else None


@contextlib.contextmanager
def extend_startup_timeout(status: str) -> Iterator[None]:
    """Extend the start-up timeout by up to ten minutes, for a first JIT compile on a Pi."""
    finished = threading.Event()
    extension = f"EXTEND_TIMEOUT_USEC={6 * EXTENSION_INTERVAL_SECONDS * 10**6}"

    def send_extensions() -> None:
        for _ in range(MAX_EXTENSIONS):
            if finished.wait(EXTENSION_INTERVAL_SECONDS):
                return
            notify_systemd(extension)

    notify_systemd(f"STATUS={status}", extension)
    threading.Thread(target=send_extensions, name="start-up", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
