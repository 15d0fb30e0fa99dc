"""The challenge's yaw cue: a measurement that a turning head changes and a picture does not."""

import numpy as np

from edged.imaging.arrays import Floats

FRONTAL_ASPECT = 0.9
"""The least eye distance of a frontal face, divided by the distance from its eyes to its mouth."""
DISCOUNTS, DISCOUNT_ASPECTS, DISCOUNT_CONFIDENCES = (0.8, 1.0), (0.55, 0.8), (0.8, 0.9)
"""To move its nose as far as a head does, a bent print must be turned so far that it is more
foreshortened, and detected with less confidence. Each scales the yaw down."""


def measure_yaw(landmarks: Floats, confidence: float = 1.0) -> float:
    """Return the nose's sideways offset, in eye distances; positive toward the image's right.

    `landmarks` are 5x2, as in `Face`. The offset is the nose's x in the affine frame of the eyes
    and the mouth, which no rotation of a flat picture changes. That x diverges near profile, and so
    does its noise, so it is scaled down by the foreshortening of the eye distance.
    """
    first_eye, second_eye, nose, *mouth = (complex(x, y) for x, y in landmarks.tolist())
    origin = (first_eye + second_eye) / 2
    across, down = second_eye - first_eye, sum(mouth) / 2 - origin
    squared_height = abs(down) ** 2 + 1e-6
    aspect = _cross(across, down) / squared_height
    offset = _cross(nose - origin, down) / squared_height / max(aspect, FRONTAL_ASPECT)
    discount = np.interp(aspect, DISCOUNT_ASPECTS, DISCOUNTS)
    return float(offset * discount * np.interp(confidence, DISCOUNT_CONFIDENCES, DISCOUNTS))


def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real
