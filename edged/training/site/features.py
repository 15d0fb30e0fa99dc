"""Extracting the rows that a site model is fitted and validated on."""

import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edged.datasets import directories
from edged.datasets.recording import Recording
from edged.descriptors.lbp import FOLDED_BIN_COUNT, PLANE_COUNT
from edged.descriptors.recipes import FaceRecipe
from edged.face.detector import find_faces, open_detector
from edged.face.drift import STATISTICS, measure_statistics
from edged.face.fusion import run_scorers
from edged.face.gate import CALIBRATED_LIMITS, find_quality_problem
from edged.face.quality import measure_quality
from edged.face.scorers.minifasnet import NETWORKS, load_minifasnet_scorers
from edged.face.scorers.verifier import create_starter_fusion, extract_verifier_features
from edged.face.view import normalize_view
from edged.imaging.arrays import Flags, Floats, Image
from edged.imaging.files import assign_timestamps, is_still
from edged.imaging.geometry import Face
from edged.imaging.video import DEFAULT_FPS
from edged.inference.encoder import EMBEDDING_WIDTH, FEATURE_COUNT, Encoder
from edged.inference.runtime import is_installed
from edged.protocol.verdict import Reason
from edged.training.jobs import Job, run_jobs
from edged.training.site.augmentation import augment_view

SAMPLE_INTERVAL = 0.75  # seconds; how often the verifier runs on a stream
MIN_SAMPLES, MAX_SAMPLES = 4, 40  # frames per recording
RECIPE = FaceRecipe()

ROW_DTYPE = np.dtype(
    [
        ("recording", "i4"),  # index into `SiteSamples.recordings`
        ("seconds", "f4"),
        ("is_augmented", "?"),
        ("frame_share", "f4"),  # how many frames of the recording this one stands for
        ("frame_size", "i4", 2),  # width, height
        ("has_colour", "?"),
        ("statistics", "f4", len(STATISTICS)),
        ("starter", "f4"),  # the passive check's evidence; NaN without the veto
    ]
)


class FeatureLayout(NamedTuple):
    """Column ranges of a row: the verifier's features, then the second opinion's log-odds."""

    encoder: list[slice]
    texture: slice
    descriptors: slice
    opinion: slice

    @classmethod
    def create(cls) -> FeatureLayout:
        texture_end = FEATURE_COUNT + PLANE_COUNT * FOLDED_BIN_COUNT
        end = texture_end + len(RECIPE.get_column_descriptors())
        starts = range(0, FEATURE_COUNT, EMBEDDING_WIDTH)
        return cls(
            [slice(start, start + EMBEDDING_WIDTH) for start in starts],
            slice(FEATURE_COUNT, texture_end),
            slice(texture_end, end),
            slice(end, end + 1),
        )


class SiteSamples(NamedTuple):
    """`features` is float32 (N, D) in `FeatureLayout`, and `rows` is (N,) of ROW_DTYPE."""

    recordings: Sequence[Recording]
    features: Floats
    rows: NDArray[Any]

    def get_column(self, get_value: Callable[[Recording], object]) -> NDArray[Any]:
        """Return `get_value` of each row's recording."""
        values = np.array([get_value(recording) for recording in self.recordings])
        return values[self.rows["recording"]]  # type: ignore[no-any-return]

    def select_rows(self, mask: Flags) -> SiteSamples:
        return (
            self
            if mask.all()
            else self._replace(features=self.features[mask], rows=self.rows[mask])
        )


