"""Writing model files."""

import os
import stat
from pathlib import Path

from edged.errors import EdgedError
from edged.system.atomic import write_atomically


def check_writable(path: Path) -> None:
    """Raise EdgedError unless a file can be created at `path`. Call it before long work."""
    directory = path.resolve().parent
    if path.is_dir() or not directory.is_dir() or not os.access(directory, os.W_OK):
        raise EdgedError(f"{path}: cannot write a file there")


def get_previous_path(path: Path) -> Path:
    """Return where the model before the one at `path` is kept: M.previous.onnx for M.onnx."""
    return path.with_name(f"{path.stem}.previous{path.suffix}")


def replace_model(path: Path, graph: bytes) -> Path | None:
    """Write `graph` to `path` atomically. Return where a different earlier file was kept."""
    previous_path = None
    if path.is_file() and (previous := path.read_bytes()) not in (graph, b""):
        previous_path = get_previous_path(path)
        write_atomically(previous_path, previous, mode=stat.S_IMODE(path.stat().st_mode))
    write_atomically(path, graph)
    return previous_path
