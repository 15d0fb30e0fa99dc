"""Reading stills, video files and directories of frames."""

import contextlib
import functools
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from edged.errors import EdgedError
from edged.imaging.arrays import Image
from edged.imaging.limits import TooLargeError
from edged.imaging.stills import UnknownFormatError, decode_frame, decode_image_frames, open_image
from edged.imaging.video import DEFAULT_FPS, count_video_packets, decode_video_frames

STILL_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm",
                  ".ppm", ".gif", ".heic", ".heif", ".hif", ".avif"}  # fmt: skip
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".3gp",
                  ".wmv", ".flv", ".h264", ".mjpeg", ".mjpg", ".mts", ".h265", ".hevc"}  # fmt: skip
MAX_STILL_BYTES = 200_000_000
TIMESTAMP = re.compile(r"([12]\d{9})\.?(\d*)")

type TimedFrames = Iterator[tuple[float, Image]]
"""(seconds from the first frame, upright HxWx3 BGR frame of at most qHD)."""


def is_still(path: Path) -> bool:
    """Whether a directory listing should count `path` as an image, by its suffix."""
    return path.suffix.lower() in STILL_SUFFIXES and not path.is_dir()


def is_video(path: Path) -> bool:
    """Whether a directory listing should count `path` as a video, by its suffix."""
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def list_visible_entries(directory: Path) -> list[Path]:
    """Return the entries in natural order, without hidden ones such as macOS's `._` files."""
    paths = (path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))
    sort_key = _get_natural_sort_key()
    return sorted(paths, key=lambda path: (sort_key(path.name), path.name))


@functools.cache
def _get_natural_sort_key() -> Callable[[str], Any]:
    import natsort

    return natsort.natsort_keygen(alg=natsort.ns.IGNORECASE)


def assign_timestamps(stills: list[Path]) -> list[tuple[float, Path]]:
    """Return (seconds from the first, path): by name if all are Unix times, else at 30 fps."""
    matches = [TIMESTAMP.fullmatch(path.stem) for path in stills]
    times = [float(f"{match[1]}.{match[2]}0") for match in matches if match]
    if not times or len(times) < len(stills):
        return [(index / DEFAULT_FPS, path) for index, path in enumerate(stills)]
    start_time = min(times)
    return sorted((time - start_time, path) for time, path in zip(times, stills, strict=True))


def read_still(path: Path) -> Image:
    """Return an image file as an upright HxWx3 BGR frame of at most qHD."""
    with _open_file(path, MAX_STILL_BYTES) as file, open_image(file, str(path)) as image:
        return decode_frame(image)


def read_video_frames(
    path: Path, indices: Collection[int] | None = None
) -> Iterator[tuple[int, float, Image]]:
    """Yield (index, seconds, frame) for every frame of a video, or for those at `indices`."""
    with _open_file(path) as file:
        yield from decode_video_frames(file, str(path), indices)


def count_video_frames(path: Path) -> int:
    """Return the number of frames of a video, without decoding them."""
    with _open_file(path) as file:
        return count_video_packets(file, str(path))


def read_frames(source: Path | bytes, name: str | None = None) -> TimedFrames:
    """Yield the frames of a still, a video or a directory of frames, or of a file's contents.

    Errors are `EdgedError`s that start with `name`, which defaults to the path.
    """
    if isinstance(source, bytes):
        return _decode_file(source, name or "the input")
    return _read_directory(source) if source.is_dir() else _decode_file(source, name or str(source))


def read_media(source: Path | bytes, name: str | None = None) -> Image | TimedFrames:
    """Return the frame of a file that has exactly one, and otherwise `read_frames(source)`."""
    frames = read_frames(source, name)
    if isinstance(source, Path) and source.is_dir():
        return frames
    first_frames = list(itertools.islice(frames, 2))
    return first_frames[0][1] if len(first_frames) == 1 else itertools.chain(first_frames, frames)


def _decode_file(source: Path | bytes, name: str) -> TimedFrames:
    has_still_suffix = isinstance(source, Path) and is_still(source)
    with _open_file(source, MAX_STILL_BYTES if has_still_suffix else None, name) as file:
        # Pillow would read a raw MJPEG video as its first frame.
        if not (isinstance(source, Path) and is_video(source)):
            try:
                yield from decode_image_frames(file, name)
                return
            except UnknownFormatError:
                if has_still_suffix:
                    raise
            file.seek(0)
        for _, seconds, frame in decode_video_frames(file, name):
            yield seconds, frame


def _read_directory(directory: Path) -> TimedFrames:
    """Skip damaged frames, as in a live stream. Raises `EdgedError` if none can be read."""
    failure: EdgedError | None = EdgedError(f"{directory}: the directory contains no images")
    for seconds, path in assign_timestamps(
        [path for path in list_visible_entries(directory) if is_still(path)]
    ):
        try:
            frame = read_still(path)
        except EdgedError as error:
            failure = failure and error
            continue
        failure = None
        yield seconds, frame
    if failure:
        raise failure


@contextlib.contextmanager
def _open_file(
    source: Path | bytes, max_bytes: int | None = None, name: str | None = None
) -> Iterator[BinaryIO]:
    name = name or str(source)
    try:
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        if not size:
            raise EdgedError(f"{name}: the file is empty")
        if max_bytes and size > max_bytes:
            raise TooLargeError(f"{name}: an image may be at most {max_bytes // 10**6} MB")
        file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    except OSError as error:
        raise EdgedError(f"{name}: {error.strerror}") from None
    with file:
        yield file
