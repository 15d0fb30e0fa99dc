"""Network cameras, through PyAV: RTSP, and MJPEG over HTTP."""

import contextlib
import math
import time
from collections.abc import Iterator

import av
from av.video.reformatter import VideoReformatter

from edged.capture.source import Frame
from edged.errors import SourceError
from edged.imaging.limits import MAX_PIXELS
from edged.imaging.video import convert_to_bgr
from edged.source_spec import redact_source, validate_url

OPEN_TIMEOUT = 10.0
READ_TIMEOUT = 5.0
MAX_LAG = 3.0
MIN_NETWORK_WAIT = 0.002
"""Seconds. A packet that was read with less waiting had been buffered, and has an unknown age."""
MAX_DRAIN_SECONDS = 0.25

_COMMON_OPTIONS = {
    "tls_verify": "0",  # Cameras have self-signed certificates.
    "max_pixels": str(MAX_PIXELS),
    # Measuring the frame rate would delay the first frame by seconds, and it is not used.
    "fpsprobesize": "0",
    "analyzeduration": "1",
}
_LOGIN_ADVICE = "the camera refuses the login; check the user name and the password, then the path"
_PATH_ADVICE = "the camera has no stream at this path"
_ERROR_TEXTS: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: _LOGIN_ADVICE,
    av.HTTPForbiddenError: _LOGIN_ADVICE,
    av.HTTPNotFoundError: _PATH_ADVICE,
    av.HTTPBadRequestError: _PATH_ADVICE,
    av.ExitError: "the camera does not answer",
}


class _NotVideoError(SourceError):
    """The server answers, but not with video in the requested format."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: this URL does not serve RTSP or MJPEG video that can be decoded")


class StreamClock:
    """Maps stream timestamps to the monotonic clock, so that a backlog keeps its age.

    The frame that arrived soonest after its timestamp is taken to have had no lag.
    """

    MAX_DRIFT = 0.01
    """The fraction by which the camera's clock may run slower than the local one."""

    def __init__(self) -> None:
        self.offset = math.inf
        """Monotonic time minus stream time, in seconds."""
        self._last_timestamp: float | None = None
        self._has_advanced = False

    def get_capture_time(self, timestamp: float | None, arrival_time: float) -> float:
        """Return a frame's monotonic capture time. Call it once per frame, in order.

        A repeated, earlier or missing `timestamp` gives the previous frame's capture time, and so
        keeps the measured lag. Until the timestamps first advance, the result is `arrival_time`.
        """
        if timestamp is None:
            timestamp = self._last_timestamp or 0.0
        step = 0.0 if self._last_timestamp is None else timestamp - self._last_timestamp
        self._last_timestamp = timestamp
        self._has_advanced |= step > 0
        if self._has_advanced:
            self.offset += self.MAX_DRIFT * step if step > 0 else -step
            self.offset = min(self.offset, arrival_time - timestamp)
        else:
            self.offset = arrival_time - timestamp
        return min(arrival_time, timestamp + self.offset)


