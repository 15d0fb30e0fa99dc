import os
import subprocess
import sys

import pytest

from edged.config import Config
from edged.doctor import libraries
from tests.harness import run_edged_process

KILL_WITH_SIGILL = "os.kill(os.getpid(), signal.SIGILL)"


@pytest.fixture
def fake_onnxruntime(tmp_path, monkeypatch):
    """Returns a function that sets the source of the onnxruntime that subprocesses import."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    preamble = "import os, resource, signal; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    return lambda code: (tmp_path / "onnxruntime.py").write_text(preamble + code)


@pytest.mark.parametrize(
    ("code", "expected_grade", "expected_text"),
    [
        (KILL_WITH_SIGILL, "FAIL", "illegal instruction"),
        ("os.abort()", "FAIL", "nvpmodel"),
        ("raise ImportError('GLIBC_2.28 not found')", "FAIL", "GLIBC_2.28"),
        ("__version__ = '1.28.0'", "ok", "1.28.0"),
    ],
)
def test_onnxruntime_import(
    write_board_files, fake_onnxruntime, code, expected_grade, expected_text
):
    write_board_files({"sys/devices/system/cpu/offline": "2-3\n"})
    fake_onnxruntime(code)
    [finding] = libraries.check_onnxruntime(Config())
    assert finding.grade == expected_grade and expected_text in finding.text + finding.fix


def test_doctor_survives_an_onnxruntime_that_crashes(fake_onnxruntime, weights):
    fake_onnxruntime(KILL_WITH_SIGILL)
    result = run_edged_process("doctor", "model", "camera")
    assert (result.returncode, result.stderr, result.stdout.count("skipped")) == (1, "", 2)


def test_fix_for_a_corrupt_kernel_cache_works(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "the cache")}

    def run_doctor():
        command = [sys.executable, "-m", "edged", "doctor", "kernels"]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    assert run_doctor().returncode == 0
    for index_path in tmp_path.rglob("*.nbi"):
        index_path.write_bytes(b"")  # As after a power failure.
    result = run_doctor()
    assert (result.returncode, result.stderr) == (1, "")
    subprocess.run(result.stdout.split("`")[1].removeprefix("sudo "), shell=True, check=True)
    assert run_doctor().returncode == 0
