"""Estimating a face's roll from the detector's confidence.

YuNet's landmarks keep the eyes level on a rolled face, so they cannot give the angle. Its
confidence is flat within 20 degrees of upright and falls steeply beyond 30, so the region is
rotated to several angles, and the centre of that plateau is the roll, to about 10 degrees.
"""

import math
from collections.abc import Callable, Iterable

STEP = math.radians(30)
MIN_ROLL = math.radians(17)  # the scorers are trained on up to 15 degrees
MIN_CONFIDENCE, MIN_CONFIDENCE_GAIN = 0.78, 0.03  # for any angle but 0
MIN_SIDEWAYS_CONFIDENCE = 0.85  # a head that is tilted back resembles one that is upside down
TEMPERATURE = 0.05  # in units of confidence


def estimate_roll(
    get_confidence: Callable[[float], float], initial_roll: float, is_full_circle: bool
) -> float:
    """Return a roll from -pi to pi, clockwise in the image; exactly 0 for an upright face.

    `get_confidence(angle)` is the detector's confidence, from 0 to 1, assuming that roll. Unless
    `is_full_circle`, only 0 and angles within two steps of `initial_roll` are tried.
    """
    confidences: dict[float, float] = {}

    def measure_steps(steps: Iterable[int]) -> None:
        for angle in {_wrap(step * STEP) for step in steps} - confidences.keys():
            confidences[angle] = get_confidence(angle)

    # No other roll gives MIN_CONFIDENCE at 0, so these settle most faces.
    measure_steps([0, -1, 1, 6] if is_full_circle else [0, -1, 1])
    if MIN_CONFIDENCE <= confidences[0.0] >= max(confidences.values()):
        return 0.0
    start = round(initial_roll / STEP)
    measure_steps(range(-5, 7) if is_full_circle else range(start - 2, start + 3))
    best_angle = max(confidences, key=confidences.__getitem__)
    best = confidences[best_angle]
    if best < max(MIN_CONFIDENCE, confidences[0.0] + MIN_CONFIDENCE_GAIN):
        return 0.0
    if abs(best_angle) > 2.5 * STEP and best < MIN_SIDEWAYS_CONFIDENCE:
        return 0.0
    weights = {
        offset: math.exp((confidence - best) / TEMPERATURE)
        for angle, confidence in confidences.items()
        if abs(offset := _wrap(angle - best_angle)) < 1.5 * STEP
    }
    mean_offset = sum(offset * weight for offset, weight in weights.items()) / sum(weights.values())
    roll = _wrap(best_angle + mean_offset)
    return roll if abs(roll) >= MIN_ROLL else 0.0


def _wrap(angle: float) -> float:
    return math.remainder(angle, math.tau)
