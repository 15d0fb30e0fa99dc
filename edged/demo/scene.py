"""A simulated view from a door, for when there is no camera and no data.

`portrait.jpg` is the upper part of NASA's portrait of the astronaut Eileen Collins, which is in
the public domain (NASA Great Images, by way of scikit-image). No model is trained on it.
"""

import functools
import math
from importlib import resources
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edged.demo.head import AXIS_X, apply_pose, get_idle_pose
from edged.imaging.arrays import Floats, Image
from edged.imaging.scale import LONG_SIDE as WIDTH
from edged.imaging.scale import SHORT_SIDE as HEIGHT

type Subject = Literal["empty", "live", "tablet", "monitor", "print"]

NOISE = 1.5
"""The standard deviation of the simulated sensor noise, in 8-bit levels."""


class Medium(NamedTuple):
    """How an attack medium alters the portrait. Colours are BGR, in 8-bit levels."""

    gain: tuple[float, float, float]
    offset: tuple[float, float, float]
    pattern_amplitude: float  # of the moiré or halftone pattern, as a fraction of the signal
    pattern_frequency: float  # in radians per pixel
    glare: float
    blur: float  # the standard deviation of the loss of detail, in pixels
    border: tuple[int, int, int]
    corners: tuple[tuple[int, int], ...]  # in the qHD frame, clockwise from the top left


MEDIA: dict[Subject, Medium] = {
    "tablet": Medium(
        (0.89, 0.72, 0.6), (88, 65, 48), 0.05, 2.4, 25, 1.5, (22, 20, 20),
        ((305, 50), (670, 36), (680, 504), (322, 500)),
    ),
    "monitor": Medium(
        (0.93, 0.77, 0.62), (84, 70, 54), 0.08, 1.9, 12, 1.4, (48, 44, 44),
        ((280, 20), (680, 24), (676, 524), (284, 520)),
    ),
    "print": Medium(
        (0.6, 0.56, 0.52), (92, 76, 66), 0.04, 2.7, 14, 1.5, (226, 232, 234),
        ((318, 40), (668, 56), (652, 506), (300, 490)),
    ),
}  # fmt: skip
ATTACKS = tuple(MEDIA)


def render_frame(
    subject: Subject, seconds: float, *, person: int = 0, yaw: float = 0.0, width: int = WIDTH
) -> Image:
    """Return the camera's 16:9 BGR frame at time `seconds`. Equal arguments give equal frames.

    The live person moves non-rigidly, the screens replay that motion, and the print is a still.
    `person` selects a variant of the portrait, 0 being the original. `yaw` is in degrees, from -50
    to 50; positive is the person's own left, which moves the nose toward the right of the frame.
    """
    if subject == "empty":
        return add_camera_noise(_get_porch(width), seconds, sway=0)
    pose = get_idle_pose(0.0 if subject == "print" else seconds + 7 * person, yaw)
    if subject == "live":
        photo = apply_pose(_load_photo(_get_height(width), person), pose)
        image = _get_backdrop(width, person).copy()
        left = (width - photo.shape[1]) // 2
        image[:, left : left + photo.shape[1]] = photo
    else:
        photo = apply_pose(_load_photo(500, person), pose)
        image = _show_on_medium(photo, subject, width, seconds)
    return add_camera_noise(image, seconds, sway=4.0 * width / WIDTH)


def render_empty_still() -> Image:
    """Return a qHD BGR still of the porch with no face in it."""
    return _get_porch(WIDTH).copy()


def render_live_still() -> Image:
    """Return a qHD BGR still of the live person."""
    return _get_backdrop(WIDTH, 0).copy()


def render_tablet_still() -> Image:
    """Return a qHD BGR still of the portrait on a tablet: bezel, colour cast, moiré and glare."""
    return _show_on_medium(_load_photo(500, 0), "tablet", WIDTH, 0.0)


def add_camera_noise(image: Image, seconds: float, sway: float = 4.0) -> Image:
    """Return `image` with sensor noise, shifted by up to `sway` pixels according to `seconds`.

    The motion is rigid, so a face in a stream of these frames is `frozen`; see `render_frame`.
    """
    right, down = round(sway * math.sin(1.9 * seconds)), round(sway / 2 * math.sin(1.3 * seconds))
    height, width = image.shape[:2]
    margin = max(abs(right), abs(down))
    padded = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    shifted = padded[margin - down :, margin - right :][:height, :width]
    start = np.random.default_rng(abs(round(seconds * 1e6))).integers(image.size)
    noise = _get_noise(2 * image.size)[start : start + image.size].reshape(image.shape)
    return cv2.add(shifted, noise, dtype=cv2.CV_8U)


def _get_height(width: int) -> int:
    return round(width * HEIGHT / WIDTH)


