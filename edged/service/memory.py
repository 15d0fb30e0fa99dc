"""Tuning of the allocator and the garbage collector for a long-running process."""

import contextlib
import ctypes
import gc
import mmap
import sys
from collections.abc import Iterator

import psutil

M_ARENA_MAX = -8  # A parameter of glibc's mallopt.


def limit_malloc_arenas() -> None:
    """Use one arena for all threads, since each arena keeps the memory of its freed frames."""
    _call_glibc("mallopt", M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Return free heap pages to the operating system."""
    _call_glibc("malloc_trim", 0)


def release_startup_memory() -> None:
    """Trim the heap, and unmap the clean pages of LLVM, which only loads or compiles kernels.

    They are about 60 MB. A page that is needed again is read back from the library's file.
    """
    trim_heap()
    if sys.platform != "linux":
        return
    for mapping in psutil.Process().memory_maps(grouped=False):
        # A relocated page differs from the file, so discarding it would corrupt the library.
        is_clean = "w" not in mapping.perms and not (mapping.anonymous or mapping.swap)
        if is_clean and "libllvmlite" in mapping.path:
            start, end = (int(address, 16) for address in mapping.addr.split("-"))
            address, length = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
            _call_glibc("madvise", address, length, mmap.MADV_DONTNEED)


@contextlib.contextmanager
def freeze_startup_objects() -> Iterator[None]:
    """Exclude what the block allocates from garbage collection.

    A full collection would otherwise traverse all of Numba's objects and delay a frame.
    """
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


def _call_glibc(function_name: str, *arguments: object) -> None:
    with contextlib.suppress(AttributeError):  # Another C library.
        getattr(ctypes.CDLL(None), function_name)(*arguments)
