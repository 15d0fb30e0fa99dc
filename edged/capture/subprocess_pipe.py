"""A capture subprocess that writes frames to a pipe."""

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

CLOSE_TIMEOUT = 2.0
PIPE_BYTES = 1 << 20
"""Linux's limit for unprivileged processes. The default of 64 kB costs 24 wake-ups per frame."""
MAX_LOG_BYTES = 1 << 16


class SubprocessPipe:
    """Owns the subprocess, the read end of its pipe, and a log of its stdout and stderr.

    The data has its own pipe because camera libraries print to stdout.
    """

    def __init__(
        self, build_command: Callable[[int], Sequence[str]], environment: Mapping[str, str]
    ) -> None:
        """Run `build_command(descriptor of the pipe's write end)`. Raises `OSError` on failure."""
        with contextlib.ExitStack() as cleanup:
            self._log = cleanup.enter_context(tempfile.TemporaryFile())
            read_descriptor, write_descriptor = os.pipe()
            self._pipe = cleanup.enter_context(os.fdopen(read_descriptor, "rb", buffering=0))
            try:
                self.process = subprocess.Popen(
                    build_command(write_descriptor),
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[write_descriptor],
                    env=environment,
                    start_new_session=True,
                )
            finally:
                os.close(write_descriptor)
            self._resources = cleanup.pop_all()

    def enlarge_buffer(self) -> None:
        """Raise the pipe's capacity to `PIPE_BYTES`, where the system allows it."""
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def read_into(self, buffer: memoryview, deadline: float) -> float:
        """Fill `buffer`, and return the monotonic time at which its first byte was available.

        Raises:
            TimeoutError: `time.monotonic()` reached `deadline` first.
            EOFError: The subprocess closed the pipe first.
        """
        start_time = None
        while buffer:
            if not self._wait_readable(deadline):
                raise TimeoutError
            start_time = start_time or time.monotonic()
            byte_count = self._pipe.readinto(buffer)
            if not byte_count:
                raise EOFError
            buffer = buffer[byte_count:]
        return start_time or time.monotonic()

    def read_log(self) -> list[str]:
        """Return the lines in the last `MAX_LOG_BYTES` of the subprocess's stdout and stderr."""
        offset = max(0, os.fstat(self._log.fileno()).st_size - MAX_LOG_BYTES)
        data = os.pread(self._log.fileno(), MAX_LOG_BYTES, offset)
        return data.decode(errors="replace").splitlines()

    def close(self) -> None:
        """Send SIGINT so that the subprocess releases the sensor; SIGKILL after `CLOSE_TIMEOUT`."""
        self.process.send_signal(signal.SIGINT)
        deadline = time.monotonic() + CLOSE_TIMEOUT
        # GStreamer cannot stop during a write, so drain the pipe until end of file.
        while not self._pipe.closed and self._wait_readable(deadline) and self._pipe.read(1 << 16):
            pass
        self.process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # Blocked inside a kernel driver.
            self.process.wait(CLOSE_TIMEOUT)
        self._resources.close()

    def _wait_readable(self, deadline: float) -> bool:
        timeout = deadline - time.monotonic()
        poller = select.poll()  # Unlike select(), it accepts descriptors above 1023.
        poller.register(self._pipe, select.POLLIN)
        return timeout > 0 and bool(poller.poll(1000 * timeout))
