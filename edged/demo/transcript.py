"""The demo's output: the daemon's log, the broker's messages and captions, in one order."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
from paho.mqtt.client import MQTTMessage

from edged.protocol.messages import Report, build_topic
from edged.terminal import MessageFormatter

CAMERA_NAME = "demo"
VERDICT_TOPIC = build_topic(CAMERA_NAME, "verdict")
AVAILABILITY_TOPIC = build_topic(CAMERA_NAME, "availability")
OFFLINE_TIMEOUT = 1.0
"""Seconds to wait for "offline", which amqtt may drop when a DISCONNECT follows it closely."""


class Caption(NamedTuple):
    """`text` is printed before the first verdict on a frame captured after the Unix `time`."""

    time: float
    text: str


class Transcript:
    """Prints what any thread puts in `events`. A string is printed as it is; None ends the input.

    Attributes:
        example: The JSON of the latest `live` or `spoof`, or of a passed challenge if there is one.
    """

    def __init__(self, formatter: MessageFormatter, print_line: Callable[[str], None]) -> None:
        self.events: queue.SimpleQueue[MQTTMessage | Caption | str | None] = queue.SimpleQueue()
        self.example = ""
        self._formatter, self._print_line = formatter, print_line
        self._captions: deque[Caption] = deque()
        self._is_online = self._has_passed_challenge = False
        self._report: Report | None = None
        self._report_condition = threading.Condition()

    def print_until_exit(self, daemon_log: Iterable[str]) -> None:
        """Print the events until `daemon_log` has ended and the daemon is offline."""
        threading.Thread(target=self._read_log, args=[daemon_log], daemon=True).start()
        while (event := self.events.get()) is not None:
            self._print_event(event)
        with contextlib.suppress(queue.Empty):
            while self._is_online and (event := self.events.get(timeout=OFFLINE_TIMEOUT)):
                self._print_event(event)

    def wait_for_report(self, predicate: Callable[[Report], bool], timeout: float | None) -> None:
        """Block until the latest verdict satisfies `predicate`, or for `timeout` seconds."""
        with self._report_condition:
            self._report_condition.wait_for(
                lambda: self._report is not None and predicate(self._report), timeout
            )

    def _read_log(self, daemon_log: Iterable[str]) -> None:
        for line in daemon_log:
            self.events.put(line.rstrip())
        self.events.put(None)

    def _print_event(self, event: MQTTMessage | Caption | str) -> None:
        if isinstance(event, Caption):
            self._captions.append(event)
        elif isinstance(event, str):
            self._print_line(event)
        else:
            payload = bytes(event.payload)
            if event.topic == AVAILABILITY_TOPIC:
                self._is_online = payload == b"online"
            else:
                self._record_verdict(payload)
            if line := self._formatter.format_message(event.topic, payload):
                self._print_line(line)

    def _record_verdict(self, payload: bytes) -> None:
        report = msgspec.json.decode(payload, type=Report)
        while self._captions and report.time >= self._captions[0].time:
            self._print_line(f"\n--- {self._captions.popleft().text}")
        if report.verdict != "unknown" and not self._has_passed_challenge:
            self.example = payload.decode()
            self._has_passed_challenge = report.live and report.request_id is not None
        with self._report_condition:
            self._report = report
            self._report_condition.notify_all()
