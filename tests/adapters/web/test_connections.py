import asyncio
import contextlib
import time

from edged.adapters.web import connections, routing, throttling


def format_head(console, request_line, *headers):
    authorization = f"Authorization: Bearer {console.tokens.console}"
    return "\r\n".join(
        [f"{request_line} HTTP/1.1", "Host: x", authorization, *headers, "\r\n"]
    ).encode()


def is_closed(client_socket):
    try:
        return client_socket.recv(1) == b""
    except ConnectionResetError:
        return True


def test_stalled_connections_lock_nobody_out(console, monkeypatch):
    monkeypatch.setattr(connections, "ANONYMOUS_TIMEOUT", 1000)
    with contextlib.ExitStack() as stack:
        established = stack.enter_context(console.connect())
        established.sendall(
            format_head(
                console,
                "POST /api/v1/cameras/door/requests",
                "Content-Length: 14",
                "Expect: 100-continue",
            )
        )
        assert established.recv(1000).startswith(b"HTTP/1.1 100")
        stalled = [
            stack.enter_context(console.connect())
            for _ in range(connections.MAX_ANONYMOUS_CONNECTIONS + 20)
        ]
        for client_socket in stalled[30::2]:
            client_socket.sendall(b"GET / HTTP/1.1\r\nHost:")
        with console.create_client(console.tokens.console) as client:
            assert client.get("cameras").status_code == 200
        assert is_closed(stalled[0])
        established.sendall(b'{"id": "slow"}')
        assert established.recv(1000).startswith(b"HTTP/1.1 200")


def test_incomplete_headers_and_bodies_time_out(console, monkeypatch):
    monkeypatch.setattr(routing, "READ_TIMEOUT", 0.05)
    with console.connect() as client_socket:
        client_socket.sendall(
            format_head(console, "POST /api/v1/check", "Content-Length: 9") + b"a"
        )
        assert client_socket.recv(1000).startswith(b"HTTP/1.1 408")
    monkeypatch.setattr(connections, "ANONYMOUS_TIMEOUT", 0.05)
    with console.connect() as client_socket:
        client_socket.sendall(b"GET / HT")
        assert is_closed(client_socket)


def test_a_large_upload_is_refused_before_it_is_sent(console):
    with console.connect() as client_socket:
        headers = "Content-Length: 32000001", "Expect: 100-continue"
        client_socket.sendall(format_head(console, "POST /api/v1/check", *headers))
        assert client_socket.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_cut_off_at_the_limit(console):
    response = console.api.post("cameras/door/requests", content=iter([b" " * 10_000] * 2))
    assert (response.status_code, "16,000 bytes" in response.json()["error"]) == (413, True)


def test_malformed_requests_get_400_and_no_log_line(console, caplog):
    with console.connect() as client_socket:
        client_socket.sendall(b"\xff\x00 not HTTP\r\n\r\n")
        assert client_socket.recv(1000).startswith(b"HTTP/1.1 400")
    assert not [record for record in caplog.records if "web" in record.name]


def use_cpu(seconds):
    deadline = time.thread_time() + seconds
    while time.thread_time() < deadline:
        pass


def test_a_busy_event_loop_is_held_to_its_cpu_share():
    async def stay_busy():
        for _ in range(30):
            use_cpu(0.003)
            await asyncio.sleep(0)

    start = time.monotonic()
    asyncio.run(
        stay_busy(), loop_factory=lambda: asyncio.SelectorEventLoop(throttling.ThrottledSelector())
    )
    assert time.monotonic() - start > 0.06 / throttling.MAX_CPU_SHARE


def test_busy_handlers_are_held_to_their_cpu_share(monkeypatch):
    monkeypatch.setattr(throttling, "MAX_DEBT_SECONDS", 0.05)
    start = time.monotonic()
    with throttling.ThrottledExecutor(2) as executor:
        list(executor.map(use_cpu, [0.005] * 20))
    assert time.monotonic() - start > 0.06 / throttling.MAX_CPU_SHARE


def test_the_rate_limiter_rejects_a_long_wait():
    async def acquire_slots():
        limiter = throttling.RateLimiter(rate=4, max_wait=0.26)
        return await asyncio.gather(*(limiter.acquire() for _ in range(3)))

    assert asyncio.run(acquire_slots()) == [True, True, False]
