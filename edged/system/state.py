"""Files in the state directory."""

from pathlib import Path

from edged.errors import EdgedError
from edged.system.atomic import PRIVATE_MODE, write_atomically


def write_private_file(path: Path, data: bytes) -> None:
    """Replace `path` atomically, with mode 0600. A missing directory is created with mode 0700."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise EdgedError(f"{path.parent}: {error.strerror}; set state_directory") from None
    write_atomically(path, data, mode=PRIVATE_MODE)
