"""Downscaling frames to qHD: at most 960 px on the long side and 540 px on the short side."""

import cv2

from edged.imaging.arrays import Image

LONG_SIDE, SHORT_SIDE = 960, 540


def resize(image: Image, width: int, height: int) -> Image:
    """Resize without aliasing, at a fraction of the cost of INTER_AREA at odd ratios.

    Exact halving has a fast path in OpenCV, and bilinear sampling suffices below a ratio of two.
    """
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half_height, half_width = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * half_height, : 2 * half_width]
        image = cv2.resize(even, (half_width, half_height), interpolation=cv2.INTER_AREA)
    if image.shape[:2] == (height, width):
        return image
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def get_qhd_size(width: int, height: int) -> tuple[int, int]:
    """Return the (width, height) that fits qHD, with the aspect ratio kept and no upscaling."""
    scale = min(1.0, LONG_SIDE / max(width, height), SHORT_SIDE / min(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def to_qhd(frame: Image) -> Image:
    """Return `frame` scaled to `get_qhd_size`; the same array if it already fits."""
    return resize(frame, *get_qhd_size(frame.shape[1], frame.shape[0]))
