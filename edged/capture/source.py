"""The `Source` protocol: the seam between a camera type and the rest of edged.

To add a camera type, implement `Source` in a new module, add its specification to
`edged.source_spec`, and construct it in `edged.capture.cameras.open_camera`. `FrameReader` supplies
the thread, scaling, rotation, and reopening after a failure.
"""

from typing import NamedTuple, Protocol

from edged.imaging.arrays import Image


class Frame(NamedTuple):
    """One captured image. The source must not write to its array again."""

    image: Image
    """HxWx3 uint8 BGR, of any size."""
    capture_time: float
    """Seconds on `time.monotonic()`: the exposure time if known, else the arrival time."""


class Source(Protocol):
    """An open device, used from one thread. Its constructor opens it or raises `SourceError`."""

    def read(self) -> Frame | None:
        """Block until the next frame and return it, or None at the end of a recording.

        Raises `SourceError` after a few seconds without a frame; it never blocks indefinitely.
        """

    def close(self) -> None:
        """Release the device, in bounded time."""
