"""Distances between points, and when two of them count as a tie."""

from __future__ import annotations

import math

from pglof.engine.runtime.kernels import Floats, Index, kernel, step


@step
def tie_limit(k_distance: float, size: float) -> float:
    """The largest distance that ties with a k-distance, once rounding is allowed for.

    `size` is the magnitude that the rounding errors of the point's coordinates are relative to.
    """
    return k_distance + min(1e-6 * k_distance, 1e-14 * (size + k_distance))


@step
def squared_tie_limit(square: float, size: float) -> float:
    """How far a search must look for ties, as a squared distance. It errs a little high."""
    return square + min(5e-6 * square, 1e-13 * (size * math.sqrt(square) + square))


@step
def squared_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += (a[axis] - b[axis]) * (a[axis] - b[axis])
    return total


@kernel
def squared_distances(point: Floats, points: Floats, ids: Index, squares: Floats) -> None:
    """`squared_distance` to each of points[ids], to the bit.

    A sum must wait for its last addition, so four of them take no longer than one.
    """
    last = len(ids) - 1
    for at in range(0, len(ids), 4):
        second, third, fourth = min(at + 1, last), min(at + 2, last), min(at + 3, last)
        a, b, c, d = points[ids[at]], points[ids[second]], points[ids[third]], points[ids[fourth]]
        to_a = to_b = to_c = to_d = 0.0
        for axis in range(len(point)):
            to_a += (point[axis] - a[axis]) * (point[axis] - a[axis])
            to_b += (point[axis] - b[axis]) * (point[axis] - b[axis])
            to_c += (point[axis] - c[axis]) * (point[axis] - c[axis])
            to_d += (point[axis] - d[axis]) * (point[axis] - d[axis])
        squares[at], squares[second], squares[third], squares[fourth] = to_a, to_b, to_c, to_d
