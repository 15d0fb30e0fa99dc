"""The console's server thread."""

import asyncio
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable

import msgspec

from edged.adapters.web import links
from edged.adapters.web.app import create_app, redirect_to_https
from edged.adapters.web.certificate import create_tls_context
from edged.adapters.web.connections import Listener
from edged.adapters.web.context import Context
from edged.adapters.web.protocols import Finding, HistoryQueries, SnapshotPaths
from edged.adapters.web.throttling import ThrottledExecutor, ThrottledSelector
from edged.config import Config, View
from edged.errors import EdgedError
from edged.service.events import AlertEvent, VerdictEvent
from edged.service.registry import Service

HANDLER_THREAD_COUNT = 3

log = logging.getLogger(__name__)


class WebServer:
    """Serves `service.config.view` from construction until `close`.

    `read_config` returns the config file's settings, without the console's overrides. `url` holds
    no token, so it may be logged.
    """

    def __init__(
        self,
        service: Service,
        history: HistoryQueries | None,
        snapshots: SnapshotPaths | None,
        run_doctor: Callable[[], Iterable[tuple[str, Finding]]],
        read_config: Callable[[], Config],
    ) -> None:
        view, state_directory = service.config.view or View(), service.config.get_state_directory()
        tokens = links.load_tokens(view, state_directory)
        tls_context = create_tls_context(view, state_directory) if links.uses_tls(view) else None
        self._socket = _listen(view)
        view = msgspec.structs.replace(view, port=self._socket.getsockname()[1])
        self.url = links.build_link(view)
        self._context = Context(service, history, snapshots, run_doctor, read_config, tokens)
        service.dispatcher.add_output(
            "console", self._context, event_types=(VerdictEvent, AlertEvent)
        )
        self._listener = Listener(create_app(self._context), tls_context, redirect_to_https)
        self._stop_requested = asyncio.Event()
        self._loop = asyncio.SelectorEventLoop(ThrottledSelector())
        self._loop.set_default_executor(ThrottledExecutor(HANDLER_THREAD_COUNT))
        self._thread = threading.Thread(target=self._run, name="console", daemon=True)
        self._thread.start()
        if not view.token_file and links.is_private_stream(sys.stderr):
            print(f"edged: open {links.build_link(view, tokens.console)}", file=sys.stderr)
        else:
            log.info("the console's token is in %s", links.get_token_path(view, state_directory))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop_requested.set)
        self._thread.join(2)
        self._context.close()

    def _run(self) -> None:
        with self._socket, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            serving = tasks.create_task(self._listener.serve(self._socket))
            await self._stop_requested.wait()
            await self._listener.drain(timeout=0.5)
            serving.cancel()


def _listen(view: View) -> socket.socket:
    family, address = links.resolve_address(view)
    try:
        return socket.create_server(
            (address, view.port), family=family, backlog=512, dualstack_ipv6=address == "::"
        )
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise EdgedError(f"the console cannot listen on {view.host}:{view.port}: {cause}") from None
