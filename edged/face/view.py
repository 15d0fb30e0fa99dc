"""Normalising the view of a face for the scorers: no padding around the frame, and no roll."""

import math

import cv2
import numpy as np

from edged.imaging.arrays import Image
from edged.imaging.geometry import Face, get_centre
from edged.protocol.verdict import Box

PADDING_TOLERANCE = 10  # 8-bit levels, for compression noise
MAX_PADDING_LEVEL = 200  # an overexposed background is flat too
MIN_PADDING, MAX_ASYMMETRY, BORDER_BLEED = 8, 4, 2  # pixels
LINE_COUNT = 24  # rows or columns that are sampled
ROTATED_SCALE = 4.0  # face boxes; the widest crop of any scorer


def normalize_view(frame: Image, face: Face) -> tuple[Image, Face]:
    """Return a frame without padding in which `face` is upright, and the face in that frame.

    An upright face in a frame without padding is returned unchanged. Otherwise the returned face
    has no landmarks.
    """
    left, top, width, height = find_content(frame, face.box)
    if (height, width) == frame.shape[:2] and not face.roll:
        return frame, face
    content = frame[top : top + height, left : left + width]
    box = face.box._replace(x=face.box.x - left, y=face.box.y - top)
    if face.roll:
        content, box = _remove_roll(content, box, face.roll)
    return np.ascontiguousarray(content), face._replace(box=box, roll=0.0, landmarks=None)


def find_content(frame: Image, box: Box) -> tuple[int, int, int, int]:
    """Return (left, top, width, height) of an HxWx3 frame without pillarbox or letterbox bars.

    Bars are flat, of one colour and of equal thickness on opposite sides, and `box` has its centre
    between them. The scorers would take them for a screen's bezel.
    """
    height, width = frame.shape[:2]
    colour = frame[0, 0].tolist()
    opposite = frame[-1, -1].tolist()
    if max(abs(a - b) for a, b in zip(colour, opposite, strict=True)) > PADDING_TOLERANCE:
        return 0, 0, width, height
    if min(colour) > MAX_PADDING_LEVEL:
        return 0, 0, width, height
    x, y = get_centre(box)
    left = _measure_padding(frame, colour, x)
    top = _measure_padding(frame.swapaxes(0, 1), colour, y)
    return left, top, width - 2 * left, height - 2 * top


def _measure_padding(frame: Image, colour: list[int], face_x: float) -> int:
    """Return the width of the bars at the left and right edges of `frame`, or 0."""
    height, width = frame.shape[:2]
    lower = tuple(level - PADDING_TOLERANCE for level in colour)
    upper = tuple(level + PADDING_TOLERANCE for level in colour)
    rows = frame[:: max(1, height // LINE_COUNT)]
    if not cv2.inRange(rows[:, :: max(1, width - 1)], lower, upper).all():
        return 0
    is_flat = cv2.inRange(rows, lower, upper).all(axis=0)
    left, right = int(is_flat.argmin()), int(is_flat[::-1].argmin())
    padding = max(left, right) + BORDER_BLEED
    is_padded = left >= MIN_PADDING and abs(left - right) <= MAX_ASYMMETRY
    return padding if is_padded and padding < face_x < width - padding else 0


def _remove_roll(frame: Image, box: Box, roll: float) -> tuple[Image, Box]:
    """Rotate the surroundings of `box` about its centre, keeping its offset from the edges."""
    x, y = get_centre(box)
    width = min(frame.shape[1], math.ceil(ROTATED_SCALE * box.width))
    height = min(frame.shape[0], math.ceil(ROTATED_SCALE * box.height))
    left = min(max(0, round(x - width / 2)), frame.shape[1] - width)
    top = min(max(0, round(y - height / 2)), frame.shape[0] - height)
    transform = cv2.getRotationMatrix2D((x, y), math.degrees(roll), 1)
    transform[:, 2] -= left, top
    rotated = cv2.warpAffine(frame, transform, (width, height), borderMode=cv2.BORDER_REFLECT)
    return rotated, box._replace(x=box.x - left, y=box.y - top)
