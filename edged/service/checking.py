"""The verdict on a whole file: an image, a video, a directory of frames or a fingerprint scan."""

import contextlib
import functools
import io
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from edged.errors import EdgedError
from edged.face.analyzer import FaceAnalyzer
from edged.face.pipeline import Liveness, convert_to_bgr, scale_boxes
from edged.imaging.arrays import Image
from edged.imaging.files import TimedFrames, read_media
from edged.imaging.geometry import get_centre
from edged.imaging.limits import TooLargeError
from edged.imaging.stills import open_image
from edged.inference.model import Model
from edged.inference.weights import get_weights_directory
from edged.protocol.messages import VALID_SECONDS
from edged.protocol.verdict import Box, Reason, Verdict, serialize_verdict

MAX_FPS = 120  # bounds the frame count of a clip whose duration is limited


class CheckResult(NamedTuple):
    """`ever_live` is true if the daemon would have published `live` at any moment of the file."""

    verdict: Verdict
    ever_live: bool

    @classmethod
    def from_still(cls, verdict: Verdict) -> CheckResult:
        return cls(verdict, verdict.verdict == "live")


def create_file_checker(
    model: Model, second_opinion: bool | None, detector: str, box: Box | None = None
) -> Callable[[Path], CheckResult]:
    """Return a thread-safe function that checks a file with a face or fingerprint model."""
    if model.is_fingerprint_model:
        from edged.fingerprint import ScanJudge, read_scan

        if box:
            raise EdgedError(f"a face box does not apply to the fingerprint model {model.name}")
        scan_judge = ScanJudge(model)
        return lambda path: CheckResult.from_still(scan_judge.analyze_image(read_scan(path)))
    analyzer = FaceAnalyzer(model, second_opinion, detector)
    return lambda path: check_file(analyzer, path, box)


def check_files(
    checker: Callable[[Path], CheckResult], paths: Sequence[Path]
) -> Iterator[CheckResult | Exception]:
    """Yield each file's result or its error, in order. The files are checked in parallel."""

    def check_path(path: Path) -> CheckResult | Exception:
        try:
            return checker(path)
        except (EdgedError, OSError) as error:
            return error

    if len(paths) == 1:
        yield check_path(paths[0])
        return
    from multiprocessing.pool import ThreadPool  # Its threads do not delay the exit on Ctrl-C.

    with ThreadPool() as pool:
        yield from pool.imap(check_path, paths)


def check_file(
    analyzer: FaceAnalyzer,
    source: Path | bytes,
    box: Box | None = None,
    *,
    name: str | None = None,
    max_seconds: float = math.inf,
) -> CheckResult:
    """Check a still on its one frame, and a video or a directory of frames as `run` would.

    `source` is a path or a file's contents, and `name` is what errors call it. `box` selects one
    face of a still, in pixels of the upright original. The result's boxes are at qHD. A clip longer
    than `max_seconds` raises `TooLargeError`.
    """
    name = name or ("the input" if isinstance(source, bytes) else str(source))
    media = read_media(source, name)
    if isinstance(media, np.ndarray):
        scale = _get_decoding_scale(source, name, media) if box else 1.0
        return CheckResult.from_still(_check_still(analyzer, media, box, scale))
    if box:
        raise EdgedError(f"{name}: a face box applies to a single image, not to a clip")
    return check_clip(Liveness.from_analyzer(analyzer), _limit_duration(media, max_seconds, name))


def check_image(
    image: Image | bytes | str | os.PathLike[str],
    box: Sequence[float] | None = None,
    *,
    model: Path | str | None = None,
    second_opinion: bool = True,
) -> Verdict:
    """Return the verdict on a single image, which is weaker than `Liveness`'s vote.

    Args:
        image: A uint8 BGR array of any size, the path of an image file, or that file's contents.
        box: (x, y, width, height) of the one face to check; by default every face must be live.
            It is in the upright image's pixels, as are the result's boxes.
        model: The path of a model file; by default the starter model. It stays loaded.
        second_opinion: Whether to use the second opinion if its weights are installed.
    """
    face_box = None if box is None else parse_box(box)
    if isinstance(image, bytes | str | os.PathLike):
        source = image if isinstance(image, bytes) else Path(image)
        name = "the image" if isinstance(source, bytes) else str(source)
        if not isinstance(frame := read_media(source, name), np.ndarray):
            raise EdgedError(f"{name}: not a single image; use edged.Liveness for a clip")
        scale = _get_decoding_scale(source, name, frame)
    else:
        frame = convert_to_bgr(image)
        scale = image.shape[1] / frame.shape[1]
    model_time = Path(model).stat().st_mtime if model and Path(model).exists() else None
    analyzer = _load_analyzer(model, model_time, second_opinion, get_weights_directory())
    return scale_boxes(_check_still(analyzer, frame, face_box, scale), scale)


