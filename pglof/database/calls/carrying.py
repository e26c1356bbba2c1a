"""Carry more of each source row into a result, from the very rows that were scored."""

from __future__ import annotations

import numpy as np

from pglof.database.source.columns import FLOATS, INTEGERS
from pglof.database.source.conversions import as_text
from pglof.database.source.row_names import likely_name
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.database.wire.fields import Field
from pglof.database.wire.results import Sent
from pglof.engine.metrics import HAVERSINE, SCORABLE, with_signed_longitudes
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.spec.calls import Listing
from pglof.spec.columns import GEOGRAPHY, GEOMETRY, Column
from pglof.spec.errors import LofError
from pglof.tabular.names import Axis

# A name that nobody asked for is cut at this many letters.
_LETTERS = 60
# A carried column crosses as text. A client makes values of these types again.
_TYPES = {
    **dict.fromkeys(INTEGERS, "bigint"),
    **dict.fromkeys(FLOATS, "float8"),
    **dict.fromkeys(("json", "jsonb"), "jsonb"),
    "numeric": "numeric",
    "bool": "boolean",
}


class Carried:
    def __init__(self, source: Source, call: Listing) -> None:
        self._source, self._with_point = source, call.with_point
        asked = [source.relation.column(name, "--with") for name in call.with_columns]
        self._columns = list(dict.fromkeys(asked))
        self.fields = [Field(as_text(column), "T") for column in self._columns]
        if call.with_name and not asked:
            self._columns = likely_name(source)
            self.fields = [Field(f"left({as_text(c)}, {_LETTERS})", "T") for c in self._columns]
        if call.with_point:
            self._vet_points()

    def of(self, rows: Rows, places: Ints, prefix: str = "") -> dict[Column, Sent]:
        """For some of the rows, which were read with `fields` first among their columns."""
        carried: dict[Column, Sent] = {
            Column(prefix + column.name, _TYPES.get(column.scalar, "text")): texts[places]
            for column, texts in zip(self._columns, rows.columns, strict=False)
        }
        if self._with_point:
            points = self._on_map(rows.coordinates[places])
            sql_type = GEOGRAPHY if self._source.reading.are_degrees else GEOMETRY
            carried[Column(f"{prefix}point", sql_type, length=points.shape[1])] = points
        return carried

    def _vet_points(self) -> None:
        source = self._source
        if source.coordinates.dimensions not in (2, 3):
            raise LofError(
                f"GeoJSON holds 2 or 3 coordinates, but {source.label} has "
                f"{source.coordinates.dimensions}",
                "Pass --format csv or --format json.",
            )
        if not source.reading.are_degrees:
            source.db.notice(
                f"{source.label} has Euclidean coordinates, which are written as they are; "
                "a map will read them as longitude and latitude"
            )

    def _on_map(self, coordinates: Floats) -> Floats:
        """On the globe: longitude from -180 to 180, then latitude, or NaN if out of range."""
        reading = self._source.reading
        if reading.axes[:2] == (Axis.NORTH, Axis.EAST):
            coordinates[:, :2] = coordinates[:, 1::-1].copy()
        if not reading.are_degrees:
            return coordinates
        north_first = np.ascontiguousarray(coordinates[:, ::-1])
        points = with_signed_longitudes(north_first)[:, ::-1]
        points[HAVERSINE.embed(north_first)[1] != SCORABLE] = np.nan
        return points
