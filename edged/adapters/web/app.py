"""The ASGI application: the routes behind the security middleware."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from edged.adapters.web import pages
from edged.adapters.web.context import Context
from edged.adapters.web.routes import calibration, cameras, history, status, verdicts
from edged.adapters.web.routing import EXCEPTION_HANDLERS, create_error_response
from edged.adapters.web.security import SecurityMiddleware

ENDPOINTS = [
    endpoint
    for module in (verdicts, cameras, calibration, history, status)
    for endpoint in module.router.endpoints
]


def create_app(context: Context) -> ASGIApp:
    routes = [endpoint.create_route(context) for endpoint in ENDPOINTS] + pages.ROUTES
    app = Starlette(routes=routes, exception_handlers=EXCEPTION_HANDLERS)
    app.state.endpoints = ENDPOINTS
    return SecurityMiddleware(app, context.tokens)


async def redirect_to_https(scope: Scope, receive: Receive, send: Send) -> None:
    """Redirect a browser. An API client gets an error, so that it stops sending its token."""
    response = create_error_response(400, "this port serves HTTPS only; use https://")
    if scope["path"] in pages.PAGE_PATHS:
        response = RedirectResponse(Request(scope).url.replace(scheme="https"))
    await response(scope, receive, send)
