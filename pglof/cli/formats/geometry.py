"""Write the points of a result's rows as GeoJSON geometries."""

import math
from collections.abc import Sequence

from pglof.client import Table


def geometries(table: Table) -> list[str]:
    """A point for a row, and a line for a neighbour."""
    return [_shape(points, table.on_globe) for points in zip(*table.points, strict=True)]


def _shape(points: Sequence[list[float]], on_globe: bool) -> str:
    start, end = points[0], points[-1]
    if not all(map(math.isfinite, start + end)):
        return "null"
    if len(points) == 1:
        return f'{{"type": "Point", "coordinates": {start}}}'
    lines = _cut_at_antimeridian(start, end) if on_globe else [[start, end]]
    if len(lines) == 1:
        return f'{{"type": "LineString", "coordinates": {lines[0]}}}'
    return f'{{"type": "MultiLineString", "coordinates": {lines}}}'


def _cut_at_antimeridian(start: list[float], end: list[float]) -> list[list[list[float]]]:
    """The short way round, in parts that do not cross longitude 180 (RFC 7946, 3.1.9)."""
    (start_lon, start_lat), (end_lon, end_lat) = start, end
    if abs(end_lon - start_lon) <= 180:
        return [[start, end]]
    # A point on the antimeridian lies at both edges of the map, so its line needs no cut.
    if abs(start_lon) == 180:
        return [[[-start_lon, start_lat], end]]
    if abs(end_lon) == 180:
        return [[start, [-end_lon, end_lat]]]
    before, after = 180 - abs(start_lon), 180 - abs(end_lon)
    lat = start_lat + (end_lat - start_lat) * before / (before + after)
    edge = math.copysign(180, start_lon)
    return [[start, [edge, lat]], [[-edge, lat], end]]
