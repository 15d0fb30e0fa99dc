"""The events that the `Dispatcher` hands to outputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from edged.protocol.messages import Alert, Health, Prompt, Report, Stats

if TYPE_CHECKING:
    from edged.imaging.arrays import Image


class Route(NamedTuple):
    """The transport of a request, and for MQTT the destination of its answer."""

    origin: Literal["mqtt", "http", "directory"]
    response_topic: str | None = None
    correlation_data: bytes | None = None


@dataclass(frozen=True)
class Event:
    """`name` is that of the camera or scanner, and `time` is in Unix seconds."""

    name: str
    time: float


@dataclass(frozen=True)
class VerdictEvent(Event):
    """A rolling verdict (`route` is None) or the answer to a request.

    An output must drop a `live` that it cannot send by `expires_at`, in monotonic seconds. A
    private answer may carry a crop and must reach only the requester.
    """

    report: Report
    route: Route | None
    expires_at: float
    is_private: bool = False


@dataclass(frozen=True)
class AlertEvent(Event):
    """The start of an attack or of drift. `image` is the BGR frame of an attack on a camera."""

    alert: Alert
    image: Image | None = None


@dataclass(frozen=True)
class HealthEvent(Event):
    health: Health | Literal["stopped"]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class StatsEvent(Event):
    stats: Stats


@dataclass(frozen=True)
class PromptEvent(Event):
    prompt: Prompt


@dataclass(frozen=True)
class ModelEvent(Event):
    """A worker has started with a model, or has switched to a reloaded one."""

    model_id: str
    is_calibrated: bool
    summary: str


@dataclass(frozen=True)
class SettingsEvent(Event):
    """`changes` maps each changed key of `[[camera]]` to its new value."""

    changes: dict[str, object]
