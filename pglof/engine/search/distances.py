"""Distances between points, and when two of them count as a tie."""

from __future__ import annotations

import math

from pglof.engine.runtime.kernels import Floats, step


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