class SiteFeatureExtractor:
    """Runs the daemon's detector, quality gate and scorers on sampled frames.

    Args:
        detector: "yunet", "cascade", or "auto" for YuNet if installed.
        second_opinion: True requires MiniFASNet, False disables it, None uses it if installed.
        use_starter: Whether to compute the starter's evidence, for its veto.
        largest_face_cameras: On other cameras a frame with several faces is skipped.
    """

    def __init__(
        self,
        weights_directory: Path,
        detector: str = "auto",
        second_opinion: bool | None = None,
        use_starter: bool = True,
        largest_face_cameras: Collection[str] = (),
    ) -> None:
        self.encoder = Encoder(weights_directory)
        self.detector = open_detector(detector, weights_directory)
        is_enabled = second_opinion is not False and is_installed(
            weights_directory, [*NETWORKS], bool(second_opinion)
        )
        self.second_opinion = load_minifasnet_scorers(weights_directory) if is_enabled else ()
        self._starter = (
            create_starter_fusion(self.detector.name, self.second_opinion) if use_starter else None
        )
        self._largest_face_cameras = largest_face_cameras
        self.layout = FeatureLayout.create()

    def extract_samples(
        self, recordings: Sequence[Recording], on_progress: Callable[[float], None] | None = None
    ) -> SiteSamples:
        """Return the usable frames' rows. A recording's rows depend on no other recording."""
        scorers = self._starter.scorers if self._starter else self.second_opinion
        settings = self.detector.name, self.encoder.id, [scorer.id for scorer in scorers]
        jobs = [
            Job(
                self._extract_recording,
                (recording,),
                key=("site", settings, recording.camera in self._largest_face_cameras),
                files=recording.files,
            )
            for recording in recordings
        ]
        results = run_jobs(jobs, "features", "recording", on_progress)
        for index, (_, rows) in enumerate(results):
            rows["recording"] = index
        features, rows = map(np.concatenate, zip(*results, strict=True))
        return SiteSamples(recordings, features, rows)

    def _extract_recording(self, recording: Recording) -> tuple[Floats, NDArray[Any]]:
        frame_count = directories.count_frames(recording)
        indices = _select_frame_indices(recording, frame_count)
        features, rows = [], []
        for index, seconds, frame in directories.read_recording(recording, indices):
            faces = find_faces(self.detector, frame)
            if not faces or (len(faces) > 1 and recording.camera not in self._largest_face_cameras):
                continue
            measurement = measure_quality(frame, faces[0])
            if find_quality_problem(measurement.quality, CALIBRATED_LIMITS, colour=False):
                continue
            problem = find_quality_problem(measurement.quality, CALIBRATED_LIMITS)
            plain = normalize_view(frame, faces[0])
            random = np.random.default_rng([index, int(frame[::16, ::16].sum())])
            for is_augmented, view in enumerate([plain, augment_view(*plain, random)]):
                row_features, starter = self._score_view(*view, with_starter=not is_augmented)
                features.append(row_features)
                rows.append((
                    0, seconds, is_augmented, frame_count / len(indices), frame.shape[1::-1],
                    problem != Reason.NO_COLOUR, measure_statistics(measurement), starter,
                ))  # fmt: skip
        matrix = np.array(features, np.float32).reshape(-1, self.layout.opinion.stop)
        return matrix, np.array(rows, ROW_DTYPE)

    def _score_view(self, frame: Image, face: Face, with_starter: bool) -> tuple[Floats, float]:
        """Return a row of features, and the starter's evidence or NaN."""
        starter = self._starter if with_starter else None
        scores = run_scorers(starter.scorers if starter else self.second_opinion, frame, face)
        opinion = sum(scores[s.name] / len(self.second_opinion) for s in self.second_opinion)
        features = extract_verifier_features(self.encoder, RECIPE, frame, face)
        return np.append(features, np.float32(opinion)), starter.combine(
            scores
        ) if starter else np.nan


def _select_frame_indices(recording: Recording, frame_count: int) -> list[int]:
    """Return about one index per SAMPLE_INTERVAL. A video is taken to run at DEFAULT_FPS."""
    duration = frame_count / DEFAULT_FPS
    if is_still(recording.files[0]):
        duration = assign_timestamps(list(recording.files))[-1][0]
    count = min(MAX_SAMPLES, max(MIN_SAMPLES, math.ceil(duration / SAMPLE_INTERVAL)))
    return directories.get_spaced_indices(frame_count, count)
