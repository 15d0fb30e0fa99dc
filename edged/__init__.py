"""Face and fingerprint liveness for doors.

Importing this package loads neither OpenCV nor Numba; `Liveness` and `check_image` load them on
first access.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from edged.errors import EdgedError

if TYPE_CHECKING:
    from edged.face.pipeline import Liveness
    from edged.service.checking import check_image

__version__ = "0.2.0"
__all__ = ["EdgedError", "Liveness", "check_image"]

_LAZY_MODULES = {"Liveness": "edged.face.pipeline", "check_image": "edged.service.checking"}

# onnxruntime reads this variable at import; its Python switch takes effect after the first event.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'edged' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_MODULES[name]), name)
