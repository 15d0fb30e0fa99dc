"""Size limits of decoded input."""

from edged.errors import EdgedError

MAX_PIXELS = 64_000_000
"""Per still or video frame."""


class TooLargeError(EdgedError):
    """Input that exceeds a size limit. It is refused before it is decoded."""


def check_pixel_count(name: str, width: int, height: int, max_pixels: int = MAX_PIXELS) -> None:
    """Raise `TooLargeError`, prefixed with `name`, if `width` x `height` exceeds `max_pixels`."""
    if width * height > max_pixels:
        raise TooLargeError(
            f"{name}: {width}x{height} exceeds the limit of {max_pixels / 1e6:g} megapixels"
        )
