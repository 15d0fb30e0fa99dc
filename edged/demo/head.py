"""Animation of the head in `portrait.jpg`, by warping the photo with a depth model.

Coordinates are pixels of the 512x416 photo. The nose stands out from the eyes and the mouth, so a
yaw moves it relative to them as on a real head, which no homography of the photo does.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edged.imaging.arrays import Floats, Image

PHOTO_WIDTH = 512
REGION_LEFT, REGION_SIDE, GRID_STEP = 106, 240, 2
"""The square at the top of the photo that is warped, and the spacing of the warp's grid."""
AXIS_X = 225
EYES = ((203, 101), (247, 104))
BLINK_PERIOD, BLINK_SECONDS = 3.1, 0.24

_COORDINATES = (np.arange(REGION_SIDE // GRID_STEP) + 0.5) * GRID_STEP
_X, _Y = np.meshgrid(REGION_LEFT + _COORDINATES, _COORDINATES)


class Pose(NamedTuple):
    """A deformation of the portrait."""

    yaw: float = 0.0  # in degrees; positive moves the nose toward the right of the image
    right: float = 0.0  # displacement of the head, in pixels
    down: float = 0.0
    blink: float = 0.0  # 0 (eyes open) to 1 (closed)
    jaw: float = 0.0  # -1 (mouth closed) to 1 (open)


def get_idle_pose(seconds: float, yaw: float = 0.0) -> Pose:
    """Return the pose of a person who faces `yaw` degrees, with involuntary motion added."""
    blink_phase = (seconds + BLINK_PERIOD / 2) % BLINK_PERIOD / BLINK_SECONDS
    return Pose(
        yaw + 1.5 * math.sin(2.3 * seconds),
        3.0 * math.cos(4.1 * seconds),
        3.0 * math.sin(4.1 * seconds),
        math.sin(math.pi * blink_phase) if blink_phase < 1 else 0.0,
        0.6 * math.sin(8.3 * seconds) + 0.4 * math.sin(3.7 * seconds),
    )


def _make_bump(x: float, y: float, radius_x: float, radius_y: float, order: int = 1) -> Floats:
    """Return a super-Gaussian on the grid, with a peak of 1. A higher `order` flattens its top."""
    bump: Floats = np.exp(-((((_X - x) / radius_x) ** 2 + ((_Y - y) / radius_y) ** 2) ** order))
    return bump


_HEAD = _make_bump(AXIS_X, 90, 85, 95, order=3)
_FACE = _make_bump(AXIS_X, 112, 62, 78, order=2)
_FACE_HALF_WIDTH = 40 - 0.12 * np.clip(_Y - 110, 0, 80)
_DEPTH = (
    10 * _HEAD
    + 70 * np.exp(-(((_X - AXIS_X + 1) / _FACE_HALF_WIDTH) ** 8) - ((_Y - 112) / 80) ** 8)
    + 17 * _make_bump(223, 125, 14, 20, order=2)
    - 7 * sum(_make_bump(x, y, 17, 14) for x, y in EYES)
)
"""Distance in front of the axis of rotation, in pixels."""
_EYELIDS = sum(_make_bump(x, y, 13, 7, order=2) * np.clip(_Y - y + 6, 0, 10) for x, y in EYES)
_JAW = _make_bump(223, 162, 30, 17, order=2)


def apply_pose(photo: Image, pose: Pose) -> Image:
    """Return a copy of `photo` (HxWx3, `portrait.jpg` at any scale) with its head in `pose`."""
    yaw = math.radians(pose.yaw)
    foreshortening = 0.8 * _FACE * (_X - AXIS_X) * (math.cos(yaw) - 1)
    projected_x = _X + _DEPTH * math.sin(yaw) + foreshortening + pose.right * _HEAD
    # A surface that folds over is occluded by the nearer one, which keeps each row monotonic.
    if yaw >= 0:
        projected_x = np.maximum.accumulate(projected_x, axis=1)
    else:
        projected_x = np.minimum.accumulate(projected_x[:, ::-1], axis=1)[:, ::-1]
    source_y = _Y - pose.down * _HEAD - 2.5 * pose.jaw * _JAW - 0.95 * pose.blink * _EYELIDS

    # Offsetting each row lets one call to `interp` invert the projection of all rows.
    row_offsets = _Y * PHOTO_WIDTH
    query, known = (_X + row_offsets).ravel(), (projected_x + row_offsets).ravel()
    scale = photo.shape[1] / PHOTO_WIDTH
    left, side = round(REGION_LEFT * scale), round(REGION_SIDE * scale)
    maps = []
    for source, target, start in ((_X, _X, left), (source_y, _Y, 0)):
        shift = np.interp(query, known, source.ravel()).reshape(_X.shape) - target
        pixels = cv2.resize((shift * scale).astype(np.float32), (side, side))
        identity = np.arange(start, start + side, dtype=np.float32)
        maps.append(pixels + (identity if target is _X else identity[:, None]))
    posed = photo.copy()
    posed[:side, left : left + side] = cv2.remap(
        photo, maps[0], maps[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return posed
