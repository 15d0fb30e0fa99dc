"""Accepts connections and hands them to uvicorn, so that no client can lock others out.

uvicorn's own server has no timeout for request headers, and at its limit it rejects the newest
connection. Here a connection that has not presented a token expires, and the oldest is evicted.
"""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections import Counter
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

MAX_ANONYMOUS_CONNECTIONS, MAX_AUTHORIZED_CONNECTIONS = 128, 256
ANONYMOUS_TIMEOUT = 10.0
"""Seconds from the accept to the first request with a valid token."""
AUTHORIZED_TIMEOUT = 300.0
"""Seconds from the start of one such request to the start of the next."""
TLS_HANDSHAKE_BYTE = b"\x16"

log = logging.getLogger(__name__)
protocol_log = log.getChild("protocol")


class Connection:
    """One client socket. The application finds it in `scope["state"]["connection"]`."""

    def __init__(self, listener: Listener, address: str, timeout: asyncio.Timeout) -> None:
        self.address = address
        self._listener, self._timeout = listener, timeout
        self._is_open = True

    def mark_authorized(self) -> None:
        if self._is_open and not self._timeout.expired():
            self._timeout.reschedule(asyncio.get_running_loop().time() + AUTHORIZED_TIMEOUT)
            self._listener.promote(self)

    def close(self) -> None:
        if self._is_open and not self._timeout.expired():
            self._timeout.reschedule(0)
        self.mark_closed()

    def mark_closed(self) -> None:
        self._is_open = False
        self._listener.remove(self)


class HttpProtocol(H11Protocol):
    def __init__(self, config: uvicorn.Config, state: ServerState, connection: Connection) -> None:
        super().__init__(config, state, {"connection": connection})
        self.logger = protocol_log
        self.closed = asyncio.Event()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.closed.set()


class Listener:
    """Serves `app`. With a TLS `context`, plain HTTP on the same port goes to `plaintext_app`."""

    def __init__(
        self, app: ASGIApp, context: ssl.SSLContext | None, plaintext_app: ASGIApp
    ) -> None:
        protocol_log.setLevel(logging.ERROR)  # Its warnings are about malformed requests.
        self._context = context
        self._config, self._plaintext_config = map(_configure_uvicorn, (app, plaintext_app))
        self._state = ServerState()
        # Ordered sets, least recently used first.
        self._anonymous: dict[Connection, None] = {}
        self._authorized: dict[Connection, None] = {}

    async def serve(self, server_socket: socket.socket) -> None:
        """Accept until cancelled, one connection per iteration of the event loop."""
        loop = asyncio.get_running_loop()
        server_socket.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    client_socket, address = await loop.sock_accept(server_socket)
                except OSError as error:
                    log.warning("the console cannot accept a connection: %s", error.strerror)
                    await asyncio.sleep(0.5)
                    continue
                tasks.create_task(self._serve_connection(client_socket, address[0]))
                await asyncio.sleep(0)

    async def drain(self, timeout: float) -> None:
        """Let the requests in progress finish within `timeout` seconds, then cancel them."""
        if self._state.tasks:
            await asyncio.wait(self._state.tasks, timeout=timeout)
        protocol_log.setLevel(logging.CRITICAL)  # uvicorn logs a cancellation as an error.
        for task in self._state.tasks:
            task.cancel()

    def promote(self, connection: Connection) -> None:
        self.remove(connection)
        self._authorized[connection] = None
        if len(self._authorized) > MAX_AUTHORIZED_CONNECTIONS:
            next(iter(self._authorized)).close()

    def remove(self, connection: Connection) -> None:
        self._anonymous.pop(connection, None)
        self._authorized.pop(connection, None)

    def _admit(self, connection: Connection) -> None:
        """At the limit, evict the oldest anonymous connection of the address that has the most."""
        self._anonymous[connection] = None
        if len(self._anonymous) > MAX_ANONYMOUS_CONNECTIONS:
            counts = Counter(other.address for other in self._anonymous)
            max(self._anonymous, key=lambda other: counts[other.address]).close()

    async def _serve_connection(self, client_socket: socket.socket, address: str) -> None:
        with _contain_errors(), contextlib.ExitStack() as cleanup:
            cleanup.callback(client_socket.close)
            async with asyncio.timeout(ANONYMOUS_TIMEOUT) as timeout:
                connection = Connection(self, address, timeout)
                cleanup.callback(connection.mark_closed)
                self._admit(connection)
                client_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                is_tls = await _peek_byte(client_socket) == TLS_HANDSHAKE_BYTE
                config = self._plaintext_config if self._context and not is_tls else self._config
                transport, protocol = await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: HttpProtocol(config, self._state, connection),
                    socket.socket(fileno=client_socket.detach()),  # The transport closes it.
                    ssl=self._context if is_tls else None,
                )
                cleanup.callback(transport.abort)
                await protocol.closed.wait()


@contextlib.contextmanager
def _contain_errors() -> Iterator[None]:
    """Keep one connection's exception from ending the server's thread, and with it the daemon."""
    try:
        yield
    except OSError:
        pass  # The timeout, a reset or a failed TLS handshake.
    except Exception:
        log.exception("a connection to the console failed")


def _configure_uvicorn(app: ASGIApp) -> uvicorn.Config:
    # No access log, since a URL may hold a token. No proxy headers, which would evade the limits.
    return uvicorn.Config(
        app,
        http=H11Protocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
    )


async def _peek_byte(client_socket: socket.socket) -> bytes:
    """Wait for the client's first byte, and leave it in the socket."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(client_socket, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(client_socket)
    return client_socket.recv(1, socket.MSG_PEEK)
