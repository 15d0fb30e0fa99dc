"""The topics and payloads of docs/mqtt.md, shared by the daemon and its clients."""

from typing import Annotated, Literal, TypedDict

import msgspec
from msgspec import Meta, Struct, field

from edged.errors import EdgedError
from edged.protocol.verdict import Assurance, Direction, FaceReport, State

SCHEMA = 1
VALID_SECONDS = 1.0
"""How long after the capture of its newest frame a verdict may be acted on."""

DEFAULT_TIMEOUT, CHALLENGE_TIMEOUT = 3.0, 26.0
MIN_TIMEOUT, MAX_TIMEOUT = 0.1, 30.0
MAX_REQUEST_BYTES = 1024
"""For a camera. A request to a scanner also carries the scan."""
REQUEST_ID_PATTERN = r"^[A-Za-z0-9_.:+/=-]{1,128}\Z"

RequestId = Annotated[str, Meta(pattern=REQUEST_ID_PATTERN)]
Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
Score = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0)]
NonNegative = Annotated[float, Meta(ge=0)]
ReasonCode = Annotated[str, Meta(pattern="^[a-z_]+$")]
"""A string instead of the enum, so that a client decodes the reasons of a later version."""
Health = Literal["ok", "no_camera", "frozen", "error"]


class InvalidRequest(EdgedError):
    """A payload that is not a request."""


class Request(Struct, omit_defaults=True):
    """A request for one answer. `timeout` is in seconds, and `scan` is an image file."""

    id: RequestId
    timeout: Annotated[float, Meta(ge=MIN_TIMEOUT, le=MAX_TIMEOUT)] | None = None
    crop: bool = False
    scan: bytes | None = None
    challenge: bool = False
    response_topic: str | None = None

    def get_timeout(self, is_challenge: bool) -> float:
        """Return `timeout`, or the default for a request with or without a challenge."""
        return self.timeout or (CHALLENGE_TIMEOUT if is_challenge else DEFAULT_TIMEOUT)


class Report(Struct, omit_defaults=True):
    """A verdict as it is published. Times are in Unix seconds."""

    schema: Annotated[int, Meta(extra_json_schema={"const": SCHEMA})]
    camera: Annotated[str, Meta(pattern="^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
    verdict: State
    reason: ReasonCode
    advice: str
    score: Score | None
    frames: Count
    faces: list[FaceReport]
    time: float
    valid_until: float
    run: Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
    seq: Annotated[int, Meta(ge=1)]
    model: str
    calibrated: bool
    # A factory's value is always encoded. The default covers a daemon that lacks the field.
    assurance: Assurance = field(default_factory=lambda: "passive")
    request_id: RequestId | None = None
    waited: NonNegative | None = None
    scan_sha256: Sha256 | None = None
    crop: bytes | None = None
    sig: Sha256 | None = None  # Must stay last: it covers the bytes before it.

    @property
    def live(self) -> bool:
        """Whether a door may open: the verdict is `live` and its assurance is not passive."""
        return self.verdict == "live" and self.assurance != "passive"

    def __bool__(self) -> bool:
        """Equal to `live`, so that `if client.ask(...)` cannot open a door to a spoof."""
        return self.live


class Alert(Struct):
    """The start of an attack, or of a drift of faces away from the calibration's recordings."""

    event_type: Literal["spoof", "drift"]
    score: Score | None


class Prompt(Struct):
    """A step of a challenge, in the person's own directions. `prompt` is null at the end."""

    request_id: RequestId
    prompt: Direction | None
    advice: str


class RequestCounts(TypedDict):
    accepted: Count
    refused: Count
    ignored: Count


class Stats(Struct):
    """Rates and durations cover the period since the previous message; counts, the whole run."""

    health: Health
    fps: NonNegative
    stage_ms: dict[str, NonNegative]
    frames: Count
    dropped: Count
    requests: RequestCounts
    memory_mb: float | None
    peak_memory_mb: float | None
    temperature: float | None
    throttling: list[str] | None
    uptime: Count
    model: str
    version: str
    warnings: list[str] = field(default_factory=list)


def build_topic(name: str, leaf: str) -> str:
    return f"edged/{name}/{leaf}"


def decode_request(payload: bytes) -> Request:
    """Decode a request to a camera. Raises `InvalidRequest`."""
    if len(payload) > MAX_REQUEST_BYTES:
        raise InvalidRequest(f"a request may have {MAX_REQUEST_BYTES} bytes, got {len(payload)}")
    return decode_json_request(payload, Request)


def decode_json_request[T](payload: bytes, request_type: type[T]) -> T:
    """Decode `payload` as `request_type`. Raises `InvalidRequest`, which never quotes a value."""
    try:
        return msgspec.json.decode(payload, type=request_type)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"the request is invalid: {error}") from None
    except ValueError, msgspec.DecodeError, RecursionError:
        raise InvalidRequest('a request must be JSON like {"id": "a1", "timeout": 3}') from None
