"""Importing edged changes no global state, apart from onnxruntime's telemetry switch."""

import json
import subprocess
import sys

# Third-party libraries are imported first, so that only edged's own effects are compared.
PROBE = """
import gc, importlib, json, logging, os, pkgutil, signal, sys, threading, warnings
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import av, cv2, huggingface_hub, joblib, matplotlib, numba, onnx, onnxruntime, pooch, uvicorn
import PIL.Image, scipy.optimize, scipy.stats, sklearn.neural_network, sklearn.svm
del os.environ["ORT_DISABLE_TELEMETRY"]

def read_global_state():
    return dict(os.environ) | {
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "signal handlers": [repr(signal.getsignal(n)) for n in (1, 2, 15)],
        "threads": threading.active_count(),
        "gc": [gc.isenabled(), gc.get_freeze_count()],
        "log handlers": len(logging.getLogger().handlers + logging.getLogger("edged").handlers),
        "opencv threads": cv2.getNumThreads(),
        "pillow": [PIL.Image.MAX_IMAGE_PIXELS, "HEIF" in PIL.Image.OPEN],
    }

before = read_global_state()
import edged
for module in pkgutil.walk_packages(edged.__path__, "edged."):
    if module.name != "edged.__main__":
        importlib.import_module(module.name)
print(json.dumps({k: v for k, v in read_global_state().items() if before.get(k) != v}))
"""


def run_python(code):
    command = [sys.executable, "-c", code]
    return json.loads(subprocess.check_output(command, text=True))


def test_importing_every_module_sets_only_the_telemetry_switch():
    assert run_python(PROBE) == {"ORT_DISABLE_TELEMETRY": "1"}
