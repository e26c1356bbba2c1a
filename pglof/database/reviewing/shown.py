"""The columns that a report shows of a row, and those that tell the row from any other."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pglof.database.source.columns import FLOATS, INTEGERS, Column
from pglof.database.source.conversions import as_text, verbatim
from pglof.database.source.key_values import Keys
from pglof.database.source.row_names import likely_name
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.database.wire.fields import NULL_FLOAT, NULL_INT, Field
from pglof.engine.runtime.kernels import Ints
from pglof.spec.calls import Check
from pglof.spec.quoting import quoted, script_literal
from pglof.tabular.reading import Form
from pglof.tabular.regions import region_columns
from pglof.tabular.tables import Kind

# A name that nobody asked for is cut at this many letters.
_LETTERS = 200


class Shown:
    """Its methods take rows whose columns are its `fields`."""

    def __init__(self, source: Source, call: Check, is_stored: bool = False) -> None:
        """Rows that are stored have no regions."""
        self._source, relation, key = source, source.relation, source.key
        asked = [relation.column(name, "--with") for name in call.with_columns]
        asked = [column for column in asked if not self._digest(column, column.sql)]
        self.carried = list(dict.fromkeys(asked)) or (likely_name(source) if call.with_name else [])
        measures = list(source.values.columns) if source.values else []
        if call.time_column is not None:
            measures.append(relation.column(call.time_column, "time_column"))
        # The row's name, if it has one, is the first of the columns.
        self.name = next((column for column in self.carried if column.kind is Kind.TEXT), None)
        self.columns = list(dict.fromkeys(filter(None, [self.name, *self.carried, *measures])))

        # Rows that agree in all of these, and in any key, get the same verdict.
        telling = [*source.coordinates.columns, *measures]
        if key.columns != relation.primary_key:
            telling += source.partition + ([] if is_stored else _regions(source, call))
        self._keyed = [] if key.is_made_up else list(key.columns)
        self._telling = [c for c in dict.fromkeys(telling) if c not in self._keyed]
        self.identifying = self._keyed + self._telling

        self._fields = {column: self._field(column) for column in self.columns + telling}
        self._fields |= {column: verbatim(column) for column in source.partition}
        for column in set(self.carried) - {*asked, *telling, *source.partition}:
            self._fields[column] = Field(f"left({as_text(column)}, {_LETTERS})", "T")
        self.fields = list(self._fields.values())

    def received(self, column: Column, rows: Rows) -> Any:
        """A column as it was read. For one of partition_by, that is its `verbatim` field."""
        return rows.columns[list(self._fields).index(column)]

    def texts(self, column: Column, rows: Rows, places: Ints) -> list[str | None]:
        values = self.received(column, rows)[places].tolist()
        if self._fields[column].is_text:
            return list(values)
        spell = (lambda value: str(np.float32(value))) if column.scalar == "float4" else repr
        nulls = (NULL_INT, NULL_FLOAT)
        return [None if value in nulls else spell(value).removesuffix(".0") for value in values]

    def conditions(self, keys: Keys, rows: Rows, places: Ints) -> list[str]:
        """For each row, SQL that is true of it as long as it stays as the report found it."""
        of_key = zip(self._keyed, keys[places].parts(), strict=False)
        is_primary = self._source.key.columns == self._source.relation.primary_key
        terms = [_terms(column, texts, is_primary) for column, texts in of_key]
        for column in self._telling:
            texts = self.texts(column, rows, places)
            terms.append(_terms(column, texts, False, self._digest(column, quoted(column.name))))
        return list(map(" AND ".join, zip(*terms, strict=True)))

    def _field(self, column: Column) -> Field:
        if digest := self._digest(column, column.sql):
            return Field(digest, "i8")
        is_number = column.scalar in (*INTEGERS, *FLOATS)
        return verbatim(column) if is_number else Field(as_text(column), "T")

    def _digest(self, column: Column, value: str) -> str | None:
        """An array of coordinates may be far too long to write out, so its hash stands for it."""
        if self._source.reading.form is not Form.ARRAY or column != self._source.reading.columns[0]:
            return None
        return f"hash_array_extended({value}::{'float8' if column.is_array else 'real'}[], 0)"


def _regions(source: Source, call: Check) -> list[Column]:
    if call.time_column is not None:
        return []
    dimensions = source.coordinates.dimensions
    found = region_columns(source.reading, dimensions, source.options, call.regions, None)
    return [source.relation.column(name, "regions") for name in found.names]


def _terms(
    column: Column, texts: Sequence[str | None], has_equality: bool, digest: str | None = None
) -> list[str]:
    """Quoted, a number takes the column's own type, so that even a `real` is matched exactly."""
    name = quoted(column.name)
    if column.kind is Kind.MONEY:
        # Its text depends on the locale.
        value, texts = f"{name}::numeric", [text and re.sub("[$,]", "", text) for text in texts]
    elif has_equality or column.kind in (Kind.NUMBER, Kind.TEXT, Kind.TIME):
        value = name
    else:
        value = digest or (name if column.scalar == "uuid" else f"concat({name})")
    written = str if column.scalar in INTEGERS else script_literal
    return [f"{name} IS NULL" if text is None else f"{value} = {written(text)}" for text in texts]
