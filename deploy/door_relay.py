"""Open a door for a listed badge, if the face in front of it is live.

    badge-reader | python door_relay.py controller.toml front badges.txt --pin 17

Each line of standard input is a badge number, as a USB reader types it. The config file needs only
`key_file` and `[broker]`. Requires edged's `relay` extra.
"""

import argparse
import logging
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import gpiozero
import periphery

from edged.client import Client, EdgedError, Report
from edged.config import load_config, read_text

OPEN_SECONDS = 3.0
MAX_BADGE_AGE = 1.0
"""Seconds. An older badge may belong to someone who has left."""

log = logging.getLogger("door")


class CharacterDevicePin(gpiozero.Pin):
    """An output line of /dev/gpiochip*, the kernel interface that Pi and Jetson share."""

    def __init__(self, chip: str, line: int) -> None:
        self._chip, self._line = chip, line
        self._gpio: periphery.GPIO | None = None

    def output_with_state(self, state: bool) -> None:
        """Request the line with its initial level, so that an active-low relay does not click."""
        try:
            self._gpio = periphery.GPIO(self._chip, self._line, "high" if state else "low")
        except periphery.GPIOError as error:
            raise EdgedError(f"{self._chip}, line {self._line}: {error.strerror}") from None

    def close(self) -> None:
        if self._gpio:
            self._gpio.close()

    def _get_info(self) -> SimpleNamespace:
        return SimpleNamespace(name=self._line)

    def _get_state(self) -> bool:
        return self._gpio.read()

    def _set_state(self, value: bool) -> None:
        self._gpio.write(bool(value))


class CharacterDeviceFactory(gpiozero.Factory):
    """gpiozero's own backends support no Jetson, and lgpio has no wheel for Python 3.14."""

    def __init__(self, chip: str) -> None:
        super().__init__()
        self._chip = chip

    def pin(self, name: int) -> CharacterDevicePin:
        return CharacterDevicePin(self._chip, name)

    def reserve_pins(self, *_: object) -> None:
        """The kernel grants each line to one process."""

    release_pins = reserve_pins


class Door:
    """A relay that closes only for a signed `live` that is not passive."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.name, self.use_challenge = options.door, options.challenge
        self.config = load_config(options.config)
        self.client = Client(self.config.broker, self.config.key_file)
        has_backend = gpiozero.Device.pin_factory or "GPIOZERO_PIN_FACTORY" in os.environ
        self.relay = gpiozero.DigitalOutputDevice(
            options.pin,
            active_high=not options.active_low,
            pin_factory=None if has_backend else CharacterDeviceFactory(options.chip),
        )

    def open_if_live(self, is_expected_face: Callable[[Report], bool] = lambda _: True) -> bool:
        """Request a verdict, and return whether the door was opened."""
        try:
            answer = self.client.ask(self.name, challenge=self.use_challenge)
        except EdgedError as error:
            return log_refusal(str(error))
        if not answer.live:  # `live` requires the assurance "calibrated" or "challenge".
            return log_refusal(f"{answer.verdict} ({answer.reason})")
        if not is_expected_face(answer):
            return log_refusal("the live face is not the one that was matched")
        self.relay.blink(on_time=OPEN_SECONDS, off_time=0, n=1)
        log.info("opened: %s", answer.assurance)
        return True


def log_refusal(reason: str) -> bool:
    log.info("locked: %s", reason)
    return False


def read_allowlist(path: Path) -> set[str]:
    """One entry per line. It is read at each use, so that a removal takes effect at once."""
    try:
        lines = [line.strip() for line in read_text(path).splitlines()]
    except EdgedError as error:
        log.error("%s", error)
        return set()
    return {line for line in lines if line and not line.startswith("#")}


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("config", type=Path, help="names the broker and the key")
    parser.add_argument("door", help="the name of the camera in edged")
    parser.add_argument("allowed", type=Path, help="who may enter, one per line")
    parser.add_argument(
        "--pin",
        type=int,
        required=True,
        help="the relay's GPIO line; header pin 11 is 17 on a Pi, 50 on a Nano, 112 on an Orin",
    )
    parser.add_argument("--chip", default="/dev/gpiochip0", help="default: %(default)s")
    parser.add_argument("--active-low", action="store_true", help="the relay closes on a low pin")
    parser.add_argument("--challenge", action="store_true", help="require a head-turn challenge")
    return parser


def run_controller(
    serve: Callable[[Door, argparse.Namespace], None], options: argparse.Namespace
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        door = Door(options)
        with door.relay:
            # The default handler would end the process and leave the relay closed.
            for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                signal.signal(signal_number, lambda *_: sys.exit(0))
            try:
                serve(door, options)
            finally:
                door.relay.off()
    except EdgedError as error:
        log.error("%s", error)
        sys.exit(2)


def serve_badges(door: Door, options: argparse.Namespace) -> None:
    badges: queue.SimpleQueue[tuple[float, str] | None] = queue.SimpleQueue()

    def read_badges() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as reader:
            for line in reader:
                badges.put((time.monotonic(), line.decode(errors="replace").strip()))
        badges.put(None)

    threading.Thread(target=read_badges, daemon=True).start()
    for read_time, badge in iter(badges.get, None):
        if badge not in read_allowlist(options.allowed):
            log_refusal("the badge is not listed")
        elif time.monotonic() - read_time > MAX_BADGE_AGE:
            log_refusal("the badge was shown too long ago")
        else:
            door.open_if_live()


if __name__ == "__main__":
    run_controller(serve_badges, build_parser(__doc__).parse_args())
