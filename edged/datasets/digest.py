"""Identifying a recording by its content, whatever its name."""

import hashlib
from collections.abc import Iterable

from edged.datasets.recording import Recording
from edged.inference.model import Model

MAX_HASHED_BYTES = 1 << 20  # per file


def compute_digest(recording: Recording) -> str:
    """Return 12 hex digits over the start and the size of the first, middle and last file."""
    files, digest = recording.files, hashlib.sha256()
    for index in sorted({0, len(files) // 2, len(files) - 1}):
        with files[index].open("rb") as file:
            digest.update(file.read(MAX_HASHED_BYTES))
        digest.update(str(files[index].stat().st_size).encode())
    return digest.hexdigest()[:12]


def count_training_recordings(model: Model, recordings: Iterable[Recording]) -> int:
    """Return how many of `recordings` the model was trained on; 0 if its card does not say."""
    digests = set(model.card.recordings or ())
    return sum(compute_digest(recording) in digests for recording in recordings) if digests else 0