class _NetworkStream:
    """The connection and the decoder. FFmpeg's errors contain the URL, so none is passed on."""

    def __init__(self, url: str, demuxer: str, options: dict[str, str]) -> None:
        self._name = redact_source(url)
        scheme, _, remainder = validate_url(url).partition("://")
        try:
            self._container = av.open(
                f"{scheme.lower()}://{remainder}",
                "r",
                format=demuxer,
                options=_COMMON_OPTIONS | options,
                timeout=(OPEN_TIMEOUT, READ_TIMEOUT),
            )
        except av.InvalidDataError, av.EOFError:
            raise _NotVideoError(self._name) from None
        except av.FFmpegError as error:
            cause = _ERROR_TEXTS.get(type(error), f"cannot reach the camera ({error.strerror})")
            raise SourceError(f"{self._name}: {cause}") from None
        streams = [stream for stream in self._container.streams.video if stream.cctx]
        if not streams:
            self.close()
            raise _NotVideoError(self._name)
        self._decoder = streams[0].cctx
        self._packets = self._container.demux(streams[0])
        self._reformatter = VideoReformatter()

    def close(self) -> None:
        self._container.close()

    def _read_packet(self) -> av.Packet[av.VideoStream]:
        with contextlib.suppress(av.FFmpegError):
            if (packet := next(self._packets, None)) is not None and packet.size:
                return packet
        raise SourceError(f"{self._name}: the stream has ended or stalled")

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        """Yield frames, skipping damaged packets. Ends if none can be decoded within a timeout."""
        deadline = time.monotonic() + OPEN_TIMEOUT
        while time.monotonic() < deadline:
            try:
                frames = self._decoder.decode(self._read_packet())
            except av.FFmpegError:
                continue
            for frame in frames:
                yield frame
                deadline = time.monotonic() + READ_TIMEOUT

    def _next_frame(self, frames: Iterator[av.VideoFrame]) -> av.VideoFrame:
        if (frame := next(frames, None)) is None:
            raise SourceError(f"{self._name}: the stream cannot be decoded")
        return frame


class RtspSource(_NetworkStream):
    """A `Source` whose frames are dated by the stream's timestamps."""

    def __init__(self, url: str) -> None:
        super().__init__(url, "rtsp", {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"})
        self._decoder.thread_type = "AUTO"
        self._decoder.thread_count = 2  # Each further thread delays the output by one more frame.
        self._frames = self._decode_frames()
        self._clock = StreamClock()
        try:
            self._skip_backlog()
        except SourceError:
            self.close()
            raise

    def read(self) -> Frame:
        frame, capture_time = self._read_timed_frame()
        if time.monotonic() - capture_time > MAX_LAG:
            raise SourceError(
                f"{self._name}: the stream is over {MAX_LAG:g} s behind; "
                "check the network, or use the camera's smaller stream"
            )
        return Frame(convert_to_bgr(frame, self._reformatter), capture_time)

    def _read_timed_frame(self) -> tuple[av.VideoFrame, float]:
        frame = self._next_frame(self._frames)
        return frame, self._clock.get_capture_time(frame.time, time.monotonic())

    def _skip_backlog(self) -> None:
        """Skip the frames that FFmpeg buffered while probing: they arrive faster than real time."""
        deadline = time.monotonic() + READ_TIMEOUT
        previous_offset = math.inf
        self._read_timed_frame()
        while self._clock.offset < previous_offset - 0.002 and time.monotonic() < deadline:
            previous_offset = self._clock.offset
            self._read_timed_frame()


class MjpegSource(_NetworkStream):
    """A `Source` for multipart JPEG over HTTP.

    The format has no timestamps, so buffered frames are dropped, and the first frame that had to be
    waited for is dated by its arrival.
    """

    def __init__(self, url: str) -> None:
        try:
            super().__init__(url, "mpjpeg", {})
        except _NotVideoError:
            # Common ESP32-CAM firmware omits the first boundary. The raw demuxer ignores
            # boundaries, but holds each frame back until the next one starts.
            super().__init__(url, "mjpeg", {})
        self._frames = self._decode_frames()
        self._arrival_time = time.monotonic()
        if not self._decoder.width:
            self.close()
            raise _NotVideoError(self._name)

    def read(self) -> Frame:
        frame = self._next_frame(self._frames)
        return Frame(convert_to_bgr(frame, self._reformatter), self._arrival_time)

    def _read_packet(self) -> av.Packet[av.VideoStream]:
        deadline = time.monotonic() + MAX_DRAIN_SECONDS
        while True:
            idle_before = time.monotonic() - time.thread_time()
            packet = super()._read_packet()
            self._arrival_time = time.monotonic()
            wait_seconds = self._arrival_time - time.thread_time() - idle_before
            if wait_seconds >= MIN_NETWORK_WAIT or self._arrival_time > deadline:
                return packet
