"""Trials on whole clips, for edged and for Silent-Face on the same frames."""

from collections.abc import Iterator, Sequence

import numpy as np

from edged.datasets import directories
from edged.datasets.recording import Recording
from edged.face.analyzer import FaceAnalyzer
from edged.face.pipeline import Liveness
from edged.face.scorers.minifasnet import compute_silent_face_margin
from edged.imaging.arrays import Image
from edged.metrics.rates import Trial
from edged.protocol.verdict import Reason
from edged.service.checking import CheckResult, check_clip
from edged.training import jobs
from edged.training.trials import build_binary_verdict, get_camera_group

PEER_FRAME_COUNT = 5  # per clip


def build_clip_trial(group: str, recording: Recording, result: CheckResult) -> Trial:
    """Apply the clip rule: an attack is accepted if it was `live` at any moment."""
    if result.ever_live and not recording.live:
        return Trial(group, recording, result.verdict._replace(verdict="live", reason=Reason.LIVE))
    return Trial(group, recording, result.verdict)


def check_recordings(
    analyzer: FaceAnalyzer, recordings: Sequence[Recording]
) -> list[tuple[Trial, Trial]]:
    """Return edged's and Silent-Face's trial of each recording. Needs the second opinion."""
    clip_jobs = [jobs.Job(_check_recording, (analyzer, recording)) for recording in recordings]
    return jobs.run_jobs(clip_jobs, "clips", "clip")


def _check_recording(analyzer: FaceAnalyzer, recording: Recording) -> tuple[Trial, Trial]:
    """Silent-Face has no vote, so it gets the mean of its decisions on evenly spaced frames."""
    frame_count = directories.count_frames(recording)
    peer_indices = directories.get_spaced_indices(frame_count, PEER_FRAME_COUNT)
    margins = []

    def generate_frames() -> Iterator[tuple[float, Image]]:
        for index, timestamp, frame in directories.read_recording(recording):
            if index in peer_indices and (faces := analyzer.detector.detect_full_frame(frame)):
                box = max((face.box for face in faces), key=lambda box: box.width)
                logits = [scorer.compute_logits(frame, box) for scorer in analyzer.second_opinion]
                margins.append(compute_silent_face_margin(np.array(logits)))
            yield timestamp, frame

    result = check_clip(Liveness.from_analyzer(analyzer), generate_frames())
    group, margin = get_camera_group(recording), float(np.mean(margins or [-1]))
    peer_verdict = build_binary_verdict(margin > 0, (margin + 1) / 2)
    return build_clip_trial(group, recording, result), Trial(group, recording, peer_verdict)
