"""Feature vectors of the faces in recordings, extracted in parallel and cached."""

import math
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edged.datasets import directories
from edged.datasets.recording import Recording
from edged.descriptors.recipes import Recipe
from edged.face.analyzer import FaceAnalyzer
from edged.face.cascade import Cascade
from edged.face.detector import Detector, find_faces, redetect_face, refine_faces
from edged.face.gate import apply_quality_gate
from edged.face.quality import Quality, measure_quality
from edged.face.scorers.minifasnet import compute_log_odds, compute_silent_face_margin
from edged.face.view import normalize_view
from edged.imaging.arrays import Flags, Floats, Image
from edged.imaging.geometry import Face, compute_iou
from edged.protocol.verdict import Box, Reason
from edged.training import jobs
from edged.training.views import AUGMENTATIONS, BOX_ERRORS, CASCADE, CASCADE_BOX, CONDITIONS, PLAIN

MIN_FACE_WIDTH = 40
"""Pixels. Frames with only smaller faces are skipped, as they would be trivial rejections."""

MIN_MATCH_IOU = 0.2  # between a face and its re-detection in a transformed frame

METADATA_DTYPE = np.dtype(
    [
        ("recording", "i4"),  # index into `Samples.recordings`
        ("frame", "i4"),  # index within the recording
        ("live", "?"),
        ("view", "U32"),
        ("opinion", "f4"),  # MiniFASNet's mean log-odds; NaN if not computed
        ("peer", "f4"),  # Silent-Face's own decision, > 0 for live; NaN if not computed
        ("evidence", "f4"),  # a site model's fused score; NaN for any other model
        ("quality", "f4", len(Quality._fields)),  # NaN if no face was found
    ]
)


@dataclass(frozen=True)
class Samples:
    """One row of `features` (NxD) and of `metadata` (N,) for each view of each frame."""

    recordings: list[Recording]
    features: Floats
    metadata: NDArray[Any]

    def select_rows(self, mask: Flags) -> Samples:
        return Samples(self.recordings, self.features[mask], self.metadata[mask])

    def check_quality(
        self, colour: bool, is_calibrated: bool = False
    ) -> list[tuple[bool, Reason | None]]:
        """Return, for each row, whether it passes the quality gate, and its problem if any."""
        qualities = map(Quality._make, self.metadata["quality"].tolist())
        return [
            (False, Reason.NO_FACE)
            if math.isnan(quality.width)
            else apply_quality_gate(quality, colour, is_calibrated)
            for quality in qualities
        ]

    def get_recording_mask(self, recordings: Sequence[Recording]) -> Flags:
        """Return which rows come from `recordings`."""
        names = {recording.name for recording in recordings}
        indices = [index for index, own in enumerate(self.recordings) if own.name in names]
        return np.isin(self.metadata["recording"], indices)

    def get_cameras(self) -> NDArray[np.str_]:
        """Return each row's camera name."""
        cameras = np.array([recording.camera for recording in self.recordings], str)
        return np.take(cameras, self.metadata["recording"])


