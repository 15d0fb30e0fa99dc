"""Boxes and crops."""

import math
from typing import NamedTuple

from edged.imaging.arrays import Floats, Image
from edged.imaging.sampling import sample_square
from edged.protocol.verdict import Box


class Face(NamedTuple):
    """A detection. The box runs from forehead to chin and from cheek to cheek.

    `turn` is the nose's distance from the middle of the eyes and mouth, along the line of the
    eyes, in eye distances: 0 facing the camera, 0.5 with the nose under one eye.

    `roll` is in radians, clockwise in the image, and exactly 0 for a face that is nearly upright.
    `box` has the width and height of the upright face, and must be rotated about its centre.

    `landmarks` are 5x2 frame pixels: the eye on the image's left, the other eye, the nose, and the
    mouth's corners in the same order. `confidence` runs from 0 to 1. The cascade gives only `box`.
    """

    box: Box
    turn: float = 0.0
    roll: float = 0.0
    landmarks: Floats | None = None
    confidence: float = 1.0


def get_centre(box: Box) -> tuple[float, float]:
    return box.x + box.width / 2, box.y + box.height / 2


def get_size(box: Box) -> float:
    """The side of a square with the same area."""
    return math.sqrt(box.width * box.height)


def compute_intersection_area(a: Box, b: Box) -> float:
    width = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    height = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return max(0.0, width) * max(0.0, height)


def compute_iou(a: Box, b: Box) -> float:
    """Intersection over union."""
    intersection = compute_intersection_area(a, b)
    return intersection / (a.width * a.height + b.width * b.height - intersection)


def is_in_zone(frame: Image, box: Box, zone: Box | None) -> bool:
    """Whether any of the box is inside a zone, given in fractions of the frame."""
    height, width = frame.shape[:2]
    relative_box = Box(box.x / width, box.y / height, box.width / width, box.height / height)
    return zone is None or compute_intersection_area(relative_box, zone) > 0


def fit_window(frame: Image, box: Box, width: float, height: float) -> tuple[int, int, int, int]:
    """Return (left, top, width, height) around `box`, scaled down and shifted to fit `frame`."""
    rows, columns = frame.shape[:2]
    scale = min(1.0, columns / width, rows / height)
    window_width, window_height = max(1, round(width * scale)), max(1, round(height * scale))
    x, y = get_centre(box)
    left = min(max(0, round(x - window_width / 2)), columns - window_width)
    top = min(max(0, round(y - window_height / 2)), rows - window_height)
    return left, top, window_width, window_height


def crop_square(frame: Image, box: Box, scale: float, pixels: int) -> Image:
    """Return the square of `scale` face sizes around `box` in a BGR frame, at `pixels` a side."""
    side = scale * get_size(box)
    left, top, width, height = fit_window(frame, box, side, side)
    return sample_square(frame, left, top, min(width, height), pixels)
