"""Points rounded to 16-bit integers, whose rough distances are quick to find and safe to prune by.

A point is taken relative to a centre, and has a scale of its own. So its rounding error is a known
share of its distance from that centre, and `ceiling` can say which rough distances are too long for
any rounding to explain.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, Index, allocating_kernel, rough_kernel, step
from pglof.engine.runtime.simd import CEILING, NORM, SCALE, STRIP
from pglof.engine.search.distances import squared_distance

Singles = NDArray[np.float32]

# The length of every rounded point. No product of two then overflows 32 bits.
_LENGTH = 32_000
# For float32 to hold the squares, a point that is nearer than this to the centre is put there, and
# a farther one is drawn in. Drawing points in makes no distance longer.
_NEAREST, _FARTHEST = 1e-12, 1e15
_USUAL = 1e6  # A usual distance from the centre is scaled to this.
_SAMPLE = 7
_CACHE_LINE = 16  # In words.


class Strips(NamedTuple):
    """Each has STRIP points, in the form that `multiply` takes."""

    words: Index
    terms: Singles


def strip_bytes(dimensions: int) -> int:
    """The memory that a point takes in a strip."""
    return 2 * dimensions + 16


@allocating_kernel
def blank_strips(count: int, dimensions: int) -> Strips:
    """The words start on a cache line, since a vector that straddles two takes longer to load."""
    pairs = (dimensions + 1) // 2
    room = np.empty(count * pairs * STRIP + _CACHE_LINE, np.int32)
    first = -np.int64(room.ctypes.data // 4) % _CACHE_LINE
    words = room[first : first + count * pairs * STRIP].reshape(count, pairs, STRIP)
    return Strips(words, np.empty((count, 3, STRIP), np.float32))


@allocating_kernel
def unit_for(points: Floats, centre: Floats) -> float:
    """The factor by which distances are scaled. It suits most of the points, whatever a few are."""
    squares = np.empty(_SAMPLE)
    for at in range(_SAMPLE):
        squares[at] = squared_distance(centre, points[at * len(points) // _SAMPLE])
    median = 0.0
    for square in squares:
        if np.count_nonzero(squares < square) <= _SAMPLE // 2:
            median = max(median, square)
    return _USUAL / math.sqrt(median) if median else 1.0


@rough_kernel
def fill_strip(
    points: Floats, centre: Floats, unit: float, words: Index, terms: Singles, spare: Index
) -> None:
    """Round the first STRIP points. Where there are fewer, the rest are infinitely far away.

    `spare` has a place for each row of `words`. Every ceiling is left at minus infinity.
    """
    rounded = spare.view(np.int16)
    rounded[-1] = 0
    for lane in range(STRIP):
        terms[SCALE, lane], terms[NORM, lane], terms[CEILING, lane] = 0, np.inf, -np.inf
    for lane in range(min(len(points), STRIP)):
        point = points[lane]
        length = math.sqrt(squared_distance(point, centre))
        is_centre = length * unit < _NEAREST
        factor, norm = 0.0 if is_centre else _LENGTH / length, 0.0
        for axis in range(len(centre)):
            whole = np.rint((point[axis] - centre[axis]) * factor)
            rounded[axis] = np.int16(whole)
            norm += whole * whole
        for pair in range(len(spare)):
            words[pair, lane] = spare[pair]
        terms[SCALE, lane] = 0.0 if is_centre else min(length * unit, _FARTHEST) / _LENGTH
        terms[NORM, lane] = norm * np.float64(terms[SCALE, lane]) ** 2


@step
def ceiling(limit: float, norm: float, unit: float, dimensions: int) -> float:
    """A rough square that is over that of any point within the squared distance `limit`.

    `norm` is the NORM of the point that they are measured from.
    """
    reach = math.sqrt(limit) * unit
    # The two points' distances from the centre add up to no more than this.
    both = 2.01 * math.sqrt(norm) + reach
    rounding = (0.501 * math.sqrt(dimensions) / _LENGTH + 2.0**-23) * both + 4 * _NEAREST
    # The last term is for the arithmetic in float32, which includes storing this result.
    return (reach + rounding) ** 2 + 2.0**-21 * both * both
