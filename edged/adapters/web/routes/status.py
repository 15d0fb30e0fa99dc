"""Health, statistics, metrics and the OpenAPI document."""

from typing import Any

from msgspec import Struct
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from edged import __version__
from edged.adapters.web.context import Context
from edged.adapters.web.openapi import build_document
from edged.adapters.web.routing import Router
from edged.protocol.messages import Stats

router = Router()


class DeviceStatus(Struct):
    """A camera or a scanner. `stats` is renewed every 10 s."""

    name: str
    health: str | None
    warnings: tuple[str, ...]
    stats: Stats | None


class Status(Struct):
    version: str
    devices: list[DeviceStatus]


class DoctorFinding(Struct):
    """`grade` is ok, warn or FAIL."""

    check: str
    grade: str
    text: str
    fix: str


@router.add("GET", "/healthz", returns="text/plain")
async def get_health(context: Context) -> Response:
    """Get `up` with 200 if every camera and scanner can give verdicts, else `down` with 503."""
    is_up = all(worker.health == "ok" for worker in context.service.workers.values())
    return PlainTextResponse("up\n") if is_up else PlainTextResponse("down\n", 503)


@router.add("GET", "/metrics", returns="text/plain")
async def get_metrics(context: Context, request: Request) -> Response:
    """Get the metrics in Prometheus's format."""
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(context.metrics.registry), headers={"Content-Type": content_type})


@router.add("GET", "/api/v1/status")
async def get_status(context: Context) -> Status:
    """Get the health and the statistics of each camera and scanner."""
    workers = context.service.workers.values()
    devices = [DeviceStatus(w.name, w.health, w.warnings, w.stats) for w in workers]
    return Status(__version__, devices)


@router.add("GET", "/api/v1/doctor")
def list_findings(context: Context) -> list[DoctorFinding]:
    """Run the checks of `edged doctor` inside the daemon."""
    return [DoctorFinding(name, f.grade, f.text, f.fix) for name, f in context.run_doctor()]


@router.add("GET", "/api/v1/openapi.json")
def get_openapi_document(context: Context, request: Request) -> dict[str, Any]:
    """Get this document."""
    return build_document(request.app.state.endpoints)
