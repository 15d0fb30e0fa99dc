"""Camera state, previews, settings and the door display."""

import time
from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.exceptions import HTTPException
from starlette.requests import Request

from edged.adapters.web.context import Context
from edged.adapters.web.routing import Router
from edged.config import Fraction
from edged.protocol.verdict import Assurance, FaceReport, Reason, State, serialize_verdict
from edged.service.camera import CameraWorker

ANSWER_DISPLAY_SECONDS = 2.5

type Rotation = Literal[0, 90, 180, 270]
type Zone = tuple[Fraction, Fraction, Fraction, Fraction]

router = Router()


class CameraInfo(Struct):
    """`health` is null until the camera has started."""

    name: str
    health: str | None
    warnings: tuple[str, ...]
    fps: float | None
    model: str
    calibrated: bool
    rotate: Rotation
    flip: bool
    zone: Zone | None


class CameraSettings(Struct, forbid_unknown_fields=True):
    """Omitted fields keep their values. `zone` is x, y, width and height; null clears it."""

    rotate: Rotation | UnsetType = UNSET
    flip: bool | UnsetType = UNSET
    zone: Zone | UnsetType | None = UNSET


class Preview(Struct):
    """The published verdict, unsigned. `jpeg` is null while the camera sends no frames."""

    camera: CameraInfo
    verdict: State
    reason: str
    advice: str
    assurance: Assurance
    score: float | None
    faces: list[FaceReport]
    jpeg: bytes | None


class DisplayState(Struct):
    """`answered` is true for a moment after a request, when `reason` is the answer's."""

    name: str
    reason: str
    advice: str
    prompt: str | None
    answered: bool


class DisplayLinkQuery(Struct, forbid_unknown_fields=True):
    origin: Annotated[str, Meta(max_length=300, description="By default, this request's")] = ""


class DisplayLink(Struct):
    """`url` holds the display token, and `qr_code` is `url` as an SVG data URI."""

    url: str
    qr_code: str


def describe_camera(worker: CameraWorker) -> CameraInfo:
    camera, stats = worker.camera, worker.stats
    return CameraInfo(
        name=worker.name,
        health=worker.health,
        warnings=worker.warnings,
        fps=stats.fps if stats else None,
        model=worker.model_id,
        calibrated=worker.is_calibrated,
        rotate=camera.rotate,
        flip=camera.flip,
        zone=camera.zone,
    )


@router.add("GET", "/api/v1/cameras")
async def list_cameras(context: Context) -> list[CameraInfo]:
    """List the cameras with their health and settings."""
    return [describe_camera(worker) for worker in context.service.cameras.values()]


@router.add("PATCH", "/api/v1/cameras/{name}")
def update_camera(context: Context, camera: CameraWorker, body: CameraSettings) -> CameraInfo:
    """Change a camera's rotation, flip or zone, at once and across restarts."""
    if camera.is_recording:
        raise HTTPException(409, f"camera {camera.name} is recording; stop the recording first")
    if values := msgspec.to_builtins(body):
        context.settings.update_camera(camera, values)
    return describe_camera(camera)


@router.add("GET", "/api/v1/cameras/{name}/preview")
async def get_preview(context: Context, camera: CameraWorker) -> Preview:
    """Get the newest frame and its verdict, for display only."""
    if not await context.previews.limiter.acquire():
        raise HTTPException(503, "too many viewers", {"Retry-After": "2"})
    snapshot = camera.get_snapshot()
    image, verdict = snapshot.image, snapshot.verdict
    jpeg = None if image is None else context.previews.encode_image(camera.name, image)
    fields = {"camera": describe_camera(camera), "jpeg": jpeg}
    return msgspec.convert(serialize_verdict(verdict) | fields, Preview)


@router.add("GET", "/api/v1/display")
async def get_display(context: Context) -> list[DisplayState]:
    """Get each camera's advice and challenge prompt.

    This is the only API route that accepts the display token. It gives no picture and no score.
    """
    return [_get_display_state(context, worker) for worker in context.service.cameras.values()]


@router.add("GET", "/api/v1/cameras/{name}/display-link")
def get_display_link(
    context: Context, request: Request, camera: CameraWorker, query: DisplayLinkQuery
) -> DisplayLink:
    """Get the link that opens a camera's door display and nothing else."""
    import segno

    origin = query.origin or str(request.base_url).rstrip("/")
    url = f"{origin}/display?{urlencode({'camera': camera.name, 'token': context.tokens.display})}"
    return DisplayLink(url, segno.make(url).svg_data_uri(light="white", omitsize=True))


def _get_display_state(context: Context, worker: CameraWorker) -> DisplayState:
    snapshot = worker.get_snapshot()
    reason = snapshot.verdict.reason
    if (prompt := snapshot.prompt) and prompt.prompt:
        return DisplayState(worker.name, reason, prompt.advice, prompt.prompt, answered=False)
    answer = context.last_answers.get(worker.name)
    if answer and time.monotonic() - answer[0] < ANSWER_DISPLAY_SECONDS:
        return DisplayState(worker.name, answer[1], Reason(answer[1]).advice, None, answered=True)
    return DisplayState(worker.name, reason, snapshot.verdict.advice, None, answered=False)
