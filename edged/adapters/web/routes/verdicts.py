"""Verdicts on request: from a camera or a scanner, or on an uploaded file."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from edged.adapters.web.context import Context
from edged.adapters.web.routing import (
    MAX_JSON_BYTES,
    Router,
    create_json_response,
    read_body,
    stream_body,
)
from edged.adapters.web.uploads import MAX_UPLOAD_BYTES
from edged.protocol import messages
from edged.protocol.verdict import VerdictFields
from edged.service.checking import parse_box, serialize_check_result
from edged.service.requests import DuplicateRequest, RateLimited

MAX_SCAN_REQUEST_BYTES = 8_000_000

router = Router()


class CheckQuery(Struct, forbid_unknown_fields=True):
    box: Annotated[str, Meta(description="A face in a still image: x,y,width,height")] = ""
    camera: Annotated[str, Meta(description="Whose model to use; by default the first's")] = ""


class CheckReport(VerdictFields):
    """The object of `edged check --json`. It is not signed."""

    file: str
    ever_live: bool


@router.add(
    "POST", "/api/v1/cameras/{name}/requests", accepts=messages.Request, returns=messages.Report
)
async def submit_request(context: Context, request: Request, name: str) -> Response:
    """Ask a camera or a scanner, and get the signed answer.

    The request and the answer are those of MQTT. A repeated `id` gets the status 409.
    """
    worker = context.service.workers.get(name) or context.get_camera(name)
    max_bytes = MAX_JSON_BYTES if name in context.service.cameras else MAX_SCAN_REQUEST_BYTES
    payload = await read_body(request, max_bytes)
    try:
        answer = worker.submit_request(worker.parse_request(payload))
    except DuplicateRequest as error:
        raise HTTPException(409, str(error)) from None
    except RateLimited as error:
        raise HTTPException(429, str(error), {"Retry-After": "1"}) from None
    return create_json_response(await asyncio.wrap_future(answer))


@router.add("POST", "/api/v1/check", accepts="application/octet-stream", returns=CheckReport)
async def check_upload(context: Context, request: Request, query: CheckQuery) -> Response:
    """Check the image or the clip in the body, of at most 32 MB and 60 s."""
    chunks = stream_body(request, MAX_UPLOAD_BYTES)
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body: curl --data-binary @FILE")
    box = parse_box(query.box) if query.box else None
    result = await context.uploads.check_upload(context.get_analyzer(query.camera), chunks, box)
    return create_json_response({"file": "-", **serialize_check_result(result)})
