"""One connection to the broker, which reconnects by itself and never queues a message."""

import logging
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edged.adapters.mqtt.tls import create_tls_context
from edged.config import Broker
from edged.errors import EdgedError

KEEPALIVE_SECONDS = 5
CONNECT_TIMEOUT = 2.0
MAX_PACKET_BYTES = 8_000_000
TAKEOVER_SECONDS = 2.0
"""A connection that ends this soon was probably ended by another with the same client id."""

log = logging.getLogger(__name__)


class MqttConnection:
    """`start()` retries indefinitely; a `with` block raises unless the first attempt succeeds.

    The callbacks run on the network thread. `on_change` follows a change of `is_connected` or
    `error_message`. The broker retains "offline" on `will_topic` if the connection is lost.
    """

    def __init__(
        self,
        broker: Broker,
        topics: Sequence[str],
        on_message: Callable[[mqtt.MQTTMessage], None],
        on_change: Callable[[], None] = lambda: None,
        client_id: str = "",
        will_topic: str | None = None,
    ) -> None:
        self.address = broker.address
        self.is_connected = False
        """True once subscribed."""
        self.error_message: str | None = None
        self._topics, self._on_message, self._on_change = topics, on_message, on_change
        self._is_v5 = str(broker.protocol) == "5"
        self._was_refused = self._is_closing = False
        self._has_client_id, self._connect_time = bool(client_id), 0.0
        self._attempt_finished = threading.Event()
        self._ping_acknowledged = threading.Event()
        self._closed = threading.Event()

        self._client = client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=mqtt.MQTTv5 if self._is_v5 else mqtt.MQTTv311,
        )
        username, password = broker.read_credentials()
        if username:
            client.username_pw_set(username, password)
        if self.address.tls:
            client.tls_set_context(create_tls_context(broker))
        if will_topic:
            client.will_set(will_topic, "offline", retain=True)
        client.connect_timeout = CONNECT_TIMEOUT
        client.reconnect_delay_set(1, 1)
        client.on_socket_open = _configure_socket
        client.on_connect = self._handle_connack
        client.on_connect_fail = self._handle_connect_failure
        client.on_subscribe = self._handle_suback
        client.on_unsubscribe = lambda *_: self._ping_acknowledged.set()
        client.on_disconnect = self._handle_disconnect
        client.on_message = lambda _, __, message: self._run_callback(self._on_message, message)

    def start(self) -> None:
        properties = None
        if self._is_v5:
            properties = Properties(PacketTypes.CONNECT)
            properties.MaximumPacketSize = MAX_PACKET_BYTES
        host, port, _ = self.address
        self._client.connect_async(host, port, KEEPALIVE_SECONDS, properties=properties)
        self._client.loop_start()

    def close(self) -> None:
        """Flush and disconnect, waiting at most one second for a broker that hangs."""
        if self._is_closing:
            return
        self._is_closing = True
        self._client.disconnect()
        # Its callbacks reference self. That cycle would keep the sockets open until a collection.
        self._client = weakref.proxy(self._client)
        if self.is_connected:
            self._closed.wait(1)  # paho's thread ends by itself; `loop_stop` races with that.

    def __enter__(self) -> MqttConnection:
        self.start()
        self._attempt_finished.wait(2 * CONNECT_TIMEOUT)
        if not self.is_connected:
            self.close()
            raise EdgedError(self.error_message or f"the broker at {self.address} does not answer")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def publish(
        self,
        topic: str,
        payload: bytes,
        retain: bool = False,
        correlation_data: bytes | None = None,
    ) -> bool:
        """Send at QoS 0, since paho would keep a higher one and deliver it after an outage."""
        if not self.is_connected or self._is_closing:
            return False
        properties = None
        if correlation_data is not None:
            properties = Properties(PacketTypes.PUBLISH)
            properties.CorrelationData = correlation_data
        return not self._client.publish(topic, payload, 0, retain, properties).rc

    def ping_broker(self, timeout: float) -> bool:
        """Return whether the broker completes a round trip within `timeout` seconds.

        A suspended broker appears connected for seconds. Unsubscribing from an unused topic is a
        round trip without side effects. While one is unanswered, further calls fail at once.
        """
        if not (self.is_connected and self._ping_acknowledged.is_set()):
            return False
        self._ping_acknowledged.clear()
        self._client.unsubscribe("edged/ping")
        return self._ping_acknowledged.wait(timeout)

    def _handle_connack(
        self, client: mqtt.Client, _: Any, __: Any, code: ReasonCode, ___: Any
    ) -> None:
        self._connect_time = time.monotonic()
        if self._is_closing:  # `close` was called while there was no socket.
            client.disconnect()
        elif code.is_failure:
            self._was_refused = True
            self._set_state(f"the broker at {self.address} refuses the connection: {code}")
        elif not self._topics:
            self._set_state(None)
        elif self._is_v5:
            options = SubscribeOptions(retainAsPublished=True)
            client.subscribe([(topic, options) for topic in self._topics])
        else:
            client.subscribe([(topic, 0) for topic in self._topics])

    def _handle_suback(self, _: Any, __: Any, ___: int, codes: list[ReasonCode], ____: Any) -> None:
        for topic, code in zip(self._topics, codes, strict=False):
            if code.is_failure:
                log.warning("%s: the broker does not let this user subscribe", topic)
        self._set_state(None)

    def _handle_connect_failure(self, *_: object) -> None:
        error = sys.exc_info()[1]  # paho calls this from its exception handler.
        if self._is_closing:
            self._client.disconnect()
        cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error
        self._set_state(f"cannot connect to the broker at {self.address}: {cause}")

    def _handle_disconnect(self, *_: object) -> None:
        if self._is_closing:
            self.is_connected = False
            self._closed.set()
        elif self.is_connected:
            duration = time.monotonic() - self._connect_time
            is_takeover = self._has_client_id and duration < TAKEOVER_SECONDS
            hint = " (does another daemon use this name?)" if is_takeover else ""
            self._set_state(f"lost the broker at {self.address}{hint}")
        elif not self._was_refused:
            self._set_state(
                f"the broker at {self.address} closes the connection or does not answer; "
                "check TLS, the client certificate and the protocol"
            )
        self._was_refused = False

    def _set_state(self, error_message: str | None) -> None:
        """Record a connection (`error_message` is None) or a failure."""
        state = error_message is None, error_message
        has_changed = (self.is_connected, self.error_message) != state
        if error_message is None:
            self._ping_acknowledged.set()
        self.is_connected, self.error_message = state
        if has_changed:
            self._run_callback(self._on_change)
        self._attempt_finished.set()

    def _run_callback(self, callback: Callable[..., None], *arguments: object) -> None:
        """Log exceptions, which would end paho's thread while it still reports a connection."""
        try:
            callback(*arguments)
        except Exception:
            log.exception("%s: a message or event of the broker was not handled", self.address)


def _configure_socket(_: mqtt.Client, __: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":
        # Otherwise the kernel would deliver old verdicts when the network recovers.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 2000)