def parse_box(value: str | Sequence[float]) -> Box:
    """Convert "x,y,width,height" or four numbers to a box; raise `EdgedError` if invalid."""
    with contextlib.suppress(TypeError, ValueError):
        box = Box(*map(float, value.split(",") if isinstance(value, str) else value))
        if all(map(math.isfinite, box)) and min(box.width, box.height) > 0:
            return box
    raise EdgedError(f"box must be x,y,width,height with a positive size, got {value!r:.80}")


@functools.lru_cache(maxsize=2)
def _load_analyzer(
    model: Path | str | None, model_time: float | None, second_opinion: bool, weights: Path
) -> FaceAnalyzer:
    """`model_time` is only part of the cache key, so that a replaced file is loaded again."""
    return FaceAnalyzer(model, None if second_opinion else False, weights=weights)


def _check_still(analyzer: FaceAnalyzer, frame: Image, box: Box | None, scale: float) -> Verdict:
    """`box` is in pixels of an original that is `scale` times the size of `frame`."""
    if box is None:
        return analyzer.analyze_image(frame)._replace(frames=1)
    x, y = get_centre(box)
    width, height = round(scale * frame.shape[1]), round(scale * frame.shape[0])
    if not (0 <= x < width and 0 <= y < height):
        raise EdgedError(f"the box's centre ({x:g}, {y:g}) is outside the {width}x{height} image")
    return analyzer.analyze_image(frame, Box(*(value / scale for value in box)))._replace(frames=1)


def _get_decoding_scale(source: Path | bytes, name: str, frame: Image) -> float:
    """Return the size of the image in `source` divided by that of its decoded `frame`."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    with file, open_image(file, name) as image:
        return max(image.size) / int(max(frame.shape[:2]))


def _limit_duration(frames: TimedFrames, max_seconds: float, name: str) -> TimedFrames:
    for index, (seconds, frame) in enumerate(frames):
        if seconds > max_seconds or index > MAX_FPS * max_seconds:
            limit = f"{max_seconds:g} s at up to {MAX_FPS} frames a second"
            raise TooLargeError(f"{name}: the clip exceeds the limit of {limit}")
        yield seconds, frame


def check_clip(liveness: Liveness, frames: Iterable[tuple[float, Image]]) -> CheckResult:
    """Pass (seconds, frame) pairs to `liveness`, and summarise its verdicts."""
    return summarize_clip((seconds, liveness.update(frame, seconds)) for seconds, frame in frames)


def summarize_clip(timed_verdicts: Iterable[tuple[float, Verdict]]) -> CheckResult:
    """The verdict that held longest among `live` and `spoof`, else the longest-held reason.

    A tie goes to `spoof`. The score is the mean over the frames with that verdict, and `frames`
    counts all of them.
    """
    durations: defaultdict[Reason, float] = defaultdict(float)
    first_verdicts: dict[Reason, Verdict] = {}
    scores: defaultdict[Reason, list[float]] = defaultdict(list)
    frame_count, interval, previous_seconds = 0, 0.0, 0.0
    verdict = Verdict("unknown", Reason.NO_FACE)
    for seconds, next_verdict in timed_verdicts:
        if frame_count:
            interval = min(seconds - previous_seconds, VALID_SECONDS)
            durations[verdict.reason] += interval
        verdict, previous_seconds = next_verdict, seconds
        frame_count += 1
        first_verdicts.setdefault(verdict.reason, verdict)
        if verdict.score is not None:
            scores[verdict.reason].append(verdict.score)
    durations[verdict.reason] += interval
    decided = [reason for reason in (Reason.SPOOF, Reason.LIVE) if reason in durations]
    informative = [
        reason for reason in durations if reason not in (Reason.NO_FACE, Reason.COLLECTING)
    ]
    fallback = Reason.COLLECTING if Reason.COLLECTING in durations else Reason.NO_FACE
    reason = max(decided or informative or [fallback], key=lambda name: round(durations[name], 6))
    score = sum(scores[reason]) / len(scores[reason]) if scores[reason] else None
    summary = first_verdicts.get(reason, verdict)._replace(score=score, frames=frame_count)
    return CheckResult(summary, Reason.LIVE in first_verdicts)


def serialize_check_result(result: CheckResult | Exception) -> dict[str, Any]:
    """Return the JSON object of `edged check --json`, without `file`."""
    if isinstance(result, Exception):
        failure = CheckResult(Verdict("unknown", Reason.ERROR), ever_live=False)
        return serialize_check_result(failure) | {"error": str(result)}
    fields: dict[str, Any] = msgspec.to_builtins(serialize_verdict(result.verdict))
    return fields | {"ever_live": result.ever_live}
