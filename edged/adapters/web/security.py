"""Authentication, the limit on wrong tokens, and the security headers.

The API accepts only `Authorization: Bearer`, which a browser never adds by itself, so another site
cannot forge a request. The cookie, which other ports of the same host also receive, unlocks only
the static files.
"""

import hmac
import logging
import time
from collections import Counter
from typing import Literal

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edged.adapters.web.links import Tokens, derive_secret
from edged.adapters.web.pages import CONTENT_SECURITY_POLICY, PAGE_PATHS, create_sign_in_response
from edged.adapters.web.routing import create_error_response
from edged.adapters.web.throttling import RateLimiter

type Role = Literal["console", "display"]

DISPLAY_PATHS = ("/display", "/api/v1/display")
MAX_FAILURES, FAILURE_WINDOW_SECONDS = 10, 60
MAX_TRACKED_ADDRESSES = 1024
ANONYMOUS_REQUESTS_PER_SECOND = 100
COOKIE_MAX_AGE = 400 * 86400
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


class FailureCounter:
    """Counts wrong tokens per client address, in fixed windows."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._window_end = 0.0

    def record_failure(self, address: str, now: float) -> bool:
        """Return whether `address` has exceeded MAX_FAILURES."""
        if now >= self._window_end:
            self._counts.clear()
            self._window_end = now + FAILURE_WINDOW_SECONDS
        if address not in self._counts and len(self._counts) >= MAX_TRACKED_ADDRESSES:
            return True
        self._counts[address] += 1
        if self._counts[address] == MAX_FAILURES + 1:
            log.warning("the console received repeated wrong tokens from %s", address)
        return self._counts[address] > MAX_FAILURES


class SecurityMiddleware:
    """Denies by default: without a token only /healthz reaches the application."""

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app = app
        self._tokens: dict[Role, str] = {"console": tokens.console, "display": tokens.display}
        self._cookies = {
            role: (f"edged-{derive_secret(token, 'name')[:8]}", derive_secret(token, "cookie"))
            for role, token in self._tokens.items()
        }
        self._failures = FailureCounter()
        self._anonymous_limiter = RateLimiter(ANONYMOUS_REQUESTS_PER_SECOND, max_wait=3.0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), scope["path"]
        token = _get_token(request)
        role = self._find_role(request, token)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if role and path in PAGE_PATHS:
                    headers.append("Set-Cookie", self._format_cookie(role, scope["scheme"]))
            await send(message)

        if role:
            request.state.connection.mark_authorized()
            refusal = _authorize(request, role)
        else:
            refusal = await self._handle_anonymous(request, token)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _find_role(self, request: Request, token: bytes | None) -> Role | None:
        path = request.scope["path"]
        accepts_cookie = path in PAGE_PATHS or path.startswith("/static/")
        for role, expected in self._tokens.items():
            if token is not None and hmac.compare_digest(token, expected.encode()):
                return role
            if token is None and accepts_cookie:
                name, value = self._cookies[role]
                if hmac.compare_digest(request.cookies.get(name, "").encode(), value.encode()):
                    return role
        return None

    def _format_cookie(self, role: Role, scheme: str) -> str:
        name, value = self._cookies[role]
        secure = "; Secure" if scheme == "https" else ""
        return f"{name}={value}; Max-Age={COOKIE_MAX_AGE}; Path=/; HttpOnly; SameSite=Lax{secure}"

    async def _handle_anonymous(self, request: Request, token: bytes | None) -> Response | None:
        """Return the refusal, if any. A valid token never gets here, so it is never limited."""
        if not await self._anonymous_limiter.acquire():
            return create_error_response(429, "too many requests", {"Retry-After": "3"})
        if request.scope["path"] == "/healthz" and token is None:
            return None
        address = request.state.connection.address
        if token and self._failures.record_failure(address, time.monotonic()):
            headers = {"Retry-After": str(FAILURE_WINDOW_SECONDS)}
            return _refuse(request, 429, "too many wrong tokens", headers)
        message = "wrong token" if token else "send the header Authorization: Bearer <token>"
        return _refuse(request, 401, message, {"WWW-Authenticate": "Bearer"})


def _get_token(request: Request) -> bytes | None:
    """Return the bearer token or, for a page, the token of its link. /healthz ignores tokens."""
    path = request.scope["path"]
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and path != "/healthz":
        return token.strip().encode("latin-1")
    if path in PAGE_PATHS and "token" in request.query_params:
        return request.query_params["token"].strip().encode()
    return None


def _authorize(request: Request, role: Role) -> Response | None:
    path = request.scope["path"]
    if role == "display" and not (path in DISPLAY_PATHS or path.startswith("/static/")):
        return _refuse(request, 403, "the display token opens only the door display")
    if request.method not in ("GET", "HEAD") and _is_cross_origin(request):
        return create_error_response(403, "a write from another origin is not allowed")
    return None


def _is_cross_origin(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _refuse(
    request: Request, status: int, message: str, headers: dict[str, str] | None = None
) -> Response:
    if request.scope["path"] in PAGE_PATHS:
        return create_sign_in_response(status, headers)
    return create_error_response(status, message, headers)
