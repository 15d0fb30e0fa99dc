"""Writing generated files with the right owner and mode."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from edged.config import read_secret
from edged.system.atomic import PRIVATE_MODE, write_atomically

SERVICE_GROUP = "edged"
PUBLIC_MODE, GROUP_READABLE_MODE = 0o644, 0o640


def create_directory(path: Path) -> None:
    """Create `path` and its parents so that the service can traverse them, whatever the umask."""
    for directory in reversed([path, *path.parents]):
        if not directory.exists():
            directory.mkdir()
            directory.chmod(0o755)


class FileWriter:
    """Skips a file that already has the content, and records the paths that it changed."""

    def __init__(self) -> None:
        self.changed_paths: list[Path] = []

    def write(self, path: Path, text: str, mode: int = PUBLIC_MODE) -> bool:
        """Return whether the file is new. An existing file keeps its mode and owner."""
        is_new = not path.exists()
        if is_new or path.read_bytes() != text.encode():
            create_directory(path.parent)
            write_atomically(path, text, mode=mode if is_new else None)
            self.changed_paths.append(path)
        return is_new

    def write_private(self, path: Path, text: str) -> None:
        """Write a file for its owner and, on an installed system, the service's group."""
        if self.write(path, text, PRIVATE_MODE) and os.geteuid() == 0:
            with contextlib.suppress(LookupError):
                shutil.chown(path, group=SERVICE_GROUP)
                path.chmod(GROUP_READABLE_MODE)

    def write_secret(self, path: Path, secret: str) -> None:
        self.write_private(path, f"{secret}\n")

    def create_secret(self, path: Path) -> str:
        """Return the secret in `path`, after generating 256 random bits if the file is absent."""
        if not path.exists():
            self.write_secret(path, secrets.token_hex(32))
        return read_secret(path)
