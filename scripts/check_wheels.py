"""Resolve constraints.txt for each supported board, and check that every package has a wheel.

    python scripts/check_wheels.py

It reads package metadata from the configured index, and installs nothing. Exit status 1 names the
packages without a wheel.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parent.parent
GLIBC_MINOR_VERSIONS = {
    "Raspberry Pi OS Bookworm": 36,
    "Raspberry Pi OS Trixie": 41,
    "Jetson Orin (JetPack 6)": 35,
    "Jetson Nano (JetPack 4.6)": 27,
}
UV_GLIBC_RANGE = 28, 40
"""uv has no target for 2.27 or 2.41, so the wheels of its resolution are checked by their tags."""


def get_supported_tags(glibc_minor: int) -> set[Tag]:
    platforms = [f"manylinux_2_{minor}_aarch64" for minor in range(17, glibc_minor + 1)]
    platforms.append("manylinux2014_aarch64")
    return {*cpython_tags(platforms=platforms), *compatible_tags(platforms=platforms)}


def resolve_packages(glibc_minor: int) -> dict[str, set[Tag]]:
    """Return the wheel tags of each `name==version` that deploy/install.sh would install."""
    target_minor = min(max(glibc_minor, UV_GLIBC_RANGE[0]), UV_GLIBC_RANGE[1])
    command = [
        find_uv_bin(), "pip", "compile", "--quiet", "pyproject.toml", "--format=pylock.toml",
        "--constraints=constraints.txt", "--only-binary=:all:", f"--python={sys.executable}",
        f"--python-platform=aarch64-manylinux_2_{target_minor}",
    ]  # fmt: skip
    if glibc_minor < 28:
        command.append("--overrides=deploy/nano-overrides.txt")
    lock = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    return {
        f"{package['name']}=={package['version']}": {
            tag
            for wheel in package["wheels"]
            for tag in parse_wheel_filename(wheel.get("name") or Path(wheel["url"]).name)[3]
        }
        for package in tomllib.loads(lock)["packages"]
    }


def main() -> int:
    exit_status = 0
    for board, glibc_minor in GLIBC_MINOR_VERSIONS.items():
        packages, supported_tags = resolve_packages(glibc_minor), get_supported_tags(glibc_minor)
        missing = [name for name, tags in packages.items() if tags.isdisjoint(supported_tags)]
        result = f"no wheel of {', '.join(missing)}" if missing else "all have wheels"
        print(f"{board}, glibc 2.{glibc_minor}: {len(packages)} packages; {result}")
        exit_status |= bool(missing)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