class FeatureExtractor:
    """Computes `recipe`'s features, with the detector and second opinion of a `FaceAnalyzer`.

    Args:
        second_opinion: Whether to run MiniFASNet too, if it is installed.
        largest: Cameras on which the largest of several faces is the subject. On the others such a
            frame is skipped, since one face may be the attacker's own.
        weights: The directory of third-party weights.
        site_analyzer: A calibrated model's analyzer, whose detector and evidence are then used.
    """

    def __init__(
        self,
        recipe: Recipe,
        second_opinion: bool = True,
        largest: Collection[str] = (),
        weights: Path | None = None,
        site_analyzer: FaceAnalyzer | None = None,
    ) -> None:
        analyzer = FaceAnalyzer(None, None if second_opinion else False, weights=weights)
        self.detector = (site_analyzer or analyzer).detector
        self.second_opinion = analyzer.second_opinion
        self._site_fusion = site_analyzer and site_analyzer.fusion
        self._analyzer_ids = analyzer.id, site_analyzer and site_analyzer.id
        self._recipe, self._feature_count = recipe, len(recipe.get_column_descriptors())
        self._largest_face_cameras, self._cascade = largest, Cascade()

    def extract_samples(
        self, recordings: list[Recording], frame_indices: list[list[int]], views: Sequence[str]
    ) -> Samples:
        """Extract `views` of the frames that `frame_indices` lists for each recording."""
        key = self._analyzer_ids, msgspec.json.encode(self._recipe), views
        recording_jobs = [
            jobs.Job(
                self._extract_recording,
                (recording, indices, views),
                key=(key, indices, recording.name, recording.camera in self._largest_face_cameras),
                files=recording.files,
                size=len(indices),
            )
            for recording, indices in zip(recordings, frame_indices, strict=True)
        ]
        results = jobs.run_jobs(recording_jobs, "features", "frame")
        for index, (_, metadata) in enumerate(results):
            metadata["recording"], metadata["live"] = index, recordings[index].live
        features, metadata = zip(*results, strict=True)
        return Samples(recordings, np.concatenate(features), np.concatenate(metadata))

    def _extract_recording(
        self, recording: Recording, frame_indices: list[int], views: Sequence[str]
    ) -> tuple[Floats, NDArray[Any]]:
        features = np.zeros((len(frame_indices) * len(views), self._feature_count), np.float32)
        rows: list[tuple[Any, ...]] = []
        frames = directories.read_recording(recording, frame_indices) if frame_indices else ()
        for index, _, original in frames:
            seed = [zlib.crc32(recording.name.encode(errors="replace")), index]
            for view, frame, face in self._generate_views(original, recording.camera, views, seed):
                measurements: tuple[Any, ...] = (np.nan,) * 4
                if face:
                    features[len(rows)], measurements = self._measure_face(view, frame, face)
                rows.append((0, index, False, view, *measurements))
        return features[: len(rows)], np.array(rows, METADATA_DTYPE)

    def _measure_face(self, view: str, frame: Image, face: Face) -> tuple[Floats, tuple[Any, ...]]:
        """Return the (D,) features, and the metadata fields from `opinion` on."""
        quality = measure_quality(frame, face).quality
        scored_frame, scored_face = normalize_view(frame, face)
        features = self._recipe.extract_features(scored_frame, scored_face.box)
        opinion = peer = evidence = math.nan
        if view in AUGMENTATIONS:  # Tight crops must pass the gate, or the model relies on bezels.
            quality = quality._replace(context=1.0)
        elif self.second_opinion:
            logits = self._compute_logits(scored_frame, scored_face)
            opinion = compute_log_odds(logits)
            if view == PLAIN:  # Silent-Face itself does not normalize the view.
                is_unchanged = scored_frame is frame
                peer_logits = logits if is_unchanged else self._compute_logits(frame, face)
                peer = compute_silent_face_margin(peer_logits)
        if self._site_fusion:
            evidence = self._site_fusion.score(scored_frame, scored_face)
        return features, (opinion, peer, evidence, quality)

    def _compute_logits(self, frame: Image, face: Face) -> Floats:
        return np.array([scorer.compute_logits(frame, face.box) for scorer in self.second_opinion])

    def _generate_views(
        self, frame: Image, camera: str, views: Sequence[str], seed: list[int]
    ) -> Iterator[tuple[str, Image, Face | None]]:
        """Yield (view, frame, face); nothing if the frame has no unambiguous subject."""
        detections = self.detector.detect_full_frame(frame)
        if max((face.box.width for face in detections), default=0) < MIN_FACE_WIDTH:
            return
        if len(detections) > 1 and camera not in self._largest_face_cameras:
            return
        face = refine_faces(self.detector, frame, detections)[0]
        random = np.random.default_rng(seed)
        for view in views:
            if view == PLAIN:
                yield view, frame, face
            elif view == CASCADE_BOX:
                yield view, frame, redetect_face(self._cascade, frame, face.box)
            elif view == CASCADE:
                yield view, frame, _find_matching_face(self._cascade, frame, face.box)
            elif view in CONDITIONS:
                transformed, box = CONDITIONS[view](frame, face.box, random)
                yield view, transformed, _find_matching_face(self.detector, transformed, box)
            else:
                transformed, box = (AUGMENTATIONS | BOX_ERRORS)[view](frame, face.box, random)
                yield view, transformed, face._replace(box=box)


def _find_matching_face(detector: Detector, frame: Image, box: Box) -> Face | None:
    faces = find_faces(detector, frame)
    return next((face for face in faces if compute_iou(face.box, box) > MIN_MATCH_IOU), None)
