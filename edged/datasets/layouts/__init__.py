"""Readers of public datasets, in the trees and with the protocols that their authors publish."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from edged.datasets.layouts import casia_fasd, livdet, msu_mfsd, nuaa, oulu_npu, replay_attack, siw
from edged.datasets.recording import Split
from edged.errors import EdgedError


class _Layout(NamedTuple):
    read_splits: Callable[..., list[Split]]
    protocol_count: int = 0  # If positive, `read_splits` takes the protocol number.


_LAYOUTS = {
    "oulu-npu": _Layout(oulu_npu.read_splits, 4),
    "siw": _Layout(siw.read_splits, 3),
    "casia-fasd": _Layout(casia_fasd.read_splits),
    "msu-mfsd": _Layout(msu_mfsd.read_splits),
    "replay-attack": _Layout(replay_attack.read_splits),
    "nuaa": _Layout(nuaa.read_splits),
    "livdet": _Layout(livdet.read_splits),
}
LAYOUTS = tuple(_LAYOUTS)


def read_splits(layout: str, root: Path, protocol: int | None = None) -> list[Split]:
    """Return one `Split` per round of `protocol` (default 1); for LivDet, one per sensor.

    Only file names and lists are read, no images. Every part of every split has both classes.
    """
    if layout not in _LAYOUTS:
        raise EdgedError(f"there is no layout {layout!r}: choose from {', '.join(LAYOUTS)}")
    read_layout, protocol_count = _LAYOUTS[layout]
    if protocol is not None and not 1 <= protocol <= max(protocol_count, 1):
        available = f"protocols 1 to {protocol_count}" if protocol_count else "only one protocol"
        raise EdgedError(f"{layout} has {available}, so there is no protocol {protocol}")
    try:
        splits = read_layout(root, protocol or 1) if protocol_count else read_layout(root)
    except OSError as error:
        raise EdgedError(f"{error.filename or root}: {error.strerror}") from None
    for split in splits:
        _validate_split(root, split)
    return splits


def _validate_split(root: Path, split: Split) -> None:
    parts = {"training": split.train, "validation": split.validation, "test": split.test}
    seen: set[Path] = set()
    for part, recordings in parts.items():
        if recordings is None:
            continue
        for live, kind in ((True, "live recordings"), (False, "attacks")):
            if not any(recording.live == live for recording in recordings):
                raise EdgedError(f"{root}: the {part} part of {split.name} has no {kind}")
        for file in (file for recording in recordings for file in recording.files):
            if file in seen:
                raise EdgedError(f"{file}: {split.name} lists it twice")
            seen.add(file)
