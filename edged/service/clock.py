"""The time source of the workers, injected so that tests need not sleep."""

import time
from typing import Protocol


class Clock(Protocol):
    """The two functions of the `time` module that the service uses."""

    def monotonic(self) -> float:
        """Return seconds on the clock of `Frame.capture_time`. All deadlines use this one."""

    def time(self) -> float:
        """Return Unix seconds. This clock may jump, so it only labels reports and events."""


SYSTEM_CLOCK: Clock = time
