import os
import subprocess
import sys

MODULE = """
import sys
import numpy as np
from edged.imaging.jit import kernel

@kernel
def add_one(values):
    for index in range(len(values)):
        values[index] += 1

@kernel(allocates=True)
def create_values(count):
    return np.empty(count)

values = create_values(2)
values[:] = 1
add_one(values)
print(values, len(add_one.stats.cache_hits), "scipy.linalg" in sys.modules)
import scipy.linalg
"""


def test_cached_kernels_load_without_scipy_linalg(tmp_path):
    (path := tmp_path / "module.py").write_text(MODULE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold, warm = (
        subprocess.check_output([sys.executable, path], env=environment, text=True)
        for _ in range(2)
    )
    assert cold.startswith("[2. 2.] 0")
    assert warm == "[2. 2.] 1 False\n"
