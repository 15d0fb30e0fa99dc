"""Decoding fingerprint scans, within their size limits."""

import io
from pathlib import Path

from edged.errors import EdgedError
from edged.imaging.arrays import Image
from edged.imaging.limits import TooLargeError
from edged.imaging.stills import decode_pixels, open_image

MAX_SCAN_BYTES = 4_000_000
"""Enough for 1000x1000 pixels, the largest size in LivDet, as uncompressed RGB."""
MAX_SCAN_PIXELS = 4_000_000


def read_scan(path: Path) -> Image:
    """Return `decode_scan` of the file at `path`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SCAN_BYTES + 1)
    except OSError as error:
        raise EdgedError(f"{path}: {error.strerror}") from None
    return decode_scan(data, str(path))


def decode_scan(data: bytes, name: str = "the scan") -> Image:
    """Decode an image file's contents to HxW uint8, without scaling. Errors start with `name`."""
    if not data:
        raise EdgedError(f"{name}: the file is empty")
    if len(data) > MAX_SCAN_BYTES:
        raise TooLargeError(f"{name}: a scan may be at most {MAX_SCAN_BYTES // 10**6} MB")
    with open_image(io.BytesIO(data), name, MAX_SCAN_PIXELS) as image:
        # A matcher might read another page than the one that was judged.
        if getattr(image, "is_animated", False):
            raise EdgedError(f"{name}: the file contains several images, and a scan must be one")
        return decode_pixels(image, "L")
