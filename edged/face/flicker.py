"""Recognising the dark frames of a flickering feed, such as a camera with a pulsed illuminator."""

import math

DARK_RATIO = 0.85  # of the last bright frame's brightness
# In seconds.
MAX_DIP_DURATION = 0.25  # below the 300 ms within which `live` must be withdrawn
FLICKER_TIMEOUT = 2.0


class FlickerFilter:
    """A feed flickers once its brightness has dipped and recovered within MAX_DIP_DURATION."""

    def __init__(self) -> None:
        self._bright_level = 0.0
        self._bright_time = self._recovery_time = -math.inf
        self._is_in_dip = False

    def should_skip(self, brightness: float, timestamp: float) -> bool:
        """Whether the frame with this mean `brightness` is a dark one of a flickering feed."""
        is_dark = brightness < DARK_RATIO * self._bright_level
        if is_dark and timestamp - self._bright_time <= MAX_DIP_DURATION:
            self._is_in_dip = True
            return timestamp - self._recovery_time <= FLICKER_TIMEOUT
        if self._is_in_dip and not is_dark:
            self._recovery_time = timestamp
        self._bright_level, self._bright_time, self._is_in_dip = brightness, timestamp, False
        return False
