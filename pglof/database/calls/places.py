"""Where on a map the rows of a call's result lie. It runs in a client, for GeoJSON."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pglof.database.scored.candidates import baseline_options, open_candidates
from pglof.database.source.detection import as_latitude_longitude
from pglof.database.source.keys import key_texts
from pglof.database.source.rows import read_keyed
from pglof.database.source.source import Source
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.engine.metrics import HAVERSINE, SCORABLE, with_signed_longitudes
from pglof.engine.runtime.kernels import Floats
from pglof.spec.calls import Check, Neighbors, PredictAll, Scores
from pglof.spec.errors import LofError, counted

# The calls whose rows each carry the key of a row with coordinates.
Placeable = Scores | Neighbors | PredictAll | Check
_NO_ROW = -1


class Places:
    """The call itself must then be made in the same transaction, to see the same rows."""

    def __init__(self, db: Connection, call: Placeable) -> None:
        source = _source_of_keys(db, call)
        if source.coordinates.dimensions not in (2, 3):
            raise LofError(
                f"GeoJSON holds 2 or 3 coordinates, but {source.label} has "
                f"{source.coordinates.dimensions}",
                "Pass --format csv or --format json.",
            )
        if source.key.is_made_up:
            # Where a row's key is its position, both reads must meet the rows in one order.
            db.rows("SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers = 0")
        rows = read_keyed(source)
        columns = source.coordinates.columns
        pair = as_latitude_longitude(columns)
        self.on_globe = source.settings.metric.is_geographic or bool(pair)
        self._points = rows.coordinates
        if self.on_globe:
            # Under Euclidean, a named pair stays in the caller's order.
            is_reversed = pair is not None and pair != columns
            self._points = _east_first(self._points[:, ::-1] if is_reversed else self._points)
        else:
            db.notice(
                f"{source.label} has Euclidean coordinates, which are written as they are; "
                "a map will read them as longitude and latitude"
            )
        self._row_of = self._index(db, key_texts(rows.columns[0]))

    def of(self, keys: Sequence[str | None]) -> list[list[float] | None]:
        """The point of each key, longitude first; None where it has none, or several."""
        rows = np.array([self._row_of.get(key, _NO_ROW) for key in keys], np.int64)
        points = self._points[rows]
        known = (rows != _NO_ROW) & np.isfinite(points).all(axis=1)
        return [p if ok else None for p, ok in zip(points.tolist(), known.tolist(), strict=True)]

    def _index(self, db: Connection, keys: list[str | None]) -> dict[str | None, int]:
        row_of: dict[str | None, int] = {}
        shared = set()
        for row, key in enumerate(keys):
            first = row_of.setdefault(key, row)
            if first != row and not np.array_equal(self._points[first], self._points[row]):
                shared.add(key)
        if shared:
            db.warn(
                f"rows in different places share {counted(len(shared), 'key')}, "
                "and get no geometry",
                "Pass a unique column as --id-column.",
            )
        return row_of | dict.fromkeys(shared, _NO_ROW)


def _source_of_keys(db: Connection, call: Placeable) -> Source:
    if isinstance(call, PredictAll):
        trusted, new = call.source, call.candidates
    elif isinstance(call, Check) and call.baseline is not None:
        trusted, new = call.baseline, call.source
    else:
        return open_source(db, call.source, call.options)
    like = open_source(db, trusted, baseline_options(db, trusted, new, call.options))
    return open_candidates(db, new, like, call.options)


def _east_first(coordinates: Floats) -> Floats:
    """Longitude from -180 to 180, then latitude. What is not on the globe becomes NaN."""
    coordinates = np.ascontiguousarray(coordinates)
    points = with_signed_longitudes(coordinates)[:, ::-1]
    points[HAVERSINE.embed(coordinates)[1] != SCORABLE] = np.nan
    return points
