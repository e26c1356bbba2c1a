"""Give each row of a result its GeoJSON geometry, from the snapshot that was scored."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from pglof.client import Client, Table
from pglof.database.calls.places import Placeable, Places
from pglof.spec.calls import CALLS


def located(client: Client, name: str, /, **arguments: Any) -> Generator[Table, None, None]:
    """`Client.batches` with a column `geometry`: a point for a row, a line for a neighbour."""
    # Inside the transaction, the search path no longer finds the user's names.
    arguments = client.with_oids(name, arguments)
    call = CALLS[name](**arguments)
    assert isinstance(call, Placeable)
    with client.transaction() as db:
        places = Places(db, call)
        with closing(client.batches(name, **arguments)) as tables:
            for table in tables:
                keys = [table.columns[column.name] for column in call.result if column.text_of]
                ends = zip(*map(places.of, keys), strict=True)
                shapes = [_shape(points, places.on_globe) for points in ends]
                yield Table({**table.columns, "geometry": shapes})


def _shape(points: Sequence[list[float] | None], on_globe: bool) -> str:
    start, end = points[0], points[-1]
    if start is None or end is None:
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
