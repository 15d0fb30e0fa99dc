"""edged installed outside the checkout, with the libraries of this environment."""

import importlib.metadata
import os
import re
import shutil
import site
import subprocess
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from tests import requirements

UV = [find_uv_bin(), "--quiet", "--offline", "--no-cache"]


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def repository(tmp_path):
    """A new repository of the files that git would commit, in their current state."""
    git, directory = requirements.require_program("git"), tmp_path / "repository"
    if not (requirements.ROOT / ".git").exists():
        requirements.report_missing("a git checkout")
    names = run_command(git, "ls-files", "-zco", "--exclude-standard", cwd=requirements.ROOT)
    for name in names.split("\0"):
        if (requirements.ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(requirements.ROOT / name, directory / name)
    settings = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0"]
    for arguments in (["init"], ["add", "."], [*settings, "commit", "-m", "test"]):
        run_command(git, *arguments, cwd=directory)
    return directory


def build_wheel(repository, python):
    run_command(*UV, "build", "--wheel", "--no-build-isolation", "--python", python, repository)
    return next(repository.glob("dist/edged-*.whl"))


def get_git_url(repository, _python):
    return f"git+{repository.as_uri()}"


def copy_kernel_cache(package_directory):
    """Skip compilation: Numba keys its cache by the source's hash, so a copy stays valid."""
    for path in (requirements.ROOT / "edged").rglob("*.nb[ic]"):
        target = package_directory / path.relative_to(requirements.ROOT / "edged")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


@pytest.mark.parametrize(
    ("get_requirement", "recording", "expected_verdict"),
    [(build_wheel, "cam05/live/s00", "live"), (get_git_url, "cam05/spoof/s01", "spoof")],
)
def test_installed_package_runs_the_demo(
    get_requirement, recording, expected_verdict, repository, weights, sample, tmp_path
):
    prefix = tmp_path / "venv"
    venv.create(prefix)
    python = prefix / "bin/python"
    # The .pth files of a directory that a .pth file names are ignored, which hides the checkout.
    [site_packages] = prefix.glob("lib/python*/site-packages")
    (site_packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    install_options = ["--python", python, "--no-deps", "--no-build-isolation"]
    run_command(*UV, "pip", "install", *install_options, get_requirement(repository, python))
    shutil.rmtree(repository)
    copy_kernel_cache(site_packages / "edged")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}

    module_path = run_command(python, "-c", "import edged; print(edged.__file__)", **options)
    output = run_command(prefix / "bin/edged", "demo", "--source", sample / recording, **options)

    assert Path(module_path.strip()).is_relative_to(prefix)
    verdicts = re.findall(r"^\d\d:\d\d:\d\d +demo +(live|spoof)\b", output, re.MULTILINE)
    assert set(verdicts) == {expected_verdict}, output


def test_constraints_cover_every_dependency_and_name_no_index():
    lines = (requirements.ROOT / "constraints.txt").read_text().splitlines()
    constraints = [Requirement(line) for line in lines]  # Raises on an option such as --index-url.
    assert all(constraint.specifier and not constraint.url for constraint in constraints)
    dependencies = {Requirement(line).name for line in importlib.metadata.requires("edged")}
    unconstrained = set(map(canonicalize_name, dependencies)) - {c.name for c in constraints}
    assert unconstrained <= {"edged", "picamera2"}  # The installer takes picamera2 from apt.
