"""Give each row of a result its GeoJSON geometry, from the snapshot that was scored."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import fields
from typing import Any

import numpy as np

from pglof.client import Client, Table
from pglof.database.calls.baselines import baseline_options, open_candidates
from pglof.database.source.detection import as_latitude_longitude
from pglof.database.source.keys import key_texts
from pglof.database.source.source import Source
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.engine.runtime.kernels import Floats
from pglof.hosts.psycopg.client import RELATIONS
from pglof.spec.errors import LofError, counted
from pglof.spec.options import Options

_NOWHERE = -1


def located(client: Client, call: str, /, **arguments: Any) -> Generator[Table, None, None]:
    """`Client.batches` with a column `geometry`: a point for a row, a line for a neighbour."""
    # Inside the transaction, the search path no longer finds the user's names.
    arguments |= {name: client.oid(arguments[name]) for name in RELATIONS if arguments.get(name)}
    with client.transaction() as db:
        source = _source_of_rows(db, arguments)
        if source.key.is_made_up:
            # Where a row's key is its position, both reads must meet the rows in one order.
            db.rows("SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers = 0")
        places = _Places(source)
        with closing(client.batches(call, **arguments)) as tables:
            for table in tables:
                ends = [
                    places.of(table.columns[name])
                    for name in ("key", "neighbor_key")
                    if name in table.columns
                ]
                shapes = [_shape(points, places.on_globe) for points in zip(*ends, strict=True)]
                yield Table({**table.columns, "geometry": shapes})


def _source_of_rows(db: Connection, arguments: dict[str, Any]) -> Source:
    options = Options(**{option.name: arguments.get(option.name) for option in fields(Options)})
    source, candidates, baseline = (arguments.get(name) for name in RELATIONS)
    if not candidates and not baseline:
        return open_source(db, source, options)
    trusted, new = (baseline, source) if baseline else (source, candidates)
    inherited = baseline_options(db, trusted, new, options)
    return open_candidates(db, new, open_source(db, trusted, inherited), options)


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


class _Places:
    def __init__(self, source: Source) -> None:
        if source.coordinates.dimensions not in (2, 3):
            raise LofError(
                f"GeoJSON holds 2 or 3 coordinates, but {source.label} has "
                f"{source.coordinates.dimensions}",
                "Pass --format csv or --format json.",
            )
        rows = source.read_keyed()
        pair = as_latitude_longitude(source.coordinates.columns)
        self.on_globe = source.settings.spherical or bool(pair)
        if not self.on_globe:
            source.db.notice(
                f"{source.label} has Euclidean coordinates, which are written as they are; "
                "a map will read them as longitude and latitude"
            )
        self._points = _east_first(source, rows.coordinates) if self.on_globe else rows.coordinates
        self._row: dict[str | None, int] = {}
        shared = set()
        for row, key in enumerate(key_texts(rows.columns[0])):
            first = self._row.setdefault(key, row)
            if first != row and not np.array_equal(self._points[first], self._points[row]):
                shared.add(key)
        if shared:
            self._row |= dict.fromkeys(shared, _NOWHERE)
            source.db.warn(
                f"rows in different places share {counted(len(shared), 'key')}, "
                "and get no geometry",
                "Pass a unique column as --id-column.",
            )

    def of(self, keys: Sequence[str | None]) -> list[list[float] | None]:
        rows = np.array([self._row.get(key, _NOWHERE) for key in keys], np.int64)
        points = self._points[rows]
        known = (rows != _NOWHERE) & np.isfinite(points).all(axis=1)
        return [p if ok else None for p, ok in zip(points.tolist(), known.tolist(), strict=True)]


def _east_first(source: Source, coordinates: Floats) -> Floats:
    """Longitude from -180 to 180, then latitude. What is not on the globe becomes NaN."""
    columns = source.coordinates.columns
    pair = as_latitude_longitude(columns)
    lat, lon = coordinates.T[::-1] if pair and pair != columns else coordinates.T
    valid = (abs(lat) <= 90) & (lon >= -180) & (lon <= 360)
    lon = np.where(valid, lon, np.nan)
    return np.column_stack([np.where(lon > 180, np.round(lon - 360, 13), lon), lat])
