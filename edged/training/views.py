"""Views of a frame: random augmentations for training, and fixed conditions for testing."""

from collections.abc import Callable

import cv2
import numpy as np

from edged.imaging.arrays import Image
from edged.protocol.verdict import Box
from edged.training import transforms
from edged.training.transforms import View

Random = np.random.Generator
Transform = Callable[[Image, Box, Random], View]

PLAIN = "as recorded"
CASCADE_BOX = "cascade's box"  # re-detected by the cascade in a region, as a tracked face is
CASCADE = "cascade"  # detected by the cascade in the full frame


def _jitter_box(frame: Image, box: Box, random: Random) -> View:
    scale, (right, down) = np.exp(random.triangular(-0.3, 0, 0.3)), random.normal(0, 0.07, 2)
    return frame, transforms.transform_box(box, scale, right, down)


def _crop_context(frame: Image, box: Box, random: Random) -> View:
    return transforms.crop_view(frame, box, random.uniform(1.3, 2.2))


def _shrink_face(frame: Image, box: Box, random: Random) -> View:
    return transforms.rescale_view(frame, box, min(1.0, random.uniform(52, 90) / box.width))


def _vary_tone(frame: Image, box: Box, random: Random) -> View:
    gain, gamma = np.exp(random.uniform((-0.6, -0.3), (0.5, 0.3)))
    return transforms.adjust_tone(frame, gain, random.uniform(-0.2, 0.2), gamma), box


def _dim_light(frame: Image, box: Box, random: Random) -> View:
    """Without this augmentation, any dark and noisy image scores as live."""
    dark = transforms.adjust_tone(frame, random.uniform(0.25, 0.7))
    return transforms.add_noise(dark, random.uniform(0, 3.5), random), box


def _vary_camera(frame: Image, box: Box, random: Random) -> View:
    if random.random() < 0.4:
        frame = transforms.blur_image(frame, random.uniform(0.5, 2.0))
    elif random.random() < 0.6:
        frame = transforms.sharpen_image(frame, random.uniform(0.3, 1.2))
    if random.random() < 0.5:
        frame = transforms.add_noise(frame, random.uniform(1, 6), random)
    if random.random() < 0.7:
        frame = transforms.compress_jpeg(frame, int(random.integers(25, 90)))
    return frame, box


def _roll_frame(frame: Image, box: Box, random: Random) -> View:
    return transforms.rotate_image(frame, box, random.uniform(-15, 15)), box


def _mix_transforms(frame: Image, box: Box, random: Random) -> View:
    candidates = (_roll_frame, _crop_context, _shrink_face, _vary_tone, _vary_camera)
    for transform, probability in zip(candidates, (0.3, 0.4, 0.3, 0.6, 0.5), strict=True):
        if random.random() < probability:
            frame, box = transform(frame, box, random)
    return frame, box


def _add_noise(frame: Image, box: Box, random: Random) -> View:
    return transforms.add_noise(frame, random.uniform(0, 8), random), box


def add_backlight(frame: Image, box: Box, random: Random) -> View:
    face_gain, background_gain, radius = random.uniform((0.4, 1.2, 0.55), (0.95, 2.6, 1.1))
    glare = random.uniform(0, 0.3) * random.integers(2)
    return transforms.simulate_backlight(frame, box, face_gain, background_gain, glare, radius), box


def _add_pink_cast(frame: Image, box: Box, random: Random) -> View:
    return transforms.simulate_pink_cast(frame, *random.uniform((0.1, 0), (0.4, 0.6))), box


def _distort_or_occlude(frame: Image, box: Box, random: Random) -> View:
    """Add edges that could otherwise be mistaken for a screen's, or hide those of one."""
    match random.integers(4):
        case 0:
            return transforms.simulate_fisheye(frame, box, random.uniform(0.2, 1.0))
        case 1:
            degrees = random.uniform(-30, 30)
            return transforms.rotate_image(frame, box, degrees, cv2.BORDER_CONSTANT), box
        case 2:
            factor = max(random.uniform(0.5, 0.8), min(1.0, 52 / box.width))
            border = random.choice([cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT])
            return transforms.shrink_view(frame, box, factor, int(border))
    blue, green, red = random.integers((170, 160, 130), 240).tolist()
    return transforms.draw_surgical_mask(frame, box, (blue, green, red)), box


