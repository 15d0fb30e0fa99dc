"""Recording a sequence of array operations once, and executing it on each frame.

On a 64x64 crop, allocating arrays and checking arguments cost as much as the kernels. So each
descriptor function performs every step that reads pixels through its `run` parameter. The default
runs the step at once. With `Plan.record`, the function only allocates its arrays, and each
`Plan.execute` recomputes the returned one from the current contents of the input, which must be
contiguous uint8.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

type Runner = Callable[..., object]
"""Called as `run(function, *arguments)`."""

run_now: Runner = operator.call


class Plan:
    """Calls bound to preallocated arrays. One thread at a time may execute it."""

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []

    def record(self, function: Callable[..., object], *arguments: Any) -> None:
        self._steps.append(functools.partial(function, *arguments))

    def execute(self) -> None:
        for step in self._steps:
            step()
