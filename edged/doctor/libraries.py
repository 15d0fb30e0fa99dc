"""Checks that onnxruntime and the Numba kernels load."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from edged.config import Config
from edged.doctor.finding import Finding, Findings
from edged.system import board

PROBE_TIMEOUT = 120
REINSTALL_ADVICE = "run deploy/install.sh again, or reinstall edged with pip"


def check_onnxruntime(_: Config) -> Findings:
    """Import it in a subprocess, because its known failures kill the importing process."""
    command = [sys.executable, "-c", "import onnxruntime; print(onnxruntime.__version__)"]
    try:
        probe = subprocess.run(
            command, capture_output=True, errors="replace", cwd="/", timeout=PROBE_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        yield Finding("FAIL", f"the import takes over {PROBE_TIMEOUT} s", REINSTALL_ADVICE)
        return
    if probe.returncode == -signal.SIGILL:
        fix = f"this build does not support the CPU; {REINSTALL_ADVICE}"
        yield Finding("FAIL", "the import dies of an illegal instruction", fix)
    elif probe.returncode == -signal.SIGABRT and (cores := board.read_offline_cores()):
        fix = "turn every core on with `sudo nvpmodel -m 0`"
        yield Finding("FAIL", f"the import aborts while cores {cores} are offline", fix)
    elif probe.returncode:
        cause = probe.stderr.strip().rpartition("\n")[2] or f"exit status {probe.returncode}"
        yield Finding("FAIL", f"the import fails: {cause}", REINSTALL_ADVICE)
    else:
        yield Finding("ok", probe.stdout.strip())


def check_kernels(_: Config) -> Findings:
    """Compile one kernel, or load it from the cache. `check_models` covers the others."""
    import numpy as np

    try:
        from edged.descriptors import lbp

        lbp.convert_colour_planes(np.zeros((4, 4, 3), np.uint8))
    except PermissionError:
        fix = (
            "Numba executes the code that it compiles: remove MemoryDenyWriteExecute from the unit"
        )
        yield Finding("FAIL", "compiled code may not run", fix)
    except RuntimeError:
        fix = "set NUMBA_CACHE_DIR to a directory that this user may write to"
        yield Finding("FAIL", "no writable directory for the kernel cache", fix)
    except Exception as error:  # A corrupt pickle can raise anything.
        yield describe_corrupt_cache(error)
    else:
        directory = os.environ.get("NUMBA_CACHE_DIR") or "the default directory"
        yield Finding("ok", f"they compile and run; cached in {directory}")


def describe_corrupt_cache(error: Exception) -> Finding:
    directory = os.environ.get("NUMBA_CACHE_DIR") or str(Path(__file__).parent.parent)
    command = f"sudo find {shlex.quote(directory)} -name '*.nb[ic]' -delete"
    first_line = str(error).strip().partition("\n")[0]
    return Finding(
        "FAIL",
        f"the kernels do not load ({type(error).__name__}: {first_line})",
        f"empty the kernel cache with `{command}`; else {REINSTALL_ADVICE}",
    )
