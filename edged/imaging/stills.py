"""Decoding still images with Pillow, which is imported on first use."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np

from edged.errors import EdgedError
from edged.imaging.arrays import Image
from edged.imaging.limits import MAX_PIXELS, TooLargeError, check_pixel_count
from edged.imaging.scale import get_qhd_size, to_qhd

if TYPE_CHECKING:
    import PIL.Image

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
"""The only Pillow parsers that see untrusted input, besides the HEIF plug-in."""
ANIMATION_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
"""Formats whose further frames are an animation, not pages, previews or depth maps."""
DEFAULT_FRAME_DURATION_MS = 100


class UnknownFormatError(EdgedError):
    """The input is in none of the supported still image formats."""


@contextlib.contextmanager
def open_image(
    file: BinaryIO, name: str, max_pixels: int = MAX_PIXELS
) -> Iterator[PIL.Image.Image]:
    """Open an image without decoding its pixels.

    A decoding error inside the `with` block becomes an `EdgedError` that starts with `name`.
    """
    import PIL.Image

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            with _open_with_pillow(file) as image:
                check_pixel_count(name, *image.size, max_pixels)
                yield image
    except PIL.Image.DecompressionBombError:
        raise TooLargeError(
            f"{name}: the image exceeds the limit of {max_pixels / 1e6:g} megapixels"
        ) from None
    except PIL.UnidentifiedImageError:
        raise UnknownFormatError(
            f"{name}: not a JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP or TIFF image"
        ) from None
    except EdgedError, MemoryError:
        raise
    except Exception as error:  # On a corrupt header, the parsers raise exceptions of any type.
        cause = getattr(error, "strerror", None) or f"the image is damaged ({error})"
        raise EdgedError(f"{name}: {cause}") from None


def _open_with_pillow(file: BinaryIO) -> PIL.Image.Image:
    import PIL.Image

    with contextlib.suppress(PIL.UnidentifiedImageError):
        return PIL.Image.open(file, formats=FORMATS)
    import pillow_heif  # Costs 4 MB, so other formats do not load it.

    pillow_heif.register_heif_opener()
    return PIL.Image.open(file, formats=["HEIF"])


def decode_pixels(image: PIL.Image.Image, mode: str) -> Image:
    """Return uint8 pixels with the EXIF orientation applied: HxWx3 for "RGB", HxW for "L"."""
    import PIL.ExifTags
    import PIL.Image
    import PIL.ImageOps

    if image.getexif().get(PIL.ExifTags.Base.Orientation, 1) != 1:
        image = PIL.ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image if image.mode == mode else image.convert(mode))


def decode_frame(image: PIL.Image.Image) -> Image:
    """Return the image's current frame as upright HxWx3 BGR, at most qHD."""
    # For HEIF, `draft` selects an embedded thumbnail, which may show another scene.
    if image.format in ("JPEG", "MPO"):
        image.draft("RGB", get_qhd_size(*image.size))
    return cv2.cvtColor(to_qhd(decode_pixels(image, "RGB")), cv2.COLOR_RGB2BGR)


def decode_image_frames(file: BinaryIO, name: str) -> Iterator[tuple[float, Image]]:
    """Yield (seconds, frame) once for a still, and for every frame of an animation."""
    with open_image(file, name) as image:
        frame_count = getattr(image, "n_frames", 1) if image.format in ANIMATION_FORMATS else 1
        seconds = 0.0
        for index in range(frame_count):
            if index:
                image.seek(index)
                check_pixel_count(name, *image.size)
            yield seconds, decode_frame(image)
            seconds += (image.info.get("duration") or DEFAULT_FRAME_DURATION_MS) / 1000
