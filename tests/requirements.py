"""External requirements of tests. A missing one skips the test, or fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
BROWSER_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def report_missing(requirement):
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {requirement}")
    pytest.skip(f"needs {requirement}")


def require_program(name):
    """The path of an installed program."""
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    return shutil.which(name, path=search_path) or report_missing(f"{name} on PATH")


def launch_chromium(playwright):
    """Launch the system's Chromium with background networking disabled."""
    return playwright.chromium.launch(
        executable_path=require_program("chromium"), args=BROWSER_FLAGS
    )


def require_shared_path(relative):
    """A path in the maintainers' directory of recordings and weights, which is not published."""
    path = SHARED / relative
    return path if path.exists() else report_missing(f"the maintainers' {relative}")
