"""Make PyAV's aarch64 wheel loadable on glibc 2.27 (Jetson Nano).

    python retarget_av.py SITE_PACKAGES/av.libs

Every PyAV wheel for Python 3.14 requires glibc 2.28, for two symbols of its bundled libraries:
`fcntl64`, which on 64-bit systems is an alias of `fcntl`, and `thrd_exit`, a weak reference that
may stay unresolved. This rewrites the requirement to the aarch64 base version, 2.17, without
changing any offset in the files.
"""

import sys
from pathlib import Path

VERSION_NAMES = b"\0GLIBC_2.28\0", b"\0GLIBC_2.17\0"
VERSION_HASHES = bytes.fromhex("88919606 0000"), bytes.fromhex("97919606 0000")
"""`vna_hash` (the ELF hash of the name) and `vna_flags` of an Elf64_Vernaux, little-endian."""
SYMBOL_NAMES = b"\0fcntl64\0", b"\0fcntl\0\0\0"


def retarget_library(path: Path) -> None:
    """Replace the file, and leave any hard link to it (uv's cache) unchanged."""
    content = path.read_bytes()
    if VERSION_NAMES[0] not in content:
        return
    if (count := content.count(VERSION_HASHES[0])) != 1:
        sys.exit(f"{path}: expected 1 requirement of GLIBC_2.28, found {count}")
    for old, new in (VERSION_NAMES, VERSION_HASHES, SYMBOL_NAMES):
        content = content.replace(old, new)
    path.unlink()
    path.write_bytes(content)


if __name__ == "__main__":
    for library_path in sorted(Path(sys.argv[1]).iterdir()):
        retarget_library(library_path)
