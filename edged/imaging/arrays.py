"""Aliases of the array types in function signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]
"""uint8, HxW (grey) or HxWx3 (BGR). OpenCV's stubs do not keep the dtype."""

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
