"""The metrics. Each turns coordinates into points, and a search's results into its own distances.

Every search is Euclidean, and compares squared distances. A metric only has to embed its
coordinates as points whose Euclidean distances rank neighbours as it does. For haversine and
cosine those are unit vectors, since a longer chord always spans a wider angle.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, Ints, kernel, step
from pglof.engine.runtime.threads import in_parallel, rows_at_once

EARTH_RADIUS = 6_371_008.8
# For coordinates between these, a squared distance neither overflows nor rounds to zero.
LARGEST = 1e150
SMALLEST = 1e-130

# Whether a row can be used, and if not, why. NO_VALUE is for a column beside the coordinates.
SCORABLE, MISSING, OUT_OF_RANGE, NO_VALUE = CAUSES = range(4)
Causes: TypeAlias = NDArray[np.int8]
# Given places in an array of distances, the points at the two ends of each of those distances.
Ends: TypeAlias = Callable[[Ints], tuple[Floats, Floats]]

# The terms of the Taylor series, highest power first.
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(9, 0, -1))
# Below this squared chord, about 640 km, a short series gives the arc to the last digit.
_SHORT = 0.01
# A direction keeps this many bits of each coordinate. Multiplying a vector by a number changes its
# last bits, and must not give it a location of its own.
_DIRECTION_BITS = 40


class Metric:
    """Euclidean distance. Another metric overrides whatever differs."""

    name = "euclidean"
    # Whether the coordinates are (latitude, longitude), in degrees.
    is_geographic = False
    # Whether each column is an axis of the points. Only then can columns be scaled, reduced to
    # components, or named as the cause of a distance.
    has_axes = True
    valid_range = f"a coordinate is infinite, or past {LARGEST:g}"

    def width(self, dimensions: int) -> int:
        """The length of the points that are made of so many coordinates."""
        return dimensions

    def embed(self, coordinates: Floats) -> tuple[Floats, Causes]:
        """Each row as a point to search, and whether it is SCORABLE, MISSING or OUT_OF_RANGE."""
        count, dimensions = coordinates.shape
        points, cause = np.empty((count, self.width(dimensions))), np.empty(count, np.int8)
        work = partial(self._embed, coordinates, points, cause)
        in_parallel(work, count, rows_at_once(dimensions))
        return points, cause

    def sizes(self, points: Floats) -> Floats:
        """For each point, the distance that its rounding errors are relative to."""
        norms = np.empty(len(points))
        in_parallel(partial(_norms, points, norms), len(points), rows_at_once(points.shape[1]))
        return norms

    def sizes_between_points(self, sizes: Floats) -> Floats:
        """`sizes` as Euclidean distances between points."""
        return sizes

    def between_points(self, distances: Floats) -> Floats:
        """This metric's distances as Euclidean distances between points."""
        return distances

    def from_squares(self, squares: Floats, ends: Ends) -> None:
        """Turn squared distances between points into this metric's distances, in place."""
        np.sqrt(squares, out=squares)

    def along(self, starts: Floats, ends: Floats, shares: Floats) -> Floats:
        """The coordinates at these shares of the shortest ways between points."""
        return starts + shares[:, None] * (ends - starts)

    def spoken(self, distance: float) -> str:
        """A distance as a sentence gives it."""
        return f"{distance:,.0f}" if 100 <= distance < 1e12 else f"{distance:.3g}"

    def spoken_each(self, distances: Floats) -> list[str]:
        return [self.spoken(distance) for distance in distances.tolist()]

    def _embed(self, coordinates: Floats, points: Floats, cause: Causes, lo: int, hi: int) -> None:
        _plain_points(coordinates, points, cause, lo, hi)


class Haversine(Metric):
    """Metres along the surface of a spherical Earth."""

    name = "haversine"
    is_geographic = True
    has_axes = False
    valid_range = "latitude runs from -90 to 90, and longitude from -180 to 360"

    def width(self, dimensions: int) -> int:
        return 3

    def sizes(self, points: Floats) -> Floats:
        return np.full(len(points), EARTH_RADIUS)

    def sizes_between_points(self, sizes: Floats) -> Floats:
        return np.ones(len(sizes))

    def between_points(self, distances: Floats) -> Floats:
        return 2 * np.sin(distances / (2 * EARTH_RADIUS))

    def from_squares(self, squares: Floats, ends: Ends) -> None:
        if _short_arcs(squares):
            long = np.flatnonzero(squares < 0)
            _long_arcs(squares, long, *ends(long))

    def along(self, starts: Floats, ends: Floats, shares: Floats) -> Floats:
        """To seven decimals, which is a centimetre."""
        turn = 2 * np.arctan2(*(np.linalg.norm(a, axis=1) for a in (starts - ends, starts + ends)))
        # Each end's weight is in proportion to the sine of the angle to the other end.
        first, second = (part * np.sinc(part * turn / np.pi) for part in (1 - shares, shares))
        x, y, z = starts.T * first + ends.T * second
        return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T.round(7) + 0.0

    def spoken(self, distance: float) -> str:
        if distance >= 1000:
            return super().spoken(distance / 1000) + " km"
        return super().spoken(distance) + " m"

    def spoken_each(self, distances: Floats) -> list[str]:
        """Long distances are given in whole kilometres, so many of them read alike."""
        shown = np.where(distances >= 100_000, distances.round(-3), distances)
        distinct, which = np.unique(shown, return_inverse=True)
        return list(np.array(super().spoken_each(distinct), object)[which])

    def _embed(self, coordinates: Floats, points: Floats, cause: Causes, lo: int, hi: int) -> None:
        _unit_vectors(coordinates, points, cause, lo, hi)


