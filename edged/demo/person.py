"""The simulated person's response to the prompts of a challenge."""

import math

from edged.protocol.verdict import Direction

REACTION_SECONDS = 0.5
TURN_SECONDS = 0.4
TARGET_YAWS: dict[Direction, float] = {"left": 40.0, "center": 0.0, "right": -40.0}
"""In degrees, as `scene.render_frame` takes them."""


class SimulatedPerson:
    """Turns the head toward each prompt after a reaction time. Times are on any one clock."""

    def __init__(self) -> None:
        self._turns: list[tuple[float, float]] = []  # (start time, change of yaw)
        self._target_yaw = 0.0

    def follow_prompt(self, direction: Direction, seconds: float) -> None:
        target_yaw = TARGET_YAWS[direction]
        self._turns.append((seconds + REACTION_SECONDS, target_yaw - self._target_yaw))
        self._target_yaw = target_yaw

    def get_yaw(self, seconds: float) -> float:
        """Return the yaw in degrees; positive is the person's own left."""
        return sum(
            change * _ease_in_out((seconds - start_time) / TURN_SECONDS)
            for start_time, change in self._turns
        )


def _ease_in_out(progress: float) -> float:
    return (1 - math.cos(math.pi * min(1.0, max(0.0, progress)))) / 2
