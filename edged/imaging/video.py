"""Decoding video files with PyAV, which is imported on first use."""

import contextlib
from collections.abc import Collection, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np

from edged.errors import EdgedError
from edged.imaging.arrays import Image
from edged.imaging.limits import MAX_PIXELS, check_pixel_count
from edged.imaging.scale import to_qhd

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

DEFAULT_FPS = 30.0
MAX_FPS = 1000
MIN_DURATION_FRACTION = 0.8
"""A file is truncated if its packets cover less than this fraction of its declared duration."""
DURATION_TOLERANCE = 0.1  # seconds
ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
"""OpenCV's codes by clockwise degrees."""


def rotate_image(image: Image, degrees: int) -> Image:
    """Rotate clockwise by 90, 180 or 270 `degrees`. Any other value returns `image` itself."""
    return cv2.rotate(image, ROTATIONS[degrees]) if degrees in ROTATIONS else image


def convert_to_bgr(frame: VideoFrame, reformatter: VideoReformatter) -> Image:
    """Return HxWx3 BGR at the frame's own size. `reformatter` caches the conversion tables."""
    converted = reformatter.reformat(frame, format="bgr24", interpolation="BICUBIC", threads=1)
    return np.ascontiguousarray(converted.to_ndarray())


def decode_video_frames(
    file: BinaryIO, name: str, indices: Collection[int] | None = None
) -> Iterator[tuple[int, float, Image]]:
    """Yield (index, seconds from the first frame, upright BGR frame of at most qHD).

    With `indices`, only those frames are converted, and decoding stops after the last of them.
    Timestamps increase strictly. A packet that cannot be decoded is skipped, as in a live stream.
    """
    import av
    from av.video.reformatter import VideoReformatter

    reformatter = VideoReformatter()
    last_index = None if indices is None else max(indices, default=-1)
    with _open_video(file, name) as (container, stream):
        rate = stream.guessed_rate or 0
        interval = 1 / (float(rate) if 0 < rate <= MAX_FPS else DEFAULT_FPS)
        index, seconds, start_time = 0, -interval, None
        for packet in _demux_video(container, stream, name):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                continue
            for frame in frames:
                if last_index is not None and index > last_index:
                    return
                timestamp = frame.time or 0.0
                start_time = timestamp if start_time is None else start_time
                timestamp -= start_time
                seconds = timestamp if timestamp > seconds else seconds + interval
                if indices is None or index in indices:
                    image = to_qhd(convert_to_bgr(frame, reformatter))
                    yield index, seconds, rotate_image(image, -frame.rotation % 360)
                index += 1
        if not index:
            raise EdgedError(f"{name}: the video is damaged: no frame can be decoded")


def count_video_packets(file: BinaryIO, name: str) -> int:
    """Return the number of frames that the video displays, without decoding them."""
    with _open_video(file, name) as (container, stream):
        packets = _demux_video(container, stream, name)
        return sum(bool(packet.size) and not packet.is_discard for packet in packets)


@contextlib.contextmanager
def _open_video(file: BinaryIO, name: str) -> Iterator[tuple[InputContainer, VideoStream]]:
    import av

    # No protocol is allowed, so a playlist cannot make FFmpeg read another file or a URL.
    options = {"protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
    # Without a name FFmpeg probes by content only. It would render any .txt file as ANSI art.
    nameless_file = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)
    try:
        container = av.open(nameless_file, "r", options=options)
    except av.FFmpegError, OSError:
        raise EdgedError(f"{name}: not an image or a video, or cut short") from None
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.cctx:
            raise EdgedError(f"{name}: not an image or a video: it has no video stream")
        check_pixel_count(name, stream.cctx.width, stream.cctx.height)
        stream.cctx.thread_type = "AUTO"
        try:
            yield container, stream
        except av.FFmpegError as error:
            raise EdgedError(
                f"{name}: the video is cut short or damaged ({error.strerror})"
            ) from None


def _demux_video(
    container: InputContainer, stream: VideoStream, name: str
) -> Iterator[Packet[VideoStream]]:
    """Yield the packets of `stream`. Raises `EdgedError` at the end of a truncated file."""
    end_time = 0.0  # Over all streams, since audio may outlast video.
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end_time = max(
                end_time, float((packet.pts + (packet.duration or 0)) * packet.time_base)
            )
        if packet.stream_index == stream.index:
            yield packet  # type: ignore[misc]
    duration = _get_declared_duration(container, stream)
    if 0 < end_time < MIN_DURATION_FRACTION * duration - DURATION_TOLERANCE:
        raise EdgedError(f"{name}: the video is cut short at {end_time:.1f} s of {duration:.1f} s")


def _get_declared_duration(container: InputContainer, stream: VideoStream) -> float:
    """Return the duration in the file's header in seconds, or 0 if it has none."""
    import av

    if container.format.name == "avi":  # FFmpeg scales an AVI's duration down to the file's size.
        return float(stream.frames * (stream.time_base or 0))
    if container.duration_estimation_method == "stream":
        return (container.duration or 0) / av.time_base
    return 0.0
