"""The reference system of shapes. A geographic one need not be in degrees from Greenwich."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.kernels import Floats

# The prime meridian and the angular unit of a geographic system, in either version of WKT.
_MERIDIAN = re.compile(r'PRIMEM\["[^"]*",\s*([-+.\de]+)(?:,\s*ANGLEUNIT\["[^"]*",\s*([-+.\de]+))?')
_UNIT = re.compile(r'UNIT\["[^"]*",\s*([-+.\de]+)')


class Angles(NamedTuple):
    """How a geographic system's numbers become degrees from Greenwich."""

    unit: float = 1.0  # In degrees: 0.9 for grads.
    meridian: float = 0.0

    def convert(self, points: Floats) -> None:
        """In place, for (latitude, longitude)."""
        points *= self.unit
        longitude = points[:, 1]
        inside = np.flatnonzero((longitude >= -180) & (longitude <= 360))
        shifted = longitude[inside] + self.meridian
        longitude[inside] = shifted + 360 * (shifted < -180) - 360 * (shifted > 360)


class System(NamedTuple):
    srid: int  # 0 where it is unknown.
    angles: Angles | None  # None unless it is geographic.
    # Whether it was found from the rows, and so could change when they do.
    is_from_rows: bool = False

    @property
    def is_projected(self) -> bool:
        return bool(self.srid) and self.angles is None


def angles_in(definition: str) -> Angles:
    """Given the WKT of a geographic system."""
    # A compound system goes on to heights, which have a unit of their own.
    wkt = re.split(r"VERT_?C", definition)[0]
    meridian = _MERIDIAN.search(wkt)
    unit = meridian and _UNIT.search(wkt, meridian.end())
    if not (meridian and unit):
        return Angles()
    offset = float(meridian[1]) * (_degrees(meridian[2]) if meridian[2] else 1)
    return Angles(_degrees(unit[1]), offset)


def _degrees(radians: str) -> float:
    """Rounded, for WKT gives a unit to about 15 digits, and a degree must be exactly 1."""
    return float(f"{math.degrees(float(radians)):.12g}")
