"""Read coordinates out of columns of any supported type."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pglof.database.source import detection
from pglof.database.source.angles import Angles, angles_of
from pglof.database.source.conversions import verbatim
from pglof.database.source.numerals import parse_numbers
from pglof.database.source.relations import Column, Relation, folded
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import NULL_FLOAT, NULL_INT, Field, Values
from pglof.engine.metrics import EUCLIDEAN, HAVERSINE, METRICS, Metric
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import resources
from pglof.spec.errors import BAD_DATA, LofError
from pglof.spec.options import check_dimensions
from pglof.spec.wording import spelled

# What SQL sends in place of a value that does not fit with the others.
_NOT_A_POINT, _OTHER_SRID, _RAGGED = (NULL_FLOAT * factor for factor in (1.01, 1.02, 1.03))


@dataclass
class Coordinates:
    """Under haversine, separate columns are in the order latitude, longitude."""

    db: Connection
    relation: Relation
    columns: list[Column]
    metric: Metric
    srid: int | None = None  # Of a geometry or a geography.
    angles: Angles | None = None
    # Whether the metric was found from the rows' SRID, and so could change when the rows do.
    finds_metric: bool = False

    @cached_property
    def fields(self) -> list[Field]:
        """What to read. For an array with no declared length, this looks at one row."""
        column = self.columns[0]
        if not detection.is_whole_point(column):
            return [verbatim(column) for column in self.columns]
        if column.is_array or column.base in detection.VECTORS:
            return [self._array_field(column)]
        if column.base == "point":
            pair = [Field(f"({column.sql}::point)[{axis}]", "f8") for axis in (0, 1)]
        else:
            pair = self._shape_fields(column)
        return pair[::-1] if self.metric.is_geographic else pair

    @property
    def dimensions(self) -> int:
        return sum(field.width for field in self.fields)

    @property
    def axis_names(self) -> list[str]:
        """A name for each coordinate, to show to users."""
        if len(self.columns) == self.dimensions:
            return [column.name for column in self.columns]
        name = self.columns[0].name
        if len(self.fields) == 2:
            return [f"{name}.{axis}" for axis in "xy"]
        return [f"{name}[{at}]" for at in range(1, self.dimensions + 1)]

    def matrix(self, received: Mapping[Field, Values]) -> Floats:
        """A row for each source row, with NaN for whatever is not a number."""
        # For each column, whether it holds 32-bit floats. A point gives two fields, and is not one.
        single = [column.base in ("float4", *detection.VECTORS) for column in self.columns]
        if self.fields[0].width > 1:
            values = received[self.fields[0]].reshape(-1, self.dimensions)
            self._refuse_misfits(values[:, 0])
            return as_printed(values) if single[0] else values
        result = np.empty((len(received[self.fields[0]]), self.dimensions))
        for axis, field in enumerate(self.fields):
            resources().check()
            values = received[field]
            if field.dtype == "O":
                result[:, axis] = parse_numbers(
                    values, self.columns[axis].name, self.metric.is_geographic
                )
                continue
            result[:, axis] = as_printed(values) if single[axis % len(single)] else values
            # A quick test for markers, which all lie at or below NULL_INT. A NaN would hide them.
            if (len(values) and values.min() <= NULL_INT) or np.isnan(values.sum()):
                self._refuse_misfits(values)
                result[values == (NULL_INT if field.dtype == "i8" else NULL_FLOAT), axis] = np.nan
        if self.metric.is_geographic and self.angles and self.angles != Angles():
            self.angles.convert(result)
        return result

    def _array_field(self, column: Column) -> Field:
        if column.is_array:
            length, value = f"cardinality({column.sql})", f"({column.sql}::float8[])[:]"
            fits = f" AND array_ndims({column.sql}) = 1"
            value = f"array_replace({value}, NULL, 'NaN')"
        else:
            vector = f"{column.sql}::{column.base_type}"
            length, fits = f"{column.base_schema}.vector_dims({vector})", ""
            value = f"{vector}::float4[]::float8[]"
        declared = None if column.is_array else re.search(r"\((\d+)\)$", column.type)
        width = (
            int(declared[1])
            if declared
            else _first(self.db, self.relation, length, f"{length} > 0") or 2
        )
        _refuse_dimensions(width, self.metric)
        choice = (
            f"CASE WHEN {length} = {width}{fits} THEN {value} ELSE array_fill(CASE WHEN "
            f"{length} > 0 THEN '{_RAGGED!r}'::float8 ELSE 'NaN' END, ARRAY[{width}]) END"
        )
        return Field(choice if width > 1 else f"({choice})[1]", "f8", width)

    def _shape_fields(self, column: Column) -> list[Field]:
        gis, shape = column.base_schema, _geometry(column)
        same = f"{gis}.st_srid({shape}) = {self.srid}"
        return [
            Field(
                f"CASE WHEN {gis}.geometrytype({shape}) IN ('POINT', 'POINTM') AND {same} "
                f"THEN {gis}.st_{axis}({shape}) WHEN NOT {gis}.st_isempty({shape}) THEN "
                f"CASE WHEN {same} THEN '{_NOT_A_POINT!r}'::float8 ELSE '{_OTHER_SRID!r}' END END",
                "f8",
            )
            for axis in "xy"
        ]

    def _refuse_misfits(self, values: Values) -> None:
        name, table = f'"{self.columns[0].name}"', self.relation.label
        misfits = {
            _NOT_A_POINT: (
                f"column {name} of {table} holds shapes that are not points",
                f"Score a view that selects ST_Centroid({name}).",
            ),
            _OTHER_SRID: (
                f"column {name} of {table} mixes SRIDs",
                f"Score a view that selects ST_Transform({name}, 4326).",
            ),
            _RAGGED: (
                f"the arrays in {name} of {table} are not all flat and {self.dimensions} long",
                f"Score a view that keeps the rows WHERE cardinality({name}) = {self.dimensions}.",
            ),
        }
        for marker, (message, hint) in misfits.items():
            if (values == marker).any():
                raise LofError(message, hint, BAD_DATA)


def resolve(
    db: Connection, relation: Relation, names: Sequence[str] | None, metric_name: str | None
) -> Coordinates:
    """Decide the columns and the metric, finding whichever was left out."""
    columns = detection.named(relation, names) if names else detection.find(relation)
    asked = METRICS[metric_name] if metric_name else None
    if columns[0].scalar in detection.SHAPES:
        return _resolve_shape(db, relation, columns[0], asked)
    pair = detection.as_latitude_longitude(columns)
    metric = asked or (HAVERSINE if pair else EUCLIDEAN)
    if metric.is_geographic:
        axes = [folded(column.name) for column in columns]
        # A z that was found beside x and y is a height, and is left out.
        is_x_and_y = axes == ["x", "y"] or (axes[:2] == ["x", "y"] and not names)
        columns = pair or ([columns[1], columns[0]] if is_x_and_y else columns)
    if not detection.is_whole_point(columns[0]):
        _refuse_dimensions(len(columns), metric)
    return Coordinates(db, relation, columns, metric)


def _resolve_shape(
    db: Connection, relation: Relation, column: Column, metric: Metric | None
) -> Coordinates:
    declared = re.search(r",(\d+)\)$", column.type)
    gis, shape = column.base_schema, _geometry(column)
    if declared:
        srid = int(declared[1])
    else:
        srid = (
            _first(db, relation, f"{gis}.st_srid({shape})", f"NOT {gis}.st_isempty({shape})") or 0
        )
    angles = angles_of(db, column.base_schema, srid) or (
        Angles() if column.base == "geography" else None
    )
    if metric and metric.is_geographic and srid and not angles:
        raise LofError(
            f'metric {metric.name} needs degrees, but "{column.name}" is projected (SRID {srid})',
            "Leave metric out, or score a view that selects ST_Transform(..., 4326).",
        )
    found = metric or (HAVERSINE if angles else EUCLIDEAN)
    return Coordinates(db, relation, [column], found, srid, angles, not (metric or declared))


def _refuse_dimensions(count: int, metric: Metric) -> None:
    if metric.is_geographic and count != 2:
        raise LofError(
            f"metric {metric.name} needs 2 coordinates, but columns gives {count}",
            f"Name a latitude and a longitude, or pass {spelled(metric=EUCLIDEAN.name)}.",
        )
    check_dimensions(count)


def _first(db: Connection, relation: Relation, value: str, where: str) -> int | None:
    rows = db.rows(f"SELECT {value} AS value FROM {relation.sql} AS s WHERE {where} LIMIT 1")
    return int(rows[0]["value"]) if rows else None


def _geometry(column: Column) -> str:
    return f"{column.sql}::{column.base_type}::{column.base_schema}.geometry"
