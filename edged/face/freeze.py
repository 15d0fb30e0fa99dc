"""Freeze detection: whether anything but noise or a shift of the whole frame changes a face.

A patch around the face is compared with an earlier one. After both are aligned, a displacement is
fitted to each cell of the face (Lucas and Kanade, 1981). Real motion follows the image gradient,
so the displacements explain most of the difference. Sensor noise, quantisation and key-frame
refreshes do not follow it, however large they are.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import get_centre, get_size
from edged.imaging.jit import kernel
from edged.imaging.sampling import sample_square
from edged.protocol.verdict import Box

PATCH_PIXELS, CELL_PIXELS = 64, 8
PATCH_SCALE = 2.0  # face sizes
FRAME_MARGIN = 16  # frame pixels left around the patch, so that it can follow a shift
MAX_ALIGNMENT_STEPS = 6

# In seconds.
CHECK_INTERVAL = 0.19  # after motion was found
MOTION_TIMEOUT = 0.6
REPEAT_TIMEOUT = 0.4  # a loop of a few frames has motion, but no new frame
MAX_REFERENCE_AGE = 2.0

# Displacements are RMS values in patch pixels. Below LARGE_DISPLACEMENT, the fit must also explain
# MIN_SIGNAL_TO_NOISE times the energy that it leaves unexplained.
MIN_DISPLACEMENT, LARGE_DISPLACEMENT, MIN_SIGNAL_TO_NOISE = 0.06, 0.42, 0.6
ONSET_STRENGTH = 1.4  # hysteresis: a new or frozen face must exceed the limits by this factor


class Reference(NamedTuple):
    """The patch of the square (`left`, `top`, `side`) around `box`, taken at `timestamp`."""

    timestamp: float
    box: Box
    left: int
    top: int
    side: int
    patch: Floats


class FlowFit(NamedTuple):
    """Energies are sums of squared 8-bit levels over the face's cells."""

    motion_energy: float  # explained by a displacement per cell
    shift_energy: float  # explained by the best shift of the whole patch
    noise_energy: float  # unexplained
    gradient_energy: float
    patch_energy: float  # of the difference, over all cells
    right: float  # that shift, in patch pixels
    down: float


class FreezeDetector:
    """The motion state of one tracked face. All frames must be HxWx3 and of the same shape."""

    def __init__(self) -> None:
        self._reference: Reference | None = None
        self._last_motion = self._last_new_frame = -math.inf
        self._is_static = False
        self.has_moved = False
        self.is_frozen = False

    def update(self, frame: Image, box: Box, timestamp: float, is_repeat: bool = False) -> None:
        """Update `has_moved` and `is_frozen`. `is_repeat`: a recent frame had the same face."""
        if self._reference is None:
            self._reference = _create_reference(frame, box, timestamp)
            self._last_motion = self._last_new_frame = timestamp
            return
        self._update_motion(self._reference, frame, box, timestamp)
        if not is_repeat:
            self._last_new_frame = timestamp
        is_looping = timestamp - self._last_new_frame >= REPEAT_TIMEOUT
        self.is_frozen = self._is_static or is_looping

    def _update_motion(
        self, reference: Reference, frame: Image, box: Box, timestamp: float
    ) -> None:
        is_moving = self.has_moved and not self._is_static
        if is_moving and timestamp - self._last_motion < CHECK_INTERVAL:
            return
        strength = _measure_motion(reference, frame, box)
        has_moved = strength is not None and strength >= (1 if is_moving else ONSET_STRENGTH)
        if has_moved:
            self._last_motion, self.has_moved = timestamp, True
        if has_moved or strength is None or timestamp - reference.timestamp >= MAX_REFERENCE_AGE:
            self._reference = _create_reference(frame, box, timestamp)
        self._is_static = timestamp - self._last_motion >= MOTION_TIMEOUT


def _create_reference(frame: Image, box: Box, timestamp: float) -> Reference:
    height, width = frame.shape[:2]
    margin = min(FRAME_MARGIN, height // 4, width // 4)
    side = max(1, min(round(PATCH_SCALE * get_size(box)), height - 2 * margin, width - 2 * margin))
    x, y = get_centre(box)
    left = min(max(margin, round(x - side / 2)), width - margin - side)
    top = min(max(margin, round(y - side / 2)), height - margin - side)
    return Reference(timestamp, box, left, top, side, _extract_patch(frame, left, top, side))


def _extract_patch(frame: Image, left: int, top: int, side: int) -> Floats:
    crop = sample_square(frame, left, top, side, PATCH_PIXELS)
    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (3, 3), 0), np.float32)


