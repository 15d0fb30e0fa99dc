"""Ask a door whether the face or finger at it is live, and verify the answer.

    door = Client("mqtt://broker", key_file="/etc/edged/key")
    if door.ask("front").live:
        ...

This module loads neither numpy, OpenCV nor Numba.
"""

import contextlib
import hashlib
import queue
import re
import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from paho.mqtt.client import MQTTMessage

from edged.adapters.mqtt.connection import MqttConnection
from edged.config import DEFAULT_BROKER, Broker, validate_name
from edged.errors import EdgedError
from edged.protocol.messages import (
    MAX_TIMEOUT,
    MIN_TIMEOUT,
    SCHEMA,
    VALID_SECONDS,
    Prompt,
    Report,
    Request,
    build_topic,
)
from edged.protocol.signing import has_valid_signature, read_key

__all__ = ["Broker", "Client", "EdgedError", "Prompt", "Rejected", "Report", "Verifier"]

CLOCK_TOLERANCE = 0.5
"""Seconds by which the daemon's clock may be ahead of a `Verifier`'s."""
MAX_QUEUED_MESSAGES = 1000


class Rejected(EdgedError):
    """A verdict that must not be trusted."""


def verify_signature(name: str, payload: bytes, key: bytes) -> Report:
    """Decode a verdict that was signed with `key` for the camera `name`, at any time."""
    if not has_valid_signature(payload, key):
        raise Rejected("not signed with this key")
    try:
        report = msgspec.json.decode(payload, type=Report)
    except msgspec.DecodeError:
        raise Rejected("not a verdict") from None
    if report.schema != SCHEMA:
        raise Rejected(f"of schema {report.schema}, and this client supports {SCHEMA}")
    if report.camera != name:
        raise Rejected("from another camera")
    return report


