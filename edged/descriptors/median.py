"""The residual of a 7x7 median, by sorting networks (Batcher 1968, doi:10.1145/1468075.1468121).

A network has no branches, so the compiler runs it on a whole vector of pixels at once. Each row's
seven values are sorted once for the seven windows that contain them, and four vertically adjacent
windows share the merges of their common rows.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from edged.descriptors.plan import Runner, run_now
from edged.imaging.arrays import Floats, Image
from edged.imaging.jit import kernel

RADIUS = 3
TILE = 64
"""Columns per tile. Constant offsets let the compiler rule out overlapping loads and stores."""
ROW_STRIDE = 7 * TILE
"""Bytes of one tile row's sorted values, stored rank by rank."""
BAND = 64
"""Rows per tile. A tile's sorted values then fit in a 32 kB data cache."""

type Values = tuple[Any, ...]


def compute_median_residual(grey: Image, run: Runner = run_now) -> Floats:
    """Return an HxW uint8 image minus its 7x7 median, as float32. The border is replicated."""
    height, width = grey.shape
    borders = RADIUS, RADIUS + -height % 4, RADIUS, RADIUS + -width % TILE
    padded = np.empty((height + sum(borders[:2]), width + sum(borders[2:])), np.uint8)
    grey = np.ascontiguousarray(grey, np.uint8)
    run(cv2.copyMakeBorder, grey, *borders, cv2.BORDER_REPLICATE, padded)
    residual = np.empty(grey.shape, np.float32)
    ranks = np.empty((BAND + 2 * RADIUS) * ROW_STRIDE, np.uint8)
    run(_subtract_median, padded, ranks, np.empty(4 * TILE, np.uint8), residual)
    return residual


def _merge_odd_even(a: Values, b: Values, sort_pair: Callable[[Any, Any], Values]) -> Values:
    if not (a and b):
        return a + b
    if len(a) == len(b) == 1:
        return sort_pair(a[0], b[0])
    even = _merge_odd_even(a[::2], b[::2], sort_pair)
    odd = _merge_odd_even(a[1::2], b[1::2], sort_pair)
    pairs = [value for pair in map(sort_pair, odd, even[1:], strict=False) for value in pair]
    return (even[0], *pairs, *odd[len(even) - 1 :], *even[len(odd) + 1 :])


def _define_network(build: Callable[..., None]) -> Any:
    """Return an intrinsic f(source, target, x) for two contiguous uint8 arrays.

    `build(load, store, merge)` runs at compile time and lays out the network. `load(offset)` reads
    `source[x + offset]`, `store(offset, value)` writes `target[x + offset]`, and `merge(*runs)`
    merges sorted tuples of values.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def get_pointer(argument_index: int, offset: int) -> Any:
            array_type = context.make_array(signature.args[argument_index])
            array = array_type(context, builder, arguments[argument_index])
            return builder.gep(builder.gep(array.data, [arguments[2]]), [cgutils.intp_t(offset)])

        def sort_pair(x: Any, y: Any) -> Values:
            is_less = builder.icmp_unsigned("<", x, y)
            return builder.select(is_less, x, y), builder.select(is_less, y, x)

        def merge(*runs: Values) -> Values:
            if len(runs) == 1:
                return runs[0]
            split = 1 << (len(runs) - 1).bit_length() - 1
            return _merge_odd_even(merge(*runs[:split]), merge(*runs[split:]), sort_pair)

        build(
            lambda offset: builder.load(get_pointer(0, offset)),
            lambda offset, value: builder.store(value, get_pointer(1, offset)),
            merge,
        )

    return intrinsic(lambda _, source, target, x: (types.void(source, target, x), generate))


@_define_network
def _sort_seven(load: Any, store: Any, merge: Any) -> None:
    """Sort seven consecutive pixels into one row of ranks."""
    for rank, value in enumerate(merge(*((load(offset),) for offset in range(7)))):
        store(rank * TILE, value)


@_define_network
def _select_four_medians(load: Any, store: Any, merge: Any) -> None:
    """From ten rows of ranks, store the medians of the windows that start at rows 0 to 3."""
    rows = [tuple(load(row * ROW_STRIDE + rank * TILE) for rank in range(7)) for row in range(10)]
    # Only these 22 of 28 values, and then 8 of 42, can be the 25th of 49. The compiler removes the
    # work for the others.
    centre = merge(*rows[3:7])[3:25]
    upper, lower = (merge(centre, merge(*pair))[14:22] for pair in (rows[1:3], rows[7:9]))
    windows = (upper, rows[0]), (upper, rows[7]), (lower, rows[2]), (lower, rows[9])
    for index, runs in enumerate(windows):
        store(index * TILE, merge(*runs)[7])


@kernel
def _subtract_median(padded: Image, ranks: Image, medians: Image, residual: Floats) -> None:
    for top in range(0, len(residual), BAND):
        source, band = padded[top : top + BAND + 2 * RADIUS], residual[top : top + BAND]
        for left in range(0, residual.shape[1], TILE):
            for y in range(len(source)):
                row, row_ranks = source[y, left:], ranks[y * ROW_STRIDE :]
                for x in range(TILE):
                    _sort_seven(row, row_ranks, x)
            for y in range(len(band)):
                if not y & 3:
                    window_ranks = ranks[y * ROW_STRIDE :]
                    for x in range(TILE):
                        _select_four_medians(window_ranks, medians, x)
                centre, median = source[y + RADIUS, left + RADIUS :], medians[(y & 3) * TILE :]
                output = band[y, left : left + TILE]
                for x in range(len(output)):
                    output[x] = np.int32(np.int32(centre[x]) - np.int32(median[x]))
