"""A plain loop for each intrinsic in pglof.engine.runtime.simd, which states what it does.

Each twin is compiled the way that the kernels' own steps are, and can replace its intrinsic. The
tests compare their results, and bench/intrinsics.py compares their speed. Indices are cast to
unsigned, as in the kernels, so that Numba leaves out its check for a negative index.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime import simd
from pglof.engine.runtime.kernels import Floats, Index, Ints, step
from pglof.engine.runtime.simd import CEILING, LANES, LEAF, NORM, ROWS, SCALE, STRIP


@step
def prefetch(array: NDArray[Any], place: int) -> None:
    """A prefetch is only a hint to the processor, so the plain version does nothing."""


@step
def scan_leaf(
    columns: Floats, first: int, query: Floats, limit: float, squares: Floats, ids: Index
) -> tuple[int, int]:
    for lane in range(LEAF):
        squares[lane], ids[lane] = 0.0, first + lane
    for axis in range(len(columns)):
        centre = query[axis]
        # This length is LEAF. Given the constant, LLVM unrolls the loop and does not vectorise it.
        for lane in range(len(squares)):
            gap = columns[axis, np.uint64(first + lane)] - centre
            squares[lane] += gap * gap
    near = same = 0
    for lane in range(LEAF):
        near |= (squares[lane] <= limit) << lane
        same |= (squares[lane] == 0) << lane
    return near, same


@step
def sift(best: Floats, best_ids: Index, at: int, squares: Floats, ids: Index, mask: int) -> None:
    """An insertion sort."""
    window, window_ids = best[at : at + LANES], best_ids[at : at + LANES]
    while mask:
        lane = np.uint64(simd.lowest_bit(mask))
        mask &= mask - 1
        square, index, place = squares[lane], ids[lane], LANES - 1
        if square < window[place]:
            squares[lane], ids[lane] = window[place], window_ids[place]
            while place and square < window[np.uint64(place - 1)]:
                window[np.uint64(place)] = window[np.uint64(place - 1)]
                window_ids[np.uint64(place)] = window_ids[np.uint64(place - 1)]
                place -= 1
            window[np.uint64(place)], window_ids[np.uint64(place)] = square, index


@step
def multiply(
    left: Index,
    left_terms: NDArray[np.float32],
    first: int,
    right: Index,
    right_terms: NDArray[np.float32],
    squares: NDArray[np.float32],
    hits: Ints,
) -> int:
    rows = 0
    for row in range(ROWS):
        ours, mask = np.uint64(first + row), 0
        scale, norm = left_terms[SCALE, ours], left_terms[NORM, ours]
        for lane in range(STRIP):
            product = 0
            for pair in range(len(left)):
                a, b = left[pair, ours], right[pair, lane]
                product += np.int16(a) * np.int16(b) + (a >> 16) * (b >> 16)
            twice = (scale + scale) * right_terms[SCALE, lane] * np.float32(product)
            squares[row, lane] = norm + right_terms[NORM, lane] - twice
            ceiling = max(left_terms[CEILING, ours], right_terms[CEILING, lane])
            mask |= (squares[row, lane] < ceiling) << lane
        hits[row] = mask
        rows |= (mask != 0) << row
    return rows