@functools.lru_cache(maxsize=4)
def _get_porch(width: int) -> Image:
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    light = 1 - 0.3 * np.hypot((columns - 0.6 * WIDTH) / WIDTH, rows / HEIGHT)
    frame: Image = (light[..., None] * (186, 200, 212)).astype(np.uint8)
    cv2.rectangle(frame, (0, 470), (WIDTH, HEIGHT), (96, 108, 122), cv2.FILLED)
    cv2.rectangle(frame, (60, 0), (130, 490), (70, 92, 128), cv2.FILLED)
    return _resize(cv2.GaussianBlur(frame, (0, 0), 2), width)


@functools.lru_cache(maxsize=8)
def _get_backdrop(width: int, person: int) -> Image:
    """Return the photo widened to 16:9 with mirrored margins that fade out of focus."""
    photo = _load_photo(_get_height(width), person)
    left = (width - photo.shape[1]) // 2
    wide = cv2.copyMakeBorder(photo, 0, 0, left, width - photo.shape[1] - left, cv2.BORDER_REFLECT)
    outside = (np.abs(np.arange(width) - width / 2) - photo.shape[1] / 2) / (width / 19)
    weight = outside.clip(0, 1)[:, None]
    blurred = cv2.blur(wide, (width // 6 + 1, width // 12 + 1))
    frame: Image = (wide * (1 - weight) + blurred * weight).astype(np.uint8)
    return frame


def _show_on_medium(photo: Image, attack: Subject, width: int, seconds: float) -> Image:
    """Return the porch with the head of `photo` (500 px high) on a hand-held attack medium."""
    medium = MEDIA[attack]
    gain, offset = _get_medium_response(attack)
    blurred = cv2.GaussianBlur(photo[:390, 110:430], (0, 0), medium.blur)
    surface = cv2.convertScaleAbs(blurred * gain + offset)
    framed = cv2.copyMakeBorder(surface, 30, 30, 20, 20, cv2.BORDER_CONSTANT, value=medium.border)
    rows, columns = framed.shape[:2]
    corners = np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)], np.float32)
    tremor = 4 * np.array([math.sin(4.7 * seconds), math.cos(4.7 * seconds)])
    homography = cv2.getPerspectiveTransform(corners, (medium.corners + tremor).astype(np.float32))
    frame = cv2.warpPerspective(
        framed,
        homography,
        (WIDTH, HEIGHT),
        dst=render_empty_still(),
        borderMode=cv2.BORDER_TRANSPARENT,
    )
    return _resize(frame, width)


@functools.cache
def _get_medium_response(attack: Subject) -> tuple[Floats, Floats]:
    """Return the per-pixel gain and offset of an attack medium, each 390x320x3."""
    medium = MEDIA[attack]
    rows, columns = np.mgrid[:390, :320][..., None]
    phase = medium.pattern_frequency * columns + 0.35 * rows + 0.0012 * columns * rows
    pattern = 1 + medium.pattern_amplitude * np.sin(phase)
    glare = medium.glare * np.exp(-(((columns + 0.6 * rows - 300) / 70) ** 2))
    gain, offset = pattern * medium.gain, pattern * medium.offset + glare
    return gain.astype(np.float32), offset.astype(np.float32)


def _resize(frame: Image, width: int) -> Image:
    return cv2.resize(frame, (width, _get_height(width)), interpolation=cv2.INTER_AREA)


@functools.lru_cache(maxsize=2)
def _get_noise(length: int) -> Image:
    normal = np.random.default_rng(0).standard_normal(length, dtype=np.float32)
    noise: Image = np.rint(NOISE * normal).astype(np.int8)
    return noise


@functools.lru_cache(maxsize=16)
def _load_photo(height: int, person: int) -> Image:
    """Return the portrait at `height` pixels, in the skin tone and proportions of `person`."""
    data = resources.files(__package__).joinpath("portrait.jpg").read_bytes()
    photo = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    assert photo is not None
    if person:
        photo = _vary_appearance(photo, np.random.default_rng(person))
    width = round(photo.shape[1] * height / photo.shape[0])
    interpolation = cv2.INTER_CUBIC if height > photo.shape[0] else cv2.INTER_AREA
    return cv2.resize(photo, (width, height), interpolation=interpolation)


def _vary_appearance(photo: Image, generator: np.random.Generator) -> Image:
    rows, columns = np.mgrid[: photo.shape[0], : photo.shape[1]].astype(np.float32)
    right, down = columns - AXIS_X, rows - 112
    head = np.exp(-(((right / 80) ** 2 + (down / 100) ** 2) ** 2))
    stretch_x, stretch_y = generator.uniform(-0.09, 0.09, 2).astype(np.float32)
    source_x, source_y = columns + stretch_x * head * right, rows + stretch_y * head * down
    reshaped = cv2.remap(photo, source_x, source_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    gamma = generator.uniform(0.95, 1.3) + generator.uniform(-0.06, 0.06, 3)
    toned: Image = (255 * (reshaped / 255) ** (1 + (gamma - 1) * head[..., None])).astype(np.uint8)
    return toned
