"""Open a door for a face that Frigate recognises, if edged finds that same face live.

    python frigate_door.py controller.toml front people.txt --pin 17 --camera front_door

Frigate and edged must read the same stream, and their clocks must agree. Requires edged's `relay`
extra, and door_relay.py in the same directory.
"""

import argparse
import contextlib
import math
import queue
import threading
import time
from collections import deque

import msgspec
from door_relay import Door, build_parser, log, log_refusal, read_allowlist, run_controller
from paho.mqtt.client import MQTTMessage

from edged.adapters.mqtt.connection import MqttConnection
from edged.client import EdgedError, Rejected, Report, Verifier
from edged.protocol.messages import build_topic

MATCH_TOPIC = "frigate/tracked_object_update"
MAX_MATCH_AGE = 1.0
"""Seconds from Frigate's frame to the arrival of its match."""
MAX_VISIT_SECONDS = 120.0
SYNC_TIMEOUT = 0.5
"""Seconds by which the subscription may lag behind an answer."""

TrackId = tuple[str, int]
"""The daemon's `run` and a face's `track`."""


class Match(msgspec.Struct):
    """A face update from Frigate. `id` begins with the Unix time at which the person appeared."""

    type: str
    id: str
    camera: str
    name: str
    score: float
    timestamp: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.visit_start):
            raise ValueError(f"id must begin with a time, got {self.id!r}")

    @property
    def visit_start(self) -> float:
        return float(self.id.partition("-")[0])


class VerdictLog:
    """The recent verdicts of one camera, since the last gap in `seq`.

    Frigate averages a name over a whole visit. An attacker could obtain the name with a photo and
    the `live` with their own face, so the whole visit must contain exactly one track.
    """

    def __init__(self) -> None:
        self._reports: deque[Report] = deque()
        self._changed = threading.Condition()

    def append(self, report: Report) -> None:
        with self._changed:
            if not self._ends_at(report.run, report.seq - 1):
                self._reports.clear()
            self._reports.append(report)
            oldest_time = report.time - MAX_VISIT_SECONDS
            while len(self._reports) > 1 and self._reports[1].time < oldest_time:
                self._reports.popleft()
            self._changed.notify_all()

    def _ends_at(self, run: str, seq: int) -> bool:
        return bool(self._reports) and (self._reports[-1].run, self._reports[-1].seq) == (run, seq)

    def wait_for(self, answer: Report) -> bool:
        """Whether the log has reached `answer`. Only a later verdict reveals a missed one."""

        def has_answer() -> bool:
            return any(r.run == answer.run and r.seq >= answer.seq for r in self._reports)

        with self._changed:
            return self._changed.wait_for(has_answer, SYNC_TIMEOUT)

    def find_only_track(self, match: Match) -> TrackId | None:
        """The visit's one track, if it was in view at the match and the log covers the visit."""
        with self._changed:
            earlier = [report for report in self._reports if report.time <= match.visit_start]
            visit = earlier[-1:] + [r for r in self._reports if r.time > match.visit_start]
        if not (earlier and time.time() - MAX_VISIT_SECONDS <= match.visit_start):
            return None
        tracks = {(report.run, face.track) for report in visit for face in report.faces}
        had_fault = any(r.reason in ("no_camera", "frozen", "error") for r in visit)
        had_attack = any(r.verdict == "spoof" for r in visit)
        was_in_view = match.visit_start <= match.timestamp and any(
            r.faces and r.time <= match.timestamp <= r.valid_until for r in visit
        )
        is_valid = len(tracks) == 1 and was_in_view and not (had_fault or had_attack)
        return tracks.pop() if is_valid else None


def is_acceptable(match: Match, arrival_time: float, options: argparse.Namespace) -> bool:
    if match.name not in read_allowlist(options.allowed) or not match.score >= options.min_score:
        return log_refusal("not a confident match of a listed person")
    if not abs(arrival_time - match.timestamp) <= MAX_MATCH_AGE:
        return log_refusal("the match is old, or a clock is wrong")
    return True


def try_to_open(door: Door, verdicts: VerdictLog, match: Match) -> bool:
    """Return whether `match` is finished with: the door opened, or the visit is disqualified."""
    if not (track := verdicts.find_only_track(match)):
        log_refusal("the visit did not show exactly one face")
        return True
    return door.open_if_live(
        lambda answer: (
            [(answer.run, face.track) for face in answer.faces] == [track]
            and verdicts.wait_for(answer)
            and verdicts.find_only_track(match) == track
        )
    )


def serve_matches(door: Door, options: argparse.Namespace) -> None:
    """Frigate stops reporting a face after 6 to 12 attempts, often before edged says `live`.

    So a match stays pending while its track lasts, and each rolling `live` triggers a request.
    """
    assert door.config.key_file  # `Door` requires one.
    verifier, verdicts = Verifier(door.config.key_file, allow_passive=True), VerdictLog()
    events: queue.Queue[tuple[Match | None, float]] = queue.Queue(maxsize=100)

    def handle_message(message: MQTTMessage) -> None:
        with contextlib.suppress(Rejected, msgspec.DecodeError, queue.Full):
            if message.topic == MATCH_TOPIC:
                match = msgspec.json.decode(message.payload, type=Match)
                if (match.type, match.camera, message.retain) == ("face", options.camera, False):
                    events.put_nowait((match, time.time()))
                return
            verdicts.append(report := verifier.verify(door.name, message.payload))
            if report.verdict == "live" and report.request_id is None and events.empty():
                events.put_nowait((None, time.time()))

    with MqttConnection(
        door.config.broker, [MATCH_TOPIC, build_topic(door.name, "verdict")], handle_message
    ):
        # An idle camera publishes nothing, so a request supplies the log's first entry.
        with contextlib.suppress(EdgedError):
            door.client.ask(door.name, timeout=1)
        log.info("watching")
        pending: tuple[Match, float] | None = None
        while True:
            match, arrival_time = events.get()
            if match:
                pending = match, arrival_time
            if pending and (
                not is_acceptable(*pending, options) or try_to_open(door, verdicts, pending[0])
            ):
                pending = None


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--camera", required=True, help="the name of the same camera in Frigate")
    parser.add_argument("--min-score", type=float, default=0.9, help="Frigate's score, 0 to 1")
    run_controller(serve_matches, parser.parse_args())
