"""Coordinates to points, and distances between points.

Haversine needs no search of its own: the chord between unit vectors ranks neighbours as the arc
does. So every search is Euclidean, and only the winners are converted.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, kernel, step
from pglof.engine.runtime.resources import in_parallel

EARTH_RADIUS = 6_371_008.8
# Between these, a squared distance neither overflows nor rounds to zero.
LARGEST = 1e150
SMALLEST = 1e-130

SCORABLE, MISSING, OUT_OF_RANGE = 0, 1, 2

_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(9, 0, -1))


def embed(coordinates: Floats, spherical: bool) -> tuple[Floats, NDArray[np.int8]]:
    """Each row as a point to search, and whether it is SCORABLE, MISSING or OUT_OF_RANGE."""
    count, dimensions = coordinates.shape
    points = np.empty((count, 3 if spherical else dimensions))
    cause = np.empty(count, np.int8)
    convert = _unit_vectors if spherical else _plain_points
    in_parallel(lambda lo, hi: convert(coordinates, points, cause, lo, hi), count)
    return points, cause


def sizes(points: Floats, spherical: bool) -> Floats:
    """The magnitude that a point's rounding errors are relative to."""
    if spherical:
        return np.full(len(points), EARTH_RADIUS)
    norms = np.empty(len(points))
    in_parallel(lambda lo, hi: _norms(points, norms, lo, hi), len(points))
    return norms


@step
def tie_limit(k_distance: float, size: float) -> float:
    """The largest distance that ties with a k-distance, once rounding is allowed for."""
    return k_distance + min(1e-6 * k_distance, 1e-14 * (size + k_distance))


@step
def squared_tie_limit(square: float, size: float) -> float:
    """A little over `tie_limit`, between points and squared: the search must look this far."""
    return square + min(5e-6 * square, 1e-13 * (size * math.sqrt(square) + square))


@step
def squared_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += (a[axis] - b[axis]) * (a[axis] - b[axis])
    return total


@step
def short_arc(square: float) -> float:
    """Metres along a chord whose square is under SHORT, by the series of arcsine."""
    x = square / 4
    series = x * (1 / 6 + x * (3 / 40 + x * (15 / 336 + x * (105 / 3456 + x * (945 / 42240)))))
    chord = math.sqrt(square)
    return EARTH_RADIUS * (chord + chord * series)


SHORT = 0.01


@step
def long_arc(square: float, a: Floats, b: Floats) -> float:
    """Metres between any unit vectors. Unlike arcsine, this keeps its digits at the antipode."""
    across = (a[0] + b[0]) ** 2 + (a[1] + b[1]) ** 2 + (a[2] + b[2]) ** 2
    return 2 * EARTH_RADIUS * math.atan2(math.sqrt(square), math.sqrt(across))


@step
def _flushed(value: float) -> float:
    """Also turns -0.0 into 0.0, so that equal points have equal bits."""
    return 0.0 if abs(value) < SMALLEST else value


@step
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Exact at right angles, and the same bits on every machine, which stored points rely on."""
    quarters = np.rint(degrees / 90)
    x = (degrees - 90 * quarters) * (math.pi / 180)
    sine = cosine = 0.0
    for term in range(len(_SINE)):
        sine = (sine + _SINE[term]) * (x * x)
    for term in range(len(_COSINE)):
        cosine = (cosine + _COSINE[term]) * (x * x)
    sine, cosine = x + x * sine, 1 + cosine
    turn = int(quarters)
    sine, cosine = (cosine, -sine) if turn & 1 else (sine, cosine)
    return (-sine, -cosine) if turn & 2 else (sine, cosine)


@kernel
def _unit_vectors(
    coordinates: Floats, points: Floats, cause: NDArray[np.int8], lo: int, hi: int
) -> None:
    for row in range(lo, hi):
        latitude, longitude = coordinates[row, 0], coordinates[row, 1]
        cause[row] = SCORABLE
        if not (abs(latitude) <= 90 and -180 <= longitude <= 360):
            missing = math.isnan(latitude) or math.isnan(longitude)
            cause[row] = MISSING if missing else OUT_OF_RANGE
            latitude = longitude = 0.0
        if longitude > 180:
            longitude = np.rint((longitude - 360) * 1e13) / 1e13
        up, out = _sine_and_cosine(latitude)
        east, ahead = _sine_and_cosine(longitude)
        points[row, 0] = _flushed(out * ahead)
        points[row, 1] = _flushed(out * east)
        points[row, 2] = _flushed(up)


@kernel
def _plain_points(
    coordinates: Floats, points: Floats, cause: NDArray[np.int8], lo: int, hi: int
) -> None:
    for row in range(lo, hi):
        missing = huge = False
        for axis in range(points.shape[1]):
            value = coordinates[row, axis]
            missing |= math.isnan(value)
            huge |= abs(value) > LARGEST
            points[row, axis] = _flushed(value)
        cause[row] = MISSING if missing else OUT_OF_RANGE if huge else SCORABLE


@kernel
def _norms(points: Floats, norms: Floats, lo: int, hi: int) -> None:
    for row in range(lo, hi):
        total = 0.0
        for axis in range(points.shape[1]):
            total += points[row, axis] * points[row, axis]
        norms[row] = math.sqrt(total)
