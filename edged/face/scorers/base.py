"""The interface that every face scorer implements."""

from typing import Protocol

from edged.imaging.arrays import Image
from edged.imaging.geometry import Face


class Scorer(Protocol):
    """Maps one face in one frame to a score. Stateless and thread-safe.

    Attributes:
        name: Identifies the scorer in a `LinearRule`; unique within a `Fusion`.
        id: A hash of the scorer's weights; part of `FaceAnalyzer.id`.
        max_age: Seconds for which a score stays valid. With 0 the scorer runs on every frame, on
            the frame thread. Otherwise `ScoreCache` schedules it, possibly on another thread.
    """

    name: str
    id: str
    max_age: float

    def score(self, frame: Image, face: Face) -> float:
        """Return log-odds that `face` is live, up to the scale and bias that a rule applies.

        `frame` is HxWx3 uint8 BGR, at most qHD, and must not be modified.
        """
