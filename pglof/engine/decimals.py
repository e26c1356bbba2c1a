"""Read a 32-bit float as the decimal that it prints as, so that 0.1 is 0.1 in any column type."""

from __future__ import annotations

import math

import numpy as np

from pglof.engine.kernels import Floats, Mask, kernel
from pglof.engine.resources import in_parallel

_POWERS = np.array([float(10**n) for n in range(23)])


def as_printed(widened: Floats) -> Floats:
    """`widened` holds float32 values. Each becomes the shortest decimal that reads back as it.

    An array that is float64 already is changed in place.
    """
    values = np.asarray(widened, np.float64, order="C")
    flat = values.reshape(-1)
    hard = np.zeros(len(flat), np.bool_)
    in_parallel(lambda lo, hi: _shorten(flat, hard, lo, hi), len(flat))
    flat[hard] = [_printed(value) for value in flat[hard].tolist()]
    return values


def _printed(value: float) -> float:
    """PostgreSQL never prints a decimal that lies halfway to the next float, and NumPy may."""
    single = np.float32(value)
    with np.errstate(over="ignore"):
        halfway = {(value + float(np.nextafter(single, to))) / 2 for to in (-np.inf, np.inf)}
        shortest = [float(str(single)), *(float(f"{value:.{digits}e}") for digits in range(5, 9))]
        return next(x for x in shortest if np.float32(x) == single and x not in halfway)


@kernel
def _shorten(values: Floats, hard: Mask, lo: int, hi: int) -> None:
    for at in range(lo, hi):
        value = values[at]
        if value == 0 or not abs(value) < 3.5e38:
            continue
        # Past these, a power of ten is inexact or a short decimal can fall between two floats.
        if not 1e-13 < abs(value) < 1e6:
            hard[at] = abs(value) < 1e6 or abs(value) >= 2**24 or value != np.rint(value)
            continue
        places = 5 - math.floor(math.log10(abs(value)))
        for power in _POWERS[max(places, 0) : places + 4]:
            decimal = np.rint(value * power) / power
            if np.float32(decimal) == value:
                values[at] = decimal
                break
