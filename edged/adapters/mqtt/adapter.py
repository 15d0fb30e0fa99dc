"""The MQTT transport of one worker: requests in, events out."""

import contextlib
import logging
import threading

import msgspec
from paho.mqtt.client import MQTTMessage

from edged.adapters.mqtt import home_assistant
from edged.adapters.mqtt.connection import MqttConnection
from edged.config import Config
from edged.protocol.messages import InvalidRequest, Request, build_topic
from edged.service.clock import SYSTEM_CLOCK, Clock
from edged.service.events import (
    AlertEvent,
    Event,
    HealthEvent,
    PromptEvent,
    Route,
    StatsEvent,
    VerdictEvent,
)
from edged.service.requests import RequestIgnored
from edged.service.worker import Worker

MAX_ROUTING_BYTES = 256
"""The limit for a response topic and for correlation data."""

log = logging.getLogger(__name__)


class MqttAdapter:
    """An output with its own connection, because a connection has only one will."""

    def __init__(
        self, worker: Worker, config: Config, is_camera: bool, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._worker, self._name, self._clock = worker, worker.name, clock
        self._availability: bytes | None = None
        self._availability_lock = threading.Lock()
        self._discovery = None
        topics = [build_topic(worker.name, "request")]
        if settings := config.home_assistant:
            self._discovery = home_assistant.build_discovery(settings, worker.name, is_camera)
            topics.append(home_assistant.get_birth_topic(settings))
        self.connection = MqttConnection(
            config.broker,
            topics,
            self._handle_message,
            self._handle_connection_change,
            # With a fixed id a new connection ends the old one, whose will then cannot come late.
            client_id=f"edged-{worker.name}",
            will_topic=build_topic(worker.name, "availability"),
        )

    def handle_event(self, event: Event) -> None:
        match event:
            case VerdictEvent():
                self._publish_report(event)
            case HealthEvent():
                self._set_availability(b"online" if event.health == "ok" else b"offline")
            case StatsEvent():
                self._publish_json("stats", event.stats)
            case AlertEvent():
                self._publish_json("event", event.alert)
            case PromptEvent():
                self._publish_json("prompt", event.prompt)

    def close(self) -> None:
        self._set_availability(b"offline")
        self.connection.close()

    def _publish_json(self, leaf: str, message: msgspec.Struct) -> None:
        self.connection.publish(build_topic(self._name, leaf), msgspec.json.encode(message))

    def _publish_report(self, event: VerdictEvent) -> None:
        """Publish at once or never. A `live` needs a round trip first, since a broker can hang."""
        route = event.route or Route("mqtt")
        topic = route.response_topic if event.is_private else build_topic(self._name, "verdict")
        if not topic:
            return
        if event.report.verdict != "live" or self._can_deliver_by(event.expires_at):
            payload = msgspec.json.encode(event.report)
            self.connection.publish(topic, payload, correlation_data=route.correlation_data)
        elif event.route and route.origin != "http":
            self._worker.replace_expired_answer(event.report, route)

    def _can_deliver_by(self, deadline: float) -> bool:
        timeout = deadline - self._clock.monotonic()
        is_responsive = timeout > 0 and self.connection.ping_broker(timeout)
        return is_responsive and self._clock.monotonic() <= deadline

    def _set_availability(self, availability: bytes) -> None:
        with self._availability_lock:
            if availability != self._availability:
                self._availability = availability
                self._publish_availability()

    def _publish_availability(self) -> None:
        if self._availability:
            topic = build_topic(self._name, "availability")
            self.connection.publish(topic, self._availability, retain=True)

    def _publish_discovery(self) -> None:
        if self._discovery:
            self.connection.publish(*self._discovery, retain=True)

    def _handle_connection_change(self) -> None:
        if not self.connection.is_connected:
            log.warning("%s: %s; retrying", self._name, self.connection.error_message)
            return
        log.info("%s: connected to the broker at %s", self._name, self.connection.address)
        self._publish_discovery()
        with self._availability_lock:
            self._publish_availability()
        self._worker.record_connection()

    def _handle_message(self, message: MQTTMessage) -> None:
        if message.topic != build_topic(self._name, "request"):
            if message.payload == b"online":
                self._publish_discovery()
        elif message.retain:
            self._worker.record_ignored_request("the request is retained")
        else:
            with contextlib.suppress(InvalidRequest, RequestIgnored):  # The worker logs these.
                request = self._worker.parse_request(bytes(message.payload))
                self._worker.submit_request(request, build_route(self._name, request, message))


def build_route(name: str, request: Request, message: MQTTMessage) -> Route:
    """Accept only a response topic under `edged/<name>/answer/`, so a requester picks no other."""
    topic = getattr(message.properties, "ResponseTopic", "") or request.response_topic or ""
    is_allowed = (
        topic.startswith(build_topic(name, "answer/"))
        and topic.isprintable()
        and len(topic.encode()) <= MAX_ROUTING_BYTES
        and not {"+", "#"} & set(topic)
    )
    correlation_data = getattr(message.properties, "CorrelationData", None)
    if correlation_data is not None and len(correlation_data) > MAX_ROUTING_BYTES:
        correlation_data = None
    return Route("mqtt", topic if is_allowed else None, correlation_data)
