"""The decorator of every Numba kernel: short compile time, and a light load from the cache."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, overload

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys


class _KernelCache(FunctionCache):
    """Numba's disk cache, without the cost of the compiler on a cache hit."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base method first imports the implementation of every NumPy function, and with them
        # scipy.linalg. Machine code needs only the runtime; on a miss the compiler loads the rest.
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # On a full disk, compile again at the next start.
            super().save_overload(signature, data)  # type: ignore[no-untyped-call]


@overload
def kernel[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def kernel[Function: Callable[..., Any]](
    *, allocates: bool = False, **options: Any
) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, allocates: bool = False, **options: Any) -> Any:
    """Compile `function` on its first call, cache it on disk, and run it without the GIL.

    Division by zero follows NumPy and does not raise. `options` go to `numba.njit`.

    Unless `allocates` is true, the kernel cannot create or return arrays, so its caller passes
    outputs and scratch space. Numba compiles each allocation, reduction and slice assignment as a
    function of its own, which takes longer than most kernels' loops.
    """
    if function is None:
        return functools.partial(kernel, allocates=allocates, **options)
    options |= {"no_cfunc_wrapper": True, "_nrt": allocates}
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = _KernelCache(function)  # type: ignore[no-untyped-call]
    return dispatcher
