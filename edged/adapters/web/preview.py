"""JPEG previews, encoded on demand and shared by all viewers."""

import time

import cv2

from edged.adapters.web.throttling import RateLimiter
from edged.imaging.arrays import Image

JPEG_QUALITY = 75
MIN_ENCODE_INTERVAL = 0.1
MAX_ENCODER_CPU_SHARE = 0.05
PREVIEWS_PER_SECOND = 60
"""For all viewers together: more viewers lower each one's frame rate, and add no load."""


def encode_jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


class PreviewEncoder:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self.limiter = RateLimiter(PREVIEWS_PER_SECOND, max_wait=2.0)
        self._cache: dict[str, tuple[float, bytes]] = {}

    def encode_image(self, camera_name: str, image: Image) -> bytes:
        """Return `image` as a JPEG, or the camera's previous JPEG if that is recent."""
        now = time.monotonic()
        expiry, jpeg = self._cache.get(camera_name, (now, b""))
        if now >= expiry:
            start = time.thread_time()
            jpeg = encode_jpeg(image)
            interval = (time.thread_time() - start) / MAX_ENCODER_CPU_SHARE
            self._cache[camera_name] = now + max(MIN_ENCODE_INTERVAL, interval), jpeg
        return jpeg