def _measure_motion(reference: Reference, frame: Image, box: Box) -> float | None:
    """The face's motion since `reference`, with 1 at the limits; None if it cannot be aligned.

    It is the smaller of the motion within the frame and the motion against the surroundings.
    """
    _, old_box, left, top, side, old_patch = reference
    max_left, max_top = frame.shape[1] - side, frame.shape[0] - side
    scale = side / PATCH_PIXELS
    face_left, face_top = (old_box.x - left) / scale, (old_box.y - top) / scale
    face = face_left, face_top, face_left + old_box.width / scale, face_top + old_box.height / scale

    def fit_at(left: int, top: int) -> FlowFit:
        patch = _extract_patch(frame, left, top, side)
        return FlowFit(*_fit_flow(old_patch, patch, np.zeros((3, 6)), *face))

    fit = fit_at(left, top)
    absolute_strength = _rate_motion(fit, fit.motion_energy)
    if absolute_strength < 1:
        return absolute_strength
    (x, y), (old_x, old_y) = get_centre(box), get_centre(old_box)
    if math.hypot(x - old_x, y - old_y) > scale:  # The fit converges only from nearby.
        box_left = min(max(0, round(left + x - old_x)), max_left)
        box_top = min(max(0, round(top + y - old_y)), max_top)
        if (box_fit := fit_at(box_left, box_top)).patch_energy < fit.patch_energy:
            fit, left, top = box_fit, box_left, box_top
    for _ in range(MAX_ALIGNMENT_STEPS):
        right, down = round(scale * fit.right), round(scale * fit.down)
        if not (right or down):
            break
        left, top = left + right, top + down
        if not (0 <= left <= max_left and 0 <= top <= max_top):
            return None
        fit = fit_at(left, top)
    return min(absolute_strength, _rate_motion(fit, fit.motion_energy - fit.shift_energy))


def _rate_motion(fit: FlowFit, energy: float) -> float:
    """The strength of a motion that explains `energy`, with 1 at the limits."""
    displacement = math.sqrt(max(0.0, energy) / fit.gradient_energy)
    signal_to_noise = energy / fit.noise_energy
    small_motion = min(displacement / MIN_DISPLACEMENT, signal_to_noise / MIN_SIGNAL_TO_NOISE)
    return max(small_motion, displacement / LARGE_DISPLACEMENT)


@kernel(fastmath=True)
def _fit_flow(
    old: Floats, new: Floats, sums: Floats, left: float, top: float, right: float, bottom: float
) -> tuple[float, float, float, float, float, float, float]:
    """Compare two 64x64 patches whose face covers the cells from (left, top) to (right, bottom).

    Returns the fields of `FlowFit`. Each cell has its own gain and offset, so a change of exposure
    is no motion. `sums` is 3x6 scratch space, and must be zero.
    """
    # Sums of products of the gradient (x, y) and the difference (t): xx, xy, yy, xt, yt, tt.
    whole, face, cell = sums[0], sums[1], sums[2]
    explained = face_pixels = 0.0
    for cell_top in range(0, PATCH_PIXELS, CELL_PIXELS):
        for cell_left in range(0, PATCH_PIXELS, CELL_PIXELS):
            n = sx = sy = st = sm = xx = xy = yy = xt = yt = tt = xm = ym = tm = mm = 0.0
            cell_bottom, cell_right = cell_top + CELL_PIXELS, cell_left + CELL_PIXELS
            # The patch's outermost pixels have no gradient.
            for i in range(cell_top or 1, cell_bottom - (cell_bottom == PATCH_PIXELS)):
                for j in range(cell_left or 1, cell_right - (cell_right == PATCH_PIXELS)):
                    x = (new[i, j + 1] - new[i, j - 1] + old[i, j + 1] - old[i, j - 1]) / 4
                    y = (new[i + 1, j] - new[i - 1, j] + old[i + 1, j] - old[i - 1, j]) / 4
                    t, m = float(old[i, j] - new[i, j]), (old[i, j] + new[i, j]) / 2
                    n, sx, sy, st, sm = n + 1, sx + x, sy + y, st + t, sm + m
                    xx, xy, yy, xt, yt = xx + x * x, xy + x * y, yy + y * y, xt + x * t, yt + y * t
                    tt, xm, ym, tm, mm = tt + t * t, xm + x * m, ym + y * m, tm + t * m, mm + m * m
            # Project out the offset, then the brightness m.
            xm, ym, tm = xm - sx * sm / n, ym - sy * sm / n, tm - st * sm / n
            mm += 1 - sm * sm / n
            cell[0] = xx - sx * sx / n - xm * xm / mm
            cell[1] = xy - sx * sy / n - xm * ym / mm
            cell[2] = yy - sy * sy / n - ym * ym / mm
            cell[3] = xt - sx * st / n - xm * tm / mm
            cell[4] = yt - sy * st / n - ym * tm / mm
            cell[5] = tt - st * st / n - tm * tm / mm
            half = CELL_PIXELS / 2
            is_face = left < cell_left + half < right and top < cell_top + half < bottom
            for k in range(6):
                whole[k] += cell[k]
                face[k] += is_face * cell[k]
            if is_face:
                u, v = _solve_shift(cell)
                explained += u * cell[3] + v * cell[4]
                face_pixels += n
    u, v = _solve_shift(whole)
    shift_energy = 2 * (u * face[3] + v * face[4] - u * v * face[1])
    shift_energy -= u * u * face[0] + v * v * face[2]
    noise = face[5] - explained + 0.01 * face_pixels + 1  # the floor is 8-bit rounding
    gradient = (face[0] + face[2]) / 2 + 1
    return explained, shift_energy, noise, gradient, whole[5], u, v


@kernel
def _solve_shift(sums: Floats) -> tuple[float, float]:
    xx, xy, yy = sums[0] + 4, sums[1], sums[2] + 4  # regularised: a flat cell does not move
    determinant = xx * yy - xy * xy
    return (yy * sums[3] - xy * sums[4]) / determinant, (xx * sums[4] - xy * sums[3]) / determinant
