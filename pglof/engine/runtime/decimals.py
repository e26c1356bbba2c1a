"""Read a 32-bit float as the decimal that it prints as, so that 0.1 is 0.1 in any column type.

PostgreSQL prints the shortest decimal that lies strictly between the midpoints to the two adjacent
floats. If several decimals are equally short it takes the nearest, and if two are equally near it
takes the even one.
"""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, kernel, step
from pglof.engine.runtime.threads import in_parallel, rows_at_once

# The smallest float32 is about 1.4e-45, so no decimal needs more places than this.
_MOST_PLACES = 46
_FRACTION_BITS = 23


def _pieces(number: Fraction) -> list[float]:
    """Three floats that add up to `number`, to about 100 bits.

    The first two have only 24 bits, so their product with any number of 29 bits is exact.
    """
    pieces = []
    for bits in (24, 24, 53):
        fraction, exponent = math.frexp(number)
        pieces.append(math.ldexp(round(fraction * 2**bits), exponent - bits))
        number -= Fraction(pieces[-1])
    return pieces


_TENS = np.array([_pieces(Fraction(10) ** n) for n in range(-_MOST_PLACES, _MOST_PLACES + 1)])
# For each exponent of a float32, _GAPS has the gap between adjacent floats. _PLACES has the most
# decimal places at which decimals are still at least that far apart. 150 is the exponent's bias of
# 127 plus the fraction's 23 bits.
_GAPS = np.array([2.0 ** (max(exponent, 1) - 150) for exponent in range(255)])
_PLACES = np.array([math.floor(-math.log10(gap)) for gap in _GAPS])
# Ten to those places, where ten times that and a float32 have an exact product. Otherwise 0.
_EXACT_TENS = np.array([*(10.0**places if 0 <= places <= 11 else 0 for places in _PLACES), 0])


def as_printed(singles: NDArray[np.floating]) -> Floats:
    """Replace each float32 value with the shortest decimal that reads back as that value.

    `singles` may hold the values as float64 already, and is then changed in place.
    """
    is_ready = singles.dtype == np.float64 and singles.flags.c_contiguous
    values: Floats = np.atleast_1d(singles) if is_ready else np.empty(singles.shape or 1)

    def work(lo: int, hi: int) -> None:
        values[lo:hi] = np.atleast_1d(singles)[lo:hi]
        _shorten(values[lo:hi].reshape(-1))

    in_parallel(work, len(values), rows_at_once(math.prod(values.shape[1:])))
    return values.reshape(singles.shape)


@kernel
def _shorten(values: Floats) -> None:
    for at in range(len(values)):
        size = np.float32(abs(values[at]))
        bits = np.float32(size).view(np.uint32)
        exponent = bits >> _FRACTION_BITS
        if _EXACT_TENS[exponent] and bits != exponent << _FRACTION_BITS:
            values[at] = _shortest_usual(values[at], _EXACT_TENS[exponent], _GAPS[exponent])
        elif size < np.inf and not (size < 2**24 and size == np.floor(size)):
            values[at] = math.copysign(_shortest(size), values[at])


@step
def _shortest_usual(value: float, ten: float, gap: float) -> float:
    """`_shortest` where no product is rounded, and the value is no power of two."""
    scaled = value * ten
    ten *= 1 + 9 * (abs(np.rint(scaled) - scaled) >= gap / 2 * ten)
    return float(np.rint(value * ten) / ten)


@step
def _shortest(single: np.float32) -> float:
    value, bits = float(np.float64(single)), int(np.float32(single).view(np.int32))
    exponent = bits >> _FRACTION_BITS
    gap, places = _GAPS[exponent], _PLACES[exponent]
    # Below a power of two, floats are twice as close together.
    narrow = bits == exponent << _FRACTION_BITS and exponent > 1
    low, high = value - gap / (4 if narrow else 2), value + gap / 2
    # At the first number of places, at most one decimal lies between low and high, so any shorter
    # decimal is the same number without its trailing zeros. If none lies there, one more place is
    # enough, or two at a power of two.
    while True:
        digits = np.floor(_excess(value, places, 0.0))
        down = _excess(digits, -places, low) > 0
        up = _excess(digits + 1, -places, high) < 0
        if down & up:
            past_half = _excess(value, places, digits + 0.5)
            up = (past_half > 0) | ((past_half == 0) & (int(digits) & 1 == 1))
        if down | up:
            return _rounded(digits + up, -places)
        places += 1


@step
def _excess(number: float, power: int, other: float) -> float:
    """number * 10**power - other, with the right sign however nearly the two cancel."""
    ten = _TENS[power + _MOST_PLACES]
    return float(number * ten[0] - other + number * ten[1] + number * ten[2])


@step
def _rounded(digits: float, power: int) -> float:
    """The float64 that is nearest to digits * 10**power."""
    ten = _TENS[power + _MOST_PLACES]
    rough = digits * ten[0] + digits * ten[1]
    return float(rough + _excess(digits, power, rough))
