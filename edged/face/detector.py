"""The interface of the two face detectors, and the choice between them."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from edged.errors import EdgedError
from edged.face.cascade import Cascade
from edged.face.yunet import YuNet
from edged.imaging.arrays import Image
from edged.imaging.geometry import Face, compute_iou
from edged.inference.runtime import is_installed
from edged.inference.weights import YUNET
from edged.protocol.verdict import Box

SAME_FACE_IOU = 0.35  # between two detections in one frame
REDETECTION_IOU = 0.2  # between a box and its re-detection in a later frame
UPRIGHT_CONFIDENCE = 0.9  # a face with a roll of 30 degrees or more rarely reaches it


class Detector(Protocol):
    """Frames are HxWx3 BGR. Implementations are thread-safe."""

    name: str

    def detect_full_frame(self, frame: Image) -> list[Face]:
        """Return every face in the frame."""

    def detect_in_region(
        self, frame: Image, box: Box, roll: float = 0.0, is_precise: bool = False
    ) -> list[Face]:
        """Return the faces in a region around `box`, at a fraction of the full frame's cost.

        The region is rotated for a face with this `roll`. `is_precise` doubles its resolution.
        """

    def estimate_roll(self, frame: Image, face: Face, is_full_circle: bool) -> float:
        """Return `Face.roll` for a face: any angle, or one within 60 degrees of its current one."""

    def detect_rotated(self, frame: Image) -> list[Face]:
        """Return at most one face that `detect_full_frame` misses because of its roll."""


def open_detector(name: str, weights: Path) -> Detector:
    """`name` is "yunet", "cascade", or "auto" for YuNet if the directory `weights` has it."""
    if name not in ("auto", "yunet", "cascade"):
        raise EdgedError(f"detector must be auto, yunet or cascade, got {name!r}")
    if name != "cascade" and is_installed(weights, [YUNET], required=name == "yunet"):
        return YuNet(weights / YUNET)
    return Cascade()


def redetect_face(
    detector: Detector, frame: Image, box: Box, roll: float = 0.0, is_precise: bool = False
) -> Face | None:
    """Return the face that overlaps `box` most, if any does."""
    faces = detector.detect_in_region(frame, box, roll, is_precise)
    best = max(faces, key=lambda face: compute_iou(face.box, box), default=None)
    return best if best and compute_iou(best.box, box) > REDETECTION_IOU else None


def align_face(
    detector: Detector, frame: Image, face: Face, is_full_circle: bool, is_precise: bool = False
) -> Face | None:
    """Estimate the roll of `face` again, and re-detect it at that angle if it has changed."""
    roll = detector.estimate_roll(frame, face, is_full_circle)
    return None if roll == face.roll else redetect_face(detector, frame, face.box, roll, is_precise)


def is_duplicate(face: Face, others: Iterable[Face]) -> bool:
    return any(compute_iou(face.box, other.box) > SAME_FACE_IOU for other in others)


def refine_faces(detector: Detector, frame: Image, coarse_faces: Iterable[Face]) -> list[Face]:
    """Re-detect each face in its own region, as the tracker does. Sorted by descending width."""
    faces: list[Face] = []
    for coarse in coarse_faces:
        refined = redetect_face(detector, frame, coarse.box, coarse.roll)
        if refined is None or refined.confidence < UPRIGHT_CONFIDENCE or refined.roll:
            refined = align_face(detector, frame, refined or coarse, is_full_circle=True) or refined
        refined = refined or redetect_face(detector, frame, coarse.box, is_precise=True)
        faces.append(refined if refined and not is_duplicate(refined, faces) else coarse)
    return sorted(faces, key=lambda face: -face.box.width)


def find_faces(detector: Detector, frame: Image) -> list[Face]:
    """Return every face in a single image, sorted by descending width."""
    faces = refine_faces(detector, frame, detector.detect_full_frame(frame))
    return faces or detector.detect_rotated(frame)


def estimate_rotation(detector: Detector, frame: Image) -> int | None:
    """Return the clockwise degrees (0, 90, 180 or 270) that make the largest face upright.

    None if there is no face. The cascade finds only upright faces.
    """
    faces = find_faces(detector, frame)
    return -round(faces[0].roll / (math.pi / 2)) % 4 * 90 if faces else None
