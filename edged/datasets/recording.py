"""The types that every dataset reader returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct


@dataclass(frozen=True)
class Recording:
    """One presentation: a video, a still, the frames of a directory, or the scans of one finger.

    Its files are highly correlated, so a split keeps them together.
    """

    name: str  # unique in its dataset
    files: tuple[Path, ...]
    live: bool
    camera: str = ""  # or the fingerprint sensor
    attack: str = ""  # "print", "phone", "latex"...; empty if live or not known
    person: str = ""
    first_frames: int | None = None  # where a protocol allows only the start of a video


class CameraSettings(Struct, frozen=True):
    """The orientation settings that were applied to a recording's frames before storing them."""

    rotate: Literal[0, 90, 180, 270] = 0
    flip: bool = False


class Split(NamedTuple):
    """One round of a protocol. Without `validation`, the threshold is chosen within `train`."""

    name: str
    train: list[Recording]
    test: list[Recording]
    validation: list[Recording] | None = None
