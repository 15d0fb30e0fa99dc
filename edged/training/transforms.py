"""Image transforms that simulate other cameras, distances and lighting.

Frames are HxWx3 uint8 BGR and are never modified in place. Boxes are in pixels.
"""

import math

import cv2
import numpy as np

from edged.imaging.arrays import Image
from edged.imaging.geometry import fit_window, get_centre, get_size
from edged.imaging.scale import resize
from edged.protocol.verdict import Box

View = tuple[Image, Box]
"""A frame and the box of its face."""


def transform_box(box: Box, scale: float = 1.0, right: float = 0.0, down: float = 0.0) -> Box:
    """Scale `box` about its centre, and shift it by fractions of its width and height."""
    x, y = get_centre(box)
    width, height = box.width * scale, box.height * scale
    return Box(x + right * box.width - width / 2, y + down * box.height - height / 2, width, height)


def rescale_view(frame: Image, box: Box, factor: float) -> View:
    width, height = round(frame.shape[1] * factor), round(frame.shape[0] * factor)
    return resize(frame, width, height), Box(*(side * factor for side in box))


def crop_view(frame: Image, box: Box, face_sizes: float) -> View:
    """Crop to a square of `face_sizes` around the face, which hides bezels and hands."""
    return crop_around_face(frame, box, face_sizes * get_size(box), face_sizes * get_size(box))


def zoom_view(frame: Image, box: Box, factor: float) -> View:
    """Magnify the scene about the face by `factor`, without enlarging the frame."""
    rows, columns = frame.shape[:2]
    frame, box = rescale_view(frame, box, factor)
    return crop_around_face(frame, box, min(columns, frame.shape[1]), min(rows, frame.shape[0]))


def crop_around_face(frame: Image, box: Box, width: float, height: float) -> View:
    """Crop to `width` x `height` pixels, centred on the face as far as the frame allows."""
    left, top, crop_width, crop_height = fit_window(frame, box, width, height)
    crop = np.ascontiguousarray(frame[top : top + crop_height, left : left + crop_width])
    return crop, box._replace(x=box.x - left, y=box.y - top)


def rotate_image(frame: Image, box: Box, degrees: float, border: int = cv2.BORDER_REFLECT) -> Image:
    """Rotate counter-clockwise about the face. `border` is a `cv2.BORDER_*` mode."""
    matrix = cv2.getRotationMatrix2D(get_centre(box), degrees, 1)
    return cv2.warpAffine(frame, matrix, frame.shape[1::-1], borderMode=border)


def sharpen_image(frame: Image, amount: float) -> Image:
    return cv2.addWeighted(frame, 1 + amount, blur_image(frame, 1.2), -amount, 0)


def blur_image(frame: Image, sigma: float) -> Image:
    return cv2.GaussianBlur(frame, (0, 0), sigma)


def adjust_tone(frame: Image, gain: float = 1.0, warmth: float = 0.0, gamma: float = 1.0) -> Image:
    """Apply `gamma`, then `gain`; red is scaled by 1 + `warmth` and blue by 1 - `warmth`."""
    levels = 255 * (np.arange(256)[:, None] / 255) ** gamma
    table = levels * gain * np.array([1 - warmth, 1, 1 + warmth])
    return cv2.LUT(frame, np.clip(table + 0.5, 0, 255).astype(np.uint8)[None])


