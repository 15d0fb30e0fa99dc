"""The workloads of `edged bench`, by row name."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any, get_args

import numpy as np

from edged.bench.reference_wcbf import compute_reference_wcbf
from edged.bench.timing import CAMERA_FPS, Job
from edged.demo import scene
from edged.descriptors.finger import WcbfRecipe
from edged.descriptors.recipes import FaceRecipe, PaperRecipe
from edged.descriptors.wcbf import wcbf
from edged.face.analyzer import FaceAnalyzer
from edged.face.detector import find_faces
from edged.face.pipeline import STAGES, Liveness
from edged.imaging.arrays import Image
from edged.inference.model import Model
from edged.training.learners import Learner
from edged.training.untrained import build_untrained_ensemble

MEMBER_COUNT = 100
"""The size of the ensembles in Vareto and Schwartz's table."""
DEFAULT, DESCRIPTORS_ALONE = "default", "descriptors alone"
CALIBRATED, CHALLENGE = "calibrated", "default, during a challenge"
PAPER, REFERENCE_PAPER = "paper recipe, PLS", "paper recipe, PLS, on scikit-image"
WCBF_KERNEL, REFERENCE_WCBF = "WCBF kernel", "WCBF on NumPy"


class DeferredExecutor(Executor):
    """Runs its tasks only in `run_tasks`, as if another core had finished them between frames."""

    def __init__(self) -> None:
        self._tasks: list[tuple[Future[Any], Callable[[], Any]]] = []

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._tasks.append((future, lambda: function(*args, **kwargs)))
        return future

    def run_tasks(self) -> None:
        while self._tasks:
            future, task = self._tasks.pop(0)
            if future.set_running_or_notify_cancel():
                future.set_result(task())


def create_stream_job(
    analyzer: FaceAnalyzer, frames: Sequence[Image], frame_thread_only: bool = False
) -> Job:
    """Loop `frames` through the pipeline, with the timestamps of a 30 fps camera.

    With `frame_thread_only`, the work that the daemon hands to another thread is not timed.
    """
    executor = DeferredExecutor()
    liveness = Liveness.from_analyzer(analyzer, executor=executor if frame_thread_only else None)
    return Job(
        lambda index: liveness.update(frames[index % len(frames)], index / CAMERA_FPS),
        liveness.stage_seconds,
        executor.run_tasks,
    )


def create_challenge_job(analyzer: FaceAnalyzer, frames: Sequence[Image]) -> Job:
    """Like `create_stream_job`, with a challenge pending on every frame."""
    liveness: Liveness | None = None
    stage_seconds = dict.fromkeys(STAGES, 0.0)

    def process_frame(index: int) -> None:
        nonlocal liveness
        if liveness is None:  # Nobody follows the prompts, and failures would lock one pipeline.
            liveness = Liveness.from_analyzer(analyzer)
            liveness.stage_seconds = stage_seconds
            liveness.start_challenge(index / CAMERA_FPS)
        if liveness.update(frames[index % len(frames)], index / CAMERA_FPS).challenge != "pending":
            liveness = None

    return Job(process_frame, stage_seconds)


def create_pipeline_jobs(
    passive: FaceAnalyzer, calibrated: FaceAnalyzer | None, frames: Sequence[Image]
) -> dict[str, Job]:
    jobs = {}
    default = passive if passive.second_opinion else None
    for name, analyzer in ((DEFAULT, default), (CALIBRATED, calibrated)):
        if analyzer:
            jobs[name] = create_stream_job(analyzer, frames)
            jobs[f"{name}, frame thread only"] = create_stream_job(analyzer, frames, True)
    if default and default.detector.name == "yunet":
        jobs[CHALLENGE] = create_challenge_job(default, frames)
    with_cascade = FaceAnalyzer(passive.model, False, "cascade")
    empty_frames = [scene.render_frame("empty", index / CAMERA_FPS) for index in range(12)]
    return jobs | {
        DESCRIPTORS_ALONE: create_stream_job(FaceAnalyzer(passive.model, False), frames),
        "descriptors alone, cascade": create_stream_job(with_cascade, frames),
        "empty scene": create_stream_job(passive, empty_frames),
    }


def create_recipe_jobs(frames: Sequence[Image]) -> dict[str, Job]:
    jobs = {}
    for name, recipe in (("face", FaceRecipe()), ("paper", PaperRecipe())):
        for learner in get_args(Learner):
            model = Model(build_untrained_ensemble(recipe, learner, MEMBER_COUNT)[0])
            job = create_stream_job(FaceAnalyzer(model, False), frames)
            jobs[f"{name} recipe, {learner.upper()}"] = job
    return jobs


def create_reference_paper_job(analyzer: FaceAnalyzer, frames: Sequence[Image]) -> Job:
    """The `paper` recipe on scikit-image and scikit-learn. Detection is not timed."""
    from edged.bench.reference_paper import extract_reference_features

    recipe = PaperRecipe()
    _, member = build_untrained_ensemble(recipe, "pls", MEMBER_COUNT)
    boxes = [[face.box for face in find_faces(analyzer.detector, frame)] for frame in frames]

    def process_frame(index: int) -> list[Any]:
        frame, frame_boxes = frames[index % len(frames)], boxes[index % len(frames)]
        rows = [extract_reference_features(recipe, frame, box)[None] for box in frame_boxes]
        return [member.predict(row) for row in rows for _ in range(MEMBER_COUNT)]

    return Job(process_frame)


def create_fingerprint_jobs(with_reference: bool) -> dict[str, Job]:
    """WCBF on a synthetic 312x372 scan of concentric ridges."""
    rows, columns = np.mgrid[:372, :312]
    radius = np.hypot(rows - 186, 1.25 * (columns - 156))
    noise = np.random.default_rng(0).normal(0, 4, radius.shape)
    scan = (np.where(radius < 170, 140 + 60 * np.sin(radius / 1.5), 220) + noise).astype(np.uint8)
    recipe = WcbfRecipe()
    jobs = {
        WCBF_KERNEL: Job(lambda _: wcbf(scan, 8.0)),
        "wcbf recipe": Job(lambda _: recipe.extract_features(scan)),
    }
    if with_reference:
        jobs[REFERENCE_WCBF] = Job(lambda _: compute_reference_wcbf(scan, 8.0))
    return jobs
