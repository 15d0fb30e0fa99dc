"""Typed endpoints. A handler's annotations drive validation and the OpenAPI document.

A handler takes `context` and any of: `request`, its path parameters, `query` (a Struct, from the
query string), `body` (a Struct, from JSON) and `camera` (the worker that `{name}` names). A
synchronous handler runs on a worker thread.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from edged.errors import EdgedError
from edged.imaging.limits import TooLargeError

if TYPE_CHECKING:
    from edged.adapters.web.context import Context

JSON = "application/json"
MAX_JSON_BYTES = 16_000
READ_TIMEOUT = 10.0
"""Seconds for which a request body may stall."""


class ErrorBody(msgspec.Struct):
    error: str


@dataclass(frozen=True)
class Endpoint:
    """`accepts` and `returns` document a body that the handler reads or encodes itself.

    Each is a type, for JSON, or a media type.
    """

    method: str
    path: str
    handler: Callable[..., Any]
    accepts: Any = None
    returns: Any = None

    @cached_property
    def annotations(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    def create_route(self, context: Context) -> Route:
        async def respond(request: Request) -> Response:
            arguments = await self._parse_arguments(context, request)
            if inspect.iscoroutinefunction(self.handler):
                result = await self.handler(context, **arguments)
            else:
                result = await asyncio.to_thread(self.handler, context, **arguments)
            if result is None:
                return Response(status_code=HTTPStatus.NO_CONTENT)
            return result if isinstance(result, Response) else create_json_response(result)

        return Route(self.path, respond, methods=[self.method])

    async def _parse_arguments(self, context: Context, request: Request) -> dict[str, Any]:
        types, arguments = self.annotations, dict(request.path_params)
        if "request" in types:
            arguments["request"] = request
        if "camera" in types:
            arguments["camera"] = context.get_camera(arguments.pop("name"))
        try:
            if "query" in types:
                query = {key: value for key, value in request.query_params.items() if value}
                arguments["query"] = msgspec.convert(query, types["query"], strict=False)
            if "body" in types:
                payload = await read_body(request, MAX_JSON_BYTES)
                text = payload.decode("utf-8-sig")
                arguments["body"] = msgspec.json.decode(text, type=types["body"])
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise HTTPException(400, str(error).replace("`$.", "`")) from None
        return arguments


class Router:
    def __init__(self) -> None:
        self.endpoints: list[Endpoint] = []

    def add[F: Callable[..., Any]](
        self, method: str, path: str, *, accepts: Any = None, returns: Any = None
    ) -> Callable[[F], F]:
        """Register a handler. Its docstring is its description in the OpenAPI document."""

        def register(handler: F) -> F:
            self.endpoints.append(Endpoint(method, path, handler, accepts, returns))
            return handler

        return register


def stream_body(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    """Return the body's chunks. A declared length over `max_bytes` is refused by this call."""
    too_large = HTTPException(413, f"the request body exceeds the limit of {max_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large

    async def read_chunks() -> AsyncIterator[bytes]:
        chunks, byte_count = request.stream(), 0
        try:
            while chunk := await asyncio.wait_for(anext(chunks, b""), READ_TIMEOUT):
                if (byte_count := byte_count + len(chunk)) > max_bytes:
                    raise too_large
                yield chunk
        except TimeoutError, ClientDisconnect:
            raise HTTPException(408, "the request body is incomplete") from None

    return read_chunks()


async def read_body(request: Request, max_bytes: int) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, max_bytes)])


def create_json_response(
    content: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(content), status, headers, JSON)


def create_error_response(
    status: int, message: str, headers: dict[str, str] | None = None
) -> Response:
    return create_json_response(ErrorBody(message), status, headers)


async def _handle_http_error(_: Request, error: HTTPException) -> Response:
    return create_error_response(error.status_code, error.detail, dict(error.headers or {}))


async def _handle_error(status: int, _: Request, error: Exception) -> Response:
    return create_error_response(status, str(error))


async def _handle_unexpected_error(_: Request, __: Exception) -> Response:
    return create_error_response(500, "internal error; see the service's log")


EXCEPTION_HANDLERS: dict[Any, Any] = {
    HTTPException: _handle_http_error,
    TooLargeError: partial(_handle_error, 413),
    EdgedError: partial(_handle_error, 400),
    OSError: partial(_handle_error, 500),
    Exception: _handle_unexpected_error,
}