def _add_box_jitter(transform: Transform) -> Transform:
    return lambda frame, box, random: _jitter_box(*transform(frame, box, random), random)


AUGMENTATIONS: dict[str, Transform] = {
    transform.__name__.removeprefix("_"): _add_box_jitter(transform)
    for transform in (
        _crop_context,
        _shrink_face,
        _vary_tone,
        _dim_light,
        _add_noise,
        _vary_camera,
        _mix_transforms,
        add_backlight,
        _add_pink_cast,
        _distort_or_occlude,
    )
}
"""Applied to both classes, so that none can be learnt as the sign of an attack."""

ATTACK_WEIGHTS = {"add_backlight": 4.0, "add_pink_cast": 2.0}
"""Attack rows of these augmentations have their weight multiplied by this, and live rows divided.
The conditions hide a screen's cues and raise the second opinion's score; the bias offsets that."""

BOX_ERRORS: dict[str, Transform] = {
    "box 20% larger": lambda frame, box, _: (frame, transforms.transform_box(box, 1.2)),
    "box 20% smaller": lambda frame, box, _: (frame, transforms.transform_box(box, 0.8)),
    "box 20% off centre": lambda frame, box, _: (frame, transforms.transform_box(box, 1.0, 0.2)),
}


def _add_pillarbox(frame: Image, box: Box, _: Random) -> View:
    """Keep a 9:16 strip around the face, between black bars."""
    height, width = frame.shape[:2]
    strip = transforms.crop_around_face(frame, box, height * 9 / 16, height)
    return transforms.pad_view(*strip, width, height, cv2.BORDER_CONSTANT)


CONDITIONS: dict[str, Transform] = {
    "far: every face 64 px wide": lambda f, box, _: transforms.rescale_view(f, box, 64 / box.width),
    "every face 128 px wide": lambda f, box, _: transforms.rescale_view(f, box, 128 / box.width),
    "near: every face 240 px wide": lambda f, box, _: transforms.zoom_view(f, box, 240 / box.width),
    "edges out of view": lambda frame, box, _: transforms.crop_view(frame, box, 1.6),
    "blur": lambda frame, box, _: (transforms.blur_image(frame, box.width / 50), box),
    "dim light": lambda f, box, random: (
        transforms.add_noise(transforms.adjust_tone(f, 0.35), 2, random),
        box,
    ),
    "sensor noise": lambda frame, box, random: (transforms.add_noise(frame, 6, random), box),
    "overexposure": lambda frame, box, _: (transforms.adjust_tone(frame, 1.8), box),
    "warm white balance": lambda frame, box, _: (transforms.adjust_tone(frame, warmth=0.15), box),
    "cold white balance": lambda frame, box, _: (transforms.adjust_tone(frame, warmth=-0.15), box),
    "heavy compression": lambda frame, box, _: (transforms.compress_jpeg(frame, 30), box),
    "backlight": lambda f, box, _: (transforms.simulate_backlight(f, box, 0.55, 2, 0.1, 0.75), box),
    "pink cast (NoIR)": lambda frame, box, _: (
        transforms.simulate_pink_cast(frame, 0.25, 0.3),
        box,
    ),
    "fisheye": lambda frame, box, _: transforms.simulate_fisheye(frame, box, 0.6),
    "pillarbox": _add_pillarbox,
    "shrunk to 60%, black border": lambda frame, box, _: transforms.shrink_view(
        frame, box, 0.6, cv2.BORDER_CONSTANT
    ),
    "shrunk to 60%, extended border": lambda frame, box, _: transforms.shrink_view(
        frame, box, 0.6, cv2.BORDER_REPLICATE
    ),
    "face in a corner": lambda frame, box, _: transforms.crop_to_corner(frame, box, 0.05),
    "rolled by 30 degrees": lambda frame, box, _: (
        transforms.rotate_image(frame, box, 30, cv2.BORDER_CONSTANT),
        box,
    ),
    "surgical mask": lambda f, box, _: (
        transforms.draw_surgical_mask(f, box, (225, 200, 160)),
        box,
    ),
    "infrared": lambda frame, box, _: (transforms.simulate_infrared(frame), box),
}
"""The face is detected again after each of these."""