def add_noise(frame: Image, sigma: float, random: np.random.Generator) -> Image:
    """Add tiled Gaussian noise of `sigma` 8-bit levels in luma, and half of that per channel."""
    luma_noise = random.standard_normal((97, 101, 1), np.float32)
    channel_noise = random.standard_normal((97, 101, 3), np.float32)
    tile = np.rint((luma_noise + 0.5 * channel_noise) * sigma).astype(np.int16)
    rows, columns = frame.shape[:2]
    noise = np.tile(tile, (rows // 97 + 1, columns // 101 + 1, 1))[:rows, :columns]
    return cv2.add(frame, noise, dtype=cv2.CV_8U)


def simulate_hand_tremor(frame: Image, seconds: float, random: np.random.Generator) -> Image:
    """Return `frame` at time `seconds`, rotated by up to 3 degrees and scaled by up to 3%.

    A pure shift would count as a frozen feed, and never be scored.
    """
    height, width = frame.shape[:2]
    degrees, scale = 3 * math.sin(1.9 * seconds), 1 + 0.03 * math.sin(1.3 * seconds)
    matrix = cv2.getRotationMatrix2D((width / 2, height), degrees, scale)
    warped = cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    return add_noise(warped, 1.5, random)


def simulate_backlight(
    frame: Image, box: Box, face_gain: float, background_gain: float, glare: float, radius: float
) -> Image:
    """Darken an ellipse of `radius` box sizes around the face, and brighten the rest.

    `glare`, in [0, 1], is the fraction of white that the lens scatters over the whole frame.
    """
    height, width = frame.shape[:2]
    mask = np.zeros((height // 8 + 1, width // 8 + 1), np.float32)
    x, y = get_centre(box)
    cv2.ellipse(mask, ((x / 8, y / 8), (radius * box.width / 4, radius * box.height / 4), 0), 1, -1)
    weights = cv2.resize(cv2.GaussianBlur(mask, (0, 0), box.width / 60), (width, height))
    face, background = adjust_tone(frame, face_gain), adjust_tone(frame, background_gain)
    blended = cv2.blendLinear(face, background, weights, 1 - weights)
    return cv2.convertScaleAbs(blended, alpha=1 - glare, beta=255 * glare)


def simulate_pink_cast(frame: Image, tint: float, leakage: float) -> Image:
    """Simulate a camera without an infrared filter (NoIR), in daylight.

    Red gains `tint`, blue gains half of it, and green loses half of it. `leakage`, in [0, 1], is
    the fraction of each channel that is near-infrared light, which all three respond to.
    """
    mixing = (1 - leakage) * np.eye(3) + leakage * np.array([0.2, 0.3, 0.5])
    return cv2.transform(frame, mixing * np.array([[1 + tint / 2], [1 - tint / 2], [1 + tint]]))


def simulate_fisheye(frame: Image, box: Box, strength: float) -> View:
    """Apply barrel distortion, with black corners.

    The pixel at radius r, in half-diagonals, is taken from radius r * (1 + `strength` * r^2).
    """
    height, width = frame.shape[:2]
    focal_length = math.hypot(width, height) / 2
    matrix = np.array([[focal_length, 0, width / 2], [0, focal_length, height / 2], [0, 0, 1]])
    coefficients = np.array([strength, 0, 0, 0])
    x, y = get_centre(box)
    sides = np.array([(box.x, y), (x, box.y), (box.x + box.width, y), (x, box.y + box.height)])
    points = cv2.undistortPoints(sides[:, None], matrix, coefficients, P=matrix).reshape(4, 2)
    (left, _), (_, top), (right, _), (_, bottom) = points.tolist()
    return cv2.undistort(frame, matrix, coefficients), Box(left, top, right - left, bottom - top)


def pad_view(frame: Image, box: Box, width: int, height: int, border: int) -> View:
    """Centre `frame` in at least `width` x `height` pixels. `border` is a `cv2.BORDER_*` mode."""
    left, top = max(0, width - frame.shape[1]) // 2, max(0, height - frame.shape[0]) // 2
    padded = cv2.copyMakeBorder(frame, top, top, left, left, border)
    return padded, box._replace(x=box.x + left, y=box.y + top)


def shrink_view(frame: Image, box: Box, factor: float, border: int) -> View:
    """Scale the scene by `factor` < 1, and pad it to the frame's size."""
    return pad_view(*rescale_view(frame, box, factor), frame.shape[1], frame.shape[0], border)


def crop_to_corner(frame: Image, box: Box, margin: float) -> View:
    """Cut off everything more than `margin` box sizes above the face or to its left."""
    left = max(0, round(box.x - margin * box.width))
    top = max(0, round(box.y - margin * box.height))
    return np.ascontiguousarray(frame[top:, left:]), box._replace(x=box.x - left, y=box.y - top)


def draw_surgical_mask(frame: Image, box: Box, colour: tuple[int, int, int]) -> Image:
    """Cover the nose and the mouth with a polygon of the BGR `colour`."""
    outline = np.array([(0, 0.52), (0.5, 0.46), (1, 0.52), (0.92, 0.88), (0.5, 1.04), (0.08, 0.88)])
    points = np.rint(outline * (box.width, box.height) + (box.x, box.y)).astype(np.int32)
    return cv2.fillPoly(frame.copy(), [points], colour)


def compress_jpeg(frame: Image, quality: int) -> Image:
    _, data = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))


def simulate_infrared(frame: Image) -> Image:
    """Convert to grey with a faint tint, like a camera in night mode."""
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    return adjust_tone(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), warmth=0.02)
