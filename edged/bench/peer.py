"""Silent-Face at its fastest: YuNet on each frame, then both published networks."""

import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
from msgspec import Struct

from edged.bench import networks
from edged.bench.timing import Job, Timing
from edged.errors import EdgedError
from edged.face.scorers.minifasnet import NETWORKS, load_minifasnet_scorers
from edged.face.yunet import YuNet
from edged.imaging.arrays import Floats, Image
from edged.inference.runtime import open_session
from edged.inference.weights import YUNET

type Network = Callable[[Floats], object]

ROW_PREFIX = "Silent-Face on "


class Peer(Struct):
    """Milliseconds per frame on the fastest `runtime`.

    `scoring_ms` excludes the detector. `networks_ms` has the networks alone, on each runtime.
    """

    mean_ms: float
    scoring_ms: float
    runtime: str
    networks_ms: dict[str, float]


def _load_on_onnxruntime(path: str) -> Network:
    session = open_session(Path(path).read_bytes())
    input_name = session.get_inputs()[0].name
    return lambda tensor: session.run(None, {input_name: tensor})


def create_jobs(weights_directory: Path, frames: Sequence[Image]) -> dict[str, Job]:
    """Return a job for each runtime. They use edged's YuNet, which is faster than OpenCV's."""
    loaders = {
        "onnxruntime": _load_on_onnxruntime,
        f"OpenCV {cv2.__version__}": networks.load_on_opencv,
    }
    paths = [str(weights_directory / filename) for filename in NETWORKS]
    return {
        ROW_PREFIX + runtime: _create_job(weights_directory, [*map(load, paths)], frames)
        for runtime, load in loaders.items()
    }


def _create_job(directory: Path, loaded_networks: list[Network], frames: Sequence[Image]) -> Job:
    detector, scorers = YuNet(directory / YUNET), load_minifasnet_scorers(directory)
    stage_seconds = {"detect": 0.0, "crop": 0.0, "networks": 0.0}

    def process_frame(index: int) -> None:
        frame, start_time = frames[index % len(frames)], time.perf_counter()
        (faces,) = detector.detect_single_pass(frame)
        detection_end = time.perf_counter()
        inputs = [[scorer.prepare_input(frame, face.box) for scorer in scorers] for face in faces]
        crop_end = time.perf_counter()
        for tensors in inputs:
            for run_network, tensor in zip(loaded_networks, tensors, strict=True):
                run_network(tensor)
        stage_seconds["detect"] += detection_end - start_time
        stage_seconds["crop"] += crop_end - detection_end
        stage_seconds["networks"] += time.perf_counter() - crop_end

    return Job(process_frame, stage_seconds)


def time_on_other_python(python: Path, directory: Path, seconds: float) -> tuple[str, float]:
    """Return the name of that interpreter's OpenCV, and its milliseconds per face."""
    paths = (str(directory / filename) for filename in NETWORKS)
    command = [str(python), "-I", networks.__file__, str(seconds), *paths]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise EdgedError(f"{python} cannot run the networks on OpenCV: {cause}")
    version, milliseconds = result.stdout.split()[-2:]
    return f"OpenCV {version} of --peer-python", float(milliseconds)


def select_fastest(timings: dict[str, Timing], other_networks_ms: dict[str, float]) -> Peer:
    """Combine the fastest time of each stage, over the peer's rows and `other_networks_ms`."""
    rows = {
        name.removeprefix(ROW_PREFIX): timing.stage_ms
        for name, timing in timings.items()
        if name.startswith(ROW_PREFIX)
    }
    networks_ms = {runtime: stages["networks"] for runtime, stages in rows.items()}
    networks_ms |= other_networks_ms
    runtime = min(networks_ms, key=networks_ms.__getitem__)
    scoring_ms = min(stages["crop"] for stages in rows.values()) + networks_ms[runtime]
    detection_ms = min(stages["detect"] for stages in rows.values())
    return Peer(detection_ms + scoring_ms, scoring_ms, runtime, networks_ms)
