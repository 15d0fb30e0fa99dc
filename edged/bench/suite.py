"""The benchmark: one thread, frames decoded beforehand, and every frame scored."""

import importlib.util
import itertools
import platform
from collections.abc import Sequence
from pathlib import Path

import cv2
from msgspec import Struct

from edged import __version__
from edged.bench import jobs, peer
from edged.bench.startup import measure_startup
from edged.bench.timing import CAMERA_FPS, Timing, time_jobs
from edged.config import Camera
from edged.datasets.recorder import read_camera_frames
from edged.demo import scene
from edged.errors import EdgedError
from edged.face.analyzer import FaceAnalyzer
from edged.face.detector import find_faces
from edged.face.pipeline import Liveness
from edged.imaging.arrays import Image
from edged.inference.download import ALL_FILES
from edged.inference.weights import get_weights_directory
from edged.system import board
from edged.training.site.placeholder import create_placeholder_model

SCENE_FRAME_COUNT, SOURCE_FRAME_COUNT = 45, 90
MIN_FRAME_COUNT, MIN_SCORED_FRACTION = 15, 0.9

PUBLISHED_FPS = {
    "Raspberry Pi 3": {"MLP": 1.84, "PLS": 2.12, "SVM": 1.96},
    "Raspberry Pi 4": {"MLP": 4.31, "PLS": 4.84, "SVM": 4.69},
    "Jetson Nano": {"MLP": 7.73, "PLS": 8.64, "SVM": 8.23},
}
"""Table 5 of Vareto and Schwartz."""


class Results(Struct):
    version: str
    board: str
    source: str
    frame_size: tuple[int, int]
    faces_per_frame: float
    setup: str
    startup_seconds: float
    peak_memory_mb: float | None
    temperature: tuple[float | None, float | None]  # °C, before and after
    throttling: list[str] | None
    timings: dict[str, Timing]
    published_fps: dict[str, float]
    peer: peer.Peer | None
    speedups: dict[str, float]
    notes: list[str]


def run_benchmark(
    source: str | None, model: Path | None, seconds: float, compare: bool, peer_python: Path | None
) -> Results:
    """Time each row for `seconds`. `compare` adds the peers, and the ratios to them."""
    cv2.setNumThreads(1)
    initial_temperature, notes = board.read_temperature(), list[str]()
    analyzer, calibrated = _load_analyzers(model)
    if not calibrated:
        notes.append("A calibrated model is not timed: run `edged models fetch`.")
    frames = _load_frames(source)
    faces_per_frame = _count_faces_per_frame(analyzer, frames)
    startup_seconds, peak_memory_mb = measure_startup(model, frames)

    rows = jobs.create_pipeline_jobs(analyzer, calibrated, frames)
    rows |= jobs.create_recipe_jobs(frames) | jobs.create_fingerprint_jobs(compare)
    directory = get_weights_directory()
    has_peer = compare and bool(analyzer.second_opinion) and analyzer.detector.name == "yunet"
    if has_peer:
        rows |= peer.create_jobs(directory, frames)
    elif compare:
        notes.append("Silent-Face is not timed: run `edged models fetch`.")
    if compare and importlib.util.find_spec("skimage"):
        rows[jobs.REFERENCE_PAPER] = jobs.create_reference_paper_job(analyzer, frames)
    elif compare:
        notes.append("The paper's recipe on scikit-image is not timed: install scikit-image.")
    other_networks_ms = {}
    if has_peer and peer_python:
        runtime, ms_per_face = peer.time_on_other_python(peer_python, directory, seconds)
        other_networks_ms[runtime] = faces_per_frame * ms_per_face
    timings = time_jobs(rows, seconds)
    fastest_peer = peer.select_fastest(timings, other_networks_ms) if has_peer else None

    board_name = board.get_model_name() or f"{platform.machine()} {platform.system()}"
    published = next((fps for name, fps in PUBLISHED_FPS.items() if name in board_name), {})
    return Results(
        version=__version__,
        board=board_name,
        source="the simulated scene" if source is None else "the given source",
        frame_size=(frames[0].shape[1], frames[0].shape[0]),
        faces_per_frame=faces_per_frame,
        setup=analyzer.summary,
        startup_seconds=startup_seconds,
        peak_memory_mb=peak_memory_mb,
        temperature=(initial_temperature, board.read_temperature()),
        throttling=board.read_throttling(),
        timings=timings,
        published_fps={f"paper recipe, {learner}": fps for learner, fps in published.items()},
        peer=fastest_peer,
        speedups=_compute_speedups(timings, fastest_peer),
        notes=notes,
    )


