"""The quality gate: whether the image of a face is good enough to score."""

import math

from edged.face.quality import Quality
from edged.protocol.verdict import Reason

HARD_LIMITS = Quality(
    width=48,
    turn=1.0,
    light=42,
    clipped=0.6,
    sharpness=0.21,
    colour=3.0,
    context=0.68,
    roll=math.radians(60),
    confidence=0.0,
)
"""A face past these limits is not scored."""

SOFT_LIMITS = HARD_LIMITS._replace(
    width=68, turn=0.6, light=65, clipped=0.15, sharpness=0.28, context=0.75, confidence=0.83
)
"""A face past these is scored, but a rejection reports the quality problem instead of `spoof`."""

CALIBRATED_LIMITS = HARD_LIMITS._replace(context=0.58)
"""A site model has been validated at the distances at which people stand at its door."""


def find_quality_problem(
    quality: Quality, limits: Quality = HARD_LIMITS, colour: bool = True
) -> Reason | None:
    """Return the first limit that `quality` violates. `colour` is whether the model needs it."""
    if quality.width < HARD_LIMITS.width:
        return Reason.TOO_SMALL
    if quality.roll > limits.roll:
        return Reason.ROTATE
    if quality.context < limits.context:
        return Reason.TOO_CLOSE
    if quality.light < limits.light:
        return Reason.TOO_DARK
    if quality.clipped > limits.clipped:
        return Reason.TOO_BRIGHT
    if colour and quality.colour < limits.colour:
        return Reason.NO_COLOUR
    if quality.turn > limits.turn:
        return Reason.TURNED_AWAY
    if quality.sharpness < limits.sharpness:
        return Reason.BLURRED
    if quality.width < limits.width:
        return Reason.TOO_SMALL
    return Reason.FACE_COVERED if quality.confidence < limits.confidence else None


def apply_quality_gate(
    quality: Quality, colour: bool, is_calibrated: bool = False
) -> tuple[bool, Reason | None]:
    """Return whether the face may be scored, and its problem under the hard or soft limits."""
    problem = find_quality_problem(
        quality, CALIBRATED_LIMITS if is_calibrated else HARD_LIMITS, colour
    )
    return not problem, problem or find_quality_problem(quality, SOFT_LIMITS, colour)
