"""Atomic file replacement."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

from edged.errors import EdgedError

PRIVATE_MODE = 0o600


def write_atomically(
    path: Path, data: bytes | str, *, mode: int | None = None, sync: bool = True
) -> None:
    """Replace the file at `path` with `data` in one step. A failure leaves the old file intact.

    A `str` is written as UTF-8. A symbolic link is followed. An existing file keeps its owner where
    the process may set it. A device or a pipe, such as /dev/stdout, is written directly.

    Args:
        mode: Permission bits, which apply before any data is written. None keeps those of an
            existing file, and applies the umask to a new one.
        sync: Whether to flush the file and its directory to the disk before returning.

    Raises:
        EdgedError: "<path>: <cause>" for any `OSError`, such as a full disk.
    """
    content = data.encode() if isinstance(data, str) else data
    try:
        existing = path.stat() if path.exists() else None
        if existing and not stat.S_ISREG(existing.st_mode):
            path.write_bytes(content)
            return
        if existing and mode is None:
            mode = stat.S_IMODE(existing.st_mode)
        _replace_file(path.resolve(), content, mode, existing, sync)
    except OSError as error:
        raise EdgedError(f"{path}: {error.strerror or error}") from error


def _replace_file(
    path: Path, content: bytes, mode: int | None, existing: os.stat_result | None, sync: bool
) -> None:
    # The leading dot hides the temporary file from readers of recordings and scan directories.
    temporary_path = path.with_name(f".edged-{secrets.token_hex(8)}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(temporary_path, flags, 0o666 if mode is None else PRIVATE_MODE)
    try:
        with os.fdopen(descriptor, "wb") as file:
            # An unprivileged process cannot change the owner, and FAT has no permission bits.
            with contextlib.suppress(PermissionError):
                if existing:
                    os.fchown(descriptor, existing.st_uid, existing.st_gid)
            with contextlib.suppress(PermissionError):
                if mode is not None:
                    os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            if sync:
                os.fsync(descriptor)
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
    if sync:
        _sync_directory(path.parent)


def _sync_directory(directory: Path) -> None:
    """Make a rename durable. A write-only directory and some network file systems refuse this."""
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
