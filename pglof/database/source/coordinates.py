"""Read a source's coordinates out of columns of any supported type."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pglof.database.source.columns import Column
from pglof.database.source.conversions import verbatim
from pglof.database.source.relations import Relation
from pglof.database.source.vectors import Vectors
from pglof.database.wire.fields import NULL_FLOAT, NULL_INT, Field, Values
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats
from pglof.engine.texts.column import Texts
from pglof.tabular.converting import Converter
from pglof.tabular.reading import Form, Reading
from pglof.tabular.tables import Kind

# What SQL sends in place of a value that does not fit with the others.
_NOT_A_POINT, _OTHER_SRID = NULL_FLOAT * 1.01, NULL_FLOAT * 1.02


class Coordinates:
    def __init__(self, relation: Relation, reading: Reading[Column]) -> None:
        self.relation, self.reading, self.columns = relation, reading, reading.columns
        self._converter = Converter(reading)
        self.advice = self._converter.advice

    @cached_property
    def fields(self) -> list[Field]:
        """What to read. For an array with no declared length, this looks at one row."""
        column = self.columns[0]
        if self.reading.form is Form.ARRAY:
            return [self.vectors.field]
        if column.kind is Kind.POINT:
            return [Field(f"({column.sql}::point)[{axis}]", "f8") for axis in (0, 1)]
        if column.kind is Kind.SHAPE:
            return self._shape_fields(column)
        return list(map(_single_field, self.columns))

    @property
    def dimensions(self) -> int:
        return (
            self.vectors.dimensions if self.reading.form is Form.ARRAY else len(self.reading.axes)
        )

    @property
    def axis_names(self) -> list[str]:
        return self.reading.axis_names(self.dimensions)

    def matrix(self, received: Mapping[Field, Any]) -> Floats:
        """A row for each source row, with NaN for whatever is not a number."""
        columns = [received[field] for field in self.fields]
        if self.reading.form is Form.ARRAY:
            return self.vectors.matrix(columns[0])
        # For each column, whether it holds 32-bit floats. A point gives two fields, and is not one.
        single = [column.base == "float4" for column in self.columns]
        return self._converter.matrix(
            [
                values
                if isinstance(values, Texts)
                else self._floats(values, single[at % len(single)])
                for at, values in enumerate(columns)
            ]
        )

    def _floats(self, values: Values, is_single: bool) -> Floats:
        """NULL becomes NaN in a copy, since the same values may be wanted for storing."""
        # A quick test for markers, which all lie at or below NULL_INT. A NaN would hide them.
        if len(values) and not values.min() > NULL_INT:
            self._refuse_misfits(values)
            null = NULL_INT if values.dtype.kind == "i" else NULL_FLOAT
            values = np.where(values == null, np.nan, values)
        return as_printed(values) if is_single else values

    @cached_property
    def vectors(self) -> Vectors:
        """For coordinates that are in one array or vector."""
        return Vectors(self.relation, self.columns[0], self.reading.metric)

    def _shape_fields(self, column: Column) -> list[Field]:
        gis, shape = column.base_schema, column.geometry
        same = f"{gis}.st_srid({shape}) = {self.reading.variant}"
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
        if (values == _NOT_A_POINT).any():
            raise self.advice.not_points(self._example(_NOT_A_POINT, "{}.geometrytype({})"))
        if (values == _OTHER_SRID).any():
            other = self._example(_OTHER_SRID, "{}.st_srid({})")
            raise self.advice.mixed_srids(other, self.reading.variant)

    def _example(self, marker: float, template: str) -> str:
        column = self.columns[0]
        value = template.format(column.base_schema, column.geometry)
        found = self.relation.first(column, value, f"{self.fields[0].sql} = '{marker!r}'")
        return "one that has just changed" if found is None else str(found)


def _single_field(column: Column) -> Field:
    """A numeric crosses as text, as its cast to float8 is slower than printing and parsing it."""
    field = verbatim(column)
    if column.kind is Kind.MONEY:
        return Field(f"{column.sql}::money::numeric::float8", "f8")
    if column.scalar == "numeric":
        # With a declared precision of under 30 digits.
        is_short = bool(re.fullmatch(r"numeric\([12]?\d,[12]?\d\)", column.type))
        return Field(field.sql, "T", separator=" ", is_short=is_short)
    return Field(field.sql, "T") if field.is_text else field