class Cosine(Metric):
    """1 - the cosine of the angle between two vectors, which is half the square of their chord."""

    name = "cosine"
    has_axes = False
    valid_range = f"the vector is zero, and so has no direction; or {Metric.valid_range}"

    def sizes(self, points: Floats) -> Floats:
        """It makes ties of distances that only the bits dropped from directions have parted."""
        return np.full(len(points), 400.0)

    def sizes_between_points(self, sizes: Floats) -> Floats:
        """With this, a search looks far enough for those ties, however short the chord."""
        return 1500 * np.sqrt(sizes)

    def between_points(self, distances: Floats) -> Floats:
        return np.sqrt(2 * distances)

    def from_squares(self, squares: Floats, ends: Ends) -> None:
        squares /= 2

    def _embed(self, coordinates: Floats, points: Floats, cause: Causes, lo: int, hi: int) -> None:
        _plain_points(coordinates, points, cause, lo, hi)
        _directions(points, cause, lo, hi)


EUCLIDEAN, HAVERSINE, COSINE = Metric(), Haversine(), Cosine()
METRICS = {metric.name: metric for metric in (EUCLIDEAN, HAVERSINE, COSINE)}


def with_signed_longitudes(coordinates: Floats) -> Floats:
    """A copy of (latitude, longitude) rows, in which a longitude past 180 is written as west."""
    result = coordinates.copy()
    _sign_longitudes(result)
    return result


@kernel
def _short_arcs(squares: Floats) -> int:
    """Turn short chords into arcs, by the series of arcsine. Negate the long ones, and count them.

    The loop has no branch, so that it is vectorised.
    """
    long = 0
    for at in range(len(squares)):
        square = squares[at]
        x = square / 4
        series = x * (1 / 6 + x * (3 / 40 + x * (15 / 336 + x * (105 / 3456 + x * (945 / 42240)))))
        chord = math.sqrt(square)
        squares[at] = EARTH_RADIUS * (chord + chord * series) if square < _SHORT else -square
        long += square >= _SHORT
    return long


@kernel
def _long_arcs(negated_squares: Floats, places: Ints, starts: Floats, ends: Floats) -> None:
    """Unlike arcsine, this formula keeps its digits between points that are nearly opposite."""
    for at in range(len(places)):
        a, b = starts[at], ends[at]
        across = (a[0] + b[0]) ** 2 + (a[1] + b[1]) ** 2 + (a[2] + b[2]) ** 2
        angle = math.atan2(math.sqrt(-negated_squares[places[at]]), math.sqrt(across))
        negated_squares[places[at]] = 2 * EARTH_RADIUS * angle


@step
def _flushed(value: float) -> float:
    """A tiny value becomes 0.0. So does -0.0, which gives equal points equal bits."""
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


@step
def _signed(longitude: float) -> float:
    """The rounding undoes the error of the subtraction, so that 359.9 and -0.1 are one place."""
    return float(np.rint((longitude - 360) * 1e13) / 1e13) if longitude > 180 else longitude


@kernel
def _sign_longitudes(coordinates: Floats) -> None:
    for row in range(len(coordinates)):
        coordinates[row, 1] = _signed(coordinates[row, 1])


@kernel
def _unit_vectors(coordinates: Floats, points: Floats, cause: Causes, lo: int, hi: int) -> None:
    for row in range(lo, hi):
        latitude, longitude = coordinates[row, 0], coordinates[row, 1]
        cause[row] = SCORABLE
        if not (abs(latitude) <= 90 and -180 <= longitude <= 360):
            missing = math.isnan(latitude) or math.isnan(longitude)
            cause[row] = MISSING if missing else OUT_OF_RANGE
            latitude = longitude = 0.0
        up, out = _sine_and_cosine(latitude)
        east, ahead = _sine_and_cosine(_signed(longitude))
        points[row, 0] = _flushed(out * ahead)
        points[row, 1] = _flushed(out * east)
        points[row, 2] = _flushed(up)


@kernel
def _plain_points(coordinates: Floats, points: Floats, cause: Causes, lo: int, hi: int) -> None:
    for row in range(lo, hi):
        missing = huge = False
        for axis in range(points.shape[1]):
            value = coordinates[row, axis]
            missing |= math.isnan(value)
            huge |= abs(value) > LARGEST
            points[row, axis] = _flushed(value)
        cause[row] = MISSING if missing else OUT_OF_RANGE if huge else SCORABLE


@kernel
def _directions(points: Floats, cause: Causes, lo: int, hi: int) -> None:
    """Make unit vectors of points, in place."""
    for row in range(lo, hi):
        # Floats that are not negative are in the order of their bits, which are quicker to compare.
        point, bits, highest = points[row], points[row].view(np.int64), 0
        for axis in range(len(point)):
            highest = max(highest, bits[axis] & 0x7FFF_FFFF_FFFF_FFFF)
        if cause[row] == SCORABLE and highest == 0:
            cause[row] = OUT_OF_RANGE
        if cause[row] != SCORABLE:
            continue
        largest, total = np.int64(highest).view(np.float64), 0.0
        for axis in range(len(point)):
            # This is Veltkamp's way to round a float to fewer bits.
            ratio = point[axis] / largest
            raised = ratio * (2.0 ** (53 - _DIRECTION_BITS) + 1)
            point[axis] = raised - (raised - ratio)
        for axis in range(len(point)):
            total += point[axis] * point[axis]
        shrinking = 1 / math.sqrt(total)
        for axis in range(len(point)):
            point[axis] = _flushed(point[axis] * shrinking)


@kernel
def _norms(points: Floats, norms: Floats, lo: int, hi: int) -> None:
    for row in range(lo, hi):
        total = 0.0
        for axis in range(points.shape[1]):
            total += points[row, axis] * points[row, axis]
        norms[row] = math.sqrt(total)
