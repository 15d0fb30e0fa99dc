"""Searching a dataset's directory tree, whichever system unpacked it."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from edged.errors import EdgedError
from edged.imaging.files import is_video, list_visible_entries

MAX_NESTING = 2
"""Unpacking an archive often adds one or two directory levels above its contents."""


def find_nested(root: Path, *names: str, max_depth: int = MAX_NESTING) -> Path:
    """Return the shallowest entry with one of `names`, in any case, up to `max_depth` below `root`.

    Raises `EdgedError` if there is none, or if several directories at that depth contain one.
    """
    directories = [root]
    for depth in range(max_depth + 1):
        if depth:
            directories = [path for parent in directories for path in list_subdirectories(parent)]
        matches = [path for parent in directories if (path := _match_child(parent, names))]
        if len(matches) > 1:
            raise EdgedError(
                f"{root}: both {matches[0]} and {matches[1]} are here; name one dataset"
            )
        if matches:
            return matches[0]
    raise EdgedError(f"{root}: expected to find {' or '.join(names)} here")


def find_child(directory: Path, *names: str) -> Path:
    """Return the entry of `directory` with one of `names`, in any case, or raise `EdgedError`."""
    return find_nested(directory, *names, max_depth=0)


def _match_child(directory: Path, names: tuple[str, ...]) -> Path | None:
    folded_names = {name.casefold() for name in names}
    entries = list_visible_entries(directory)
    return next((path for path in entries if path.name.casefold() in folded_names), None)


def list_subdirectories(directory: Path) -> list[Path]:
    return [path for path in list_visible_entries(directory) if path.is_dir()]


def walk_files(
    directory: Path, predicate: Callable[[Path], bool], max_depth: int = 4
) -> Iterator[Path]:
    """Yield the matching files in natural order. `max_depth` bounds a symbolic link cycle."""
    for path in list_visible_entries(directory):
        if predicate(path):
            yield path
        elif max_depth and path.is_dir():
            yield from walk_files(path, predicate, max_depth - 1)


def parse_name(path: Path, pattern: str, example: str) -> tuple[str, ...]:
    """Return the groups of `pattern` in the lower-case file name up to its first dot."""
    match = re.fullmatch(pattern, path.name.casefold().partition(".")[0])
    if not match:
        raise EdgedError(f"{path}: expected a name like {example}")
    return match.groups("")


def list_videos(directory: Path, pattern: str, example: str) -> list[tuple[Path, tuple[str, ...]]]:
    """Return each video below `directory` with the result of `parse_name`."""
    return [(path, parse_name(path, pattern, example)) for path in walk_files(directory, is_video)]


def read_lines(path: Path) -> list[str]:
    """Return a list file's non-empty lines, in lower case and with forward slashes."""
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    return [
        line.strip() for line in text.casefold().replace("\\", "/").splitlines() if line.strip()
    ]


def resolve_listed_name(
    list_path: Path, name: str, directory: Path, paths_by_stem: dict[str, Path]
) -> Path:
    """Return the file of `directory` that `name` from `list_path` refers to, by its stem."""
    stem = name.rpartition("/")[2].strip().partition(".")[0]
    if stem not in paths_by_stem:
        raise EdgedError(f"{list_path}: it lists {name[:80]!r}, which is not in {directory}")
    return paths_by_stem[stem]


def index_by_stem(directory: Path, predicate: Callable[[Path], bool]) -> dict[str, Path]:
    """Map the lower-case stem of each matching file below `directory` to its path."""
    return {path.stem.casefold(): path for path in walk_files(directory, predicate)}