class Client:
    """Opens a connection per request, so an instance is long-lived and thread-safe."""

    def __init__(
        self, broker: str | Broker = DEFAULT_BROKER, key_file: str | Path | None = None
    ) -> None:
        if not key_file:
            raise EdgedError("an answer cannot be verified without the door's key: give a key file")
        self._key = read_key(Path(key_file))
        self._broker = Broker(broker) if isinstance(broker, str) else broker

    def ask(
        self,
        name: str,
        timeout: float | None = None,
        *,
        crop: bool = False,
        scan: bytes | None = None,
        challenge: bool = False,
        on_prompt: Callable[[Prompt], object] | None = None,
    ) -> Report:
        """Return the door's verified, fresh answer. The wall clock is not used.

        Args:
            timeout: Seconds for the door to decide, from 0.1 to 30. The default is 3, or enough
                for a whole sequence if the door runs a challenge.
            crop: Request a JPEG of the face.
            scan: An image file for a fingerprint scanner.
            challenge: Accept a `live` only after a head-turn challenge.
            on_prompt: Called on this thread with each step of a challenge. It must return quickly.

        Raises:
            EdgedError: No valid answer arrived.
        """
        validate_name(name)
        if timeout is not None and not MIN_TIMEOUT <= timeout <= MAX_TIMEOUT:
            raise EdgedError(
                f"timeout must be from {MIN_TIMEOUT} to {MAX_TIMEOUT:g} seconds, got {timeout}"
            )
        if challenge and scan is not None:
            raise EdgedError("a challenge needs a camera, and a scan needs a scanner")
        request = Request(secrets.token_hex(16), timeout, crop, scan, challenge)
        if crop:
            request.response_topic = self._build_response_topic(name, request.id)
        topics = [request.response_topic or build_topic(name, "verdict")]
        if scan is None:
            topics.append(build_topic(name, "prompt"))
        messages: queue.Queue[MQTTMessage] = queue.Queue(MAX_QUEUED_MESSAGES)

        def queue_message(message: MQTTMessage) -> None:
            if request.id.encode() in message.payload and not messages.full():
                messages.put(message)

        with MqttConnection(self._broker, topics, queue_message) as connection:
            send_time = time.monotonic()
            connection.publish(build_topic(name, "request"), msgspec.json.encode(request))
            return self._wait_for_answer(name, request, send_time, messages, on_prompt)

    def _build_response_topic(self, name: str, request_id: str) -> str:
        """Include the user name, so that a broker ACL can confine each user to its own answers."""
        username = self._broker.read_credentials()[0] or ""
        user_level = f"{username}/" if re.fullmatch(r"[\w.@-]{1,100}", username, re.ASCII) else ""
        return build_topic(name, f"answer/{user_level}{request_id}")

    def _wait_for_answer(
        self,
        name: str,
        request: Request,
        send_time: float,
        messages: queue.Queue[MQTTMessage],
        on_prompt: Callable[[Prompt], object] | None,
    ) -> Report:
        cause = "no answer came; is its daemon running?"
        is_challenge = request.challenge
        while True:
            deadline = send_time + request.get_timeout(is_challenge) + VALID_SECONDS
            try:
                message = messages.get(timeout=max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                break
            if message.topic != build_topic(name, "prompt"):
                try:
                    return self._verify_answer(name, bytes(message.payload), request, send_time)
                except Rejected as error:
                    cause = f"the answer was {error}"
            elif prompt := _decode_prompt(bytes(message.payload), request.id):
                is_challenge = True  # The camera may require a challenge that was not requested.
                if on_prompt and prompt.prompt:
                    on_prompt(prompt)
            if time.monotonic() > send_time + MAX_TIMEOUT + VALID_SECONDS:
                break
        raise EdgedError(f"{name}: {cause}")

    def _verify_answer(
        self, name: str, payload: bytes, request: Request, send_time: float
    ) -> Report:
        report = verify_signature(name, payload, self._key)
        if report.request_id != request.id:
            raise Rejected("for another request")
        _reject_passive_live(report)
        if not report.live:
            return report
        if request.challenge and report.assurance != "challenge":
            raise Rejected("a live without the requested challenge")
        digest = None if request.scan is None else hashlib.sha256(request.scan).hexdigest()
        if report.scan_sha256 != digest:
            raise Rejected("about another scan")
        # The newest frame was captured at least `waited` seconds after the request was sent.
        if time.monotonic() - send_time > (report.waited or 0) + VALID_SECONDS:
            raise Rejected("too late")
        return report


class Verifier:
    """Verifies unsolicited verdicts. The clocks of both machines must be correct.

    `key_files` maps the name of a camera to its own key; any other uses `key_file`. A passive
    `live` is rejected unless `allow_passive` is set, which is for displays and logs.
    """

    def __init__(
        self,
        key_file: str | Path | None = None,
        *,
        key_files: Mapping[str, str | Path] | None = None,
        allow_passive: bool = False,
    ) -> None:
        if not (key_file or key_files):
            raise EdgedError("a verdict cannot be verified without the door's key: give a key file")
        self._default_key = read_key(Path(key_file)) if key_file else None
        self._keys = {name: read_key(Path(path)) for name, path in (key_files or {}).items()}
        self._allow_passive = allow_passive
        self._sequence_numbers: dict[tuple[str, str], int] = {}

    def verify(self, name: str, payload: bytes) -> Report:
        """Return the verdict received on `edged/<name>/verdict`. Raises `Rejected` on any doubt."""
        if not (key := self._keys.get(name, self._default_key)):
            raise Rejected("from a camera without a configured key")
        report = verify_signature(name, payload, key)
        if report.seq <= self._sequence_numbers.get((name, report.run), 0):
            raise Rejected("a replay")
        self._sequence_numbers[name, report.run] = report.seq
        is_current = report.time - CLOCK_TOLERANCE <= time.time() <= report.valid_until
        if report.verdict == "live" and not is_current:
            raise Rejected("too late, or a clock is wrong")
        if not self._allow_passive:
            _reject_passive_live(report)
        return report


def _reject_passive_live(report: Report) -> None:
    if report.verdict == "live" and report.assurance == "passive":
        raise Rejected("a passive live, which must not open a door")


def _decode_prompt(payload: bytes, request_id: str) -> Prompt | None:
    with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
        prompt = msgspec.json.decode(payload, type=Prompt)
        return prompt if prompt.request_id == request_id else None
    return None