def _load_analyzers(model_path: Path | None) -> tuple[FaceAnalyzer, FaceAnalyzer | None]:
    """Return a passive and a calibrated analyzer. The model at `model_path` takes its own role.

    Otherwise the starter model is the passive one, and the calibrated one has random heads.
    """
    analyzer, directory = FaceAnalyzer(model_path), get_weights_directory()
    if analyzer.assurance == "calibrated":
        return FaceAnalyzer(), analyzer
    if not all((directory / file.name).exists() for file in ALL_FILES):
        return analyzer, None
    return analyzer, FaceAnalyzer(create_placeholder_model(directory, "yunet"))


def _load_frames(source: str | None) -> list[Image]:
    """Return the frames forward and then backward, so that a loop over them has no cut."""
    if source is None:
        frames = [scene.render_frame("live", n / CAMERA_FPS) for n in range(SCENE_FRAME_COUNT)]
    else:
        samples = itertools.islice(read_camera_frames(Camera(source)), SOURCE_FRAME_COUNT)
        frames = [frame for _, frame in samples]
    return frames + frames[-2:0:-1]


def _count_faces_per_frame(analyzer: FaceAnalyzer, frames: Sequence[Image]) -> float:
    """Raise `EdgedError` if the pipeline would skip frames, which would inflate its speed."""
    liveness = Liveness.from_analyzer(analyzer)
    scored_count = 0
    for index, frame in enumerate([*frames, *frames]):  # The first pass lets a freeze show.
        previous_seconds = liveness.stage_seconds["score"]
        liveness.update(frame, index / CAMERA_FPS)
        scored_count += index >= len(frames) and liveness.stage_seconds["score"] > previous_seconds
    if len(frames) < 2 * MIN_FRAME_COUNT - 2 or scored_count < MIN_SCORED_FRACTION * len(frames):
        raise EdgedError(
            f"the benchmark needs {MIN_FRAME_COUNT} or more moving frames with a clear face in "
            f"view; {scored_count / len(frames):.0%} of these are scored"
        )
    return sum(len(find_faces(analyzer.detector, frame)) for frame in frames) / len(frames)


def _compute_speedups(
    timings: dict[str, Timing], fastest_peer: peer.Peer | None
) -> dict[str, float]:
    speedups = {}
    for name in (jobs.DESCRIPTORS_ALONE, jobs.DEFAULT, jobs.CALIBRATED, jobs.CHALLENGE):
        if fastest_peer and (timing := timings.get(name)):
            scoring_ms = timing.stage_ms["score"] + timing.stage_ms["second_opinion"]
            speedups[f"{name} against Silent-Face"] = fastest_peer.mean_ms / timing.mean_ms
            speedups[f"{name} against Silent-Face, scoring only"] = (
                fastest_peer.scoring_ms / scoring_ms
            )
    if reference := timings.get(jobs.REFERENCE_PAPER):
        ratio = reference.mean_ms / timings[jobs.PAPER].stage_ms["score"]
        speedups[f"{jobs.PAPER} against scikit-image, scoring only"] = ratio
    if reference := timings.get(jobs.REFERENCE_WCBF):
        ratio = reference.mean_ms / timings[jobs.WCBF_KERNEL].mean_ms
        speedups[f"{jobs.WCBF_KERNEL} against NumPy"] = ratio
    return speedups
