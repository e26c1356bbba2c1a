"""Read a column of arrays, or of pgvector's vectors, that holds all of each row's coordinates."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

import numpy as np

from pglof.database.source.columns import VECTORS, Column
from pglof.database.source.relations import Relation
from pglof.database.wire.fields import NULL_FLOAT, Field, Values
from pglof.engine.metrics import Metric
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats
from pglof.spec.errors import BAD_DATA, LofError
from pglof.spec.quoting import quoted
from pglof.tabular.deciding import refuse_dimensions

# What SQL sends in place of the numbers of an array that has another shape than the rest.
_RAGGED = NULL_FLOAT * 1.03


class _Bytes(NamedTuple):
    """How a value's own bytes are laid out. The first two of a header are never both zero."""

    header: int
    dtype: str


# What pgvector's send functions give, and what pglof.pack does.
_SENT = {"vector": _Bytes(4, ">f4"), "halfvec": _Bytes(4, ">f2")}
_PACKED = {"float4": _Bytes(20, "<f4"), "float8": _Bytes(20, "<f8")}


class Vectors:
    """Where it can, a value crosses as its bytes, which is twice as quick as number by number."""

    def __init__(self, relation: Relation, column: Column, metric: Metric) -> None:
        """For a column with no declared length, this looks at one row."""
        self._relation, self._column = relation, column
        typed = f"{column.sql}::{column.base_type}"
        self._length = f"cardinality({column.sql})"
        self._bytes = _PACKED.get(column.base) if relation.db.in_server else None
        declared = None
        if not column.is_array:
            self._length = f"{column.base_schema}.vector_dims({typed})"
            self._bytes, declared = _SENT[column.base], re.search(r"\((\d+)\)$", column.type)
        if declared:
            self.dimensions = int(declared[1])
        else:
            self.dimensions = relation.first(column, self._length, f"{self._length} > 0") or 2
        refuse_dimensions(self.dimensions, metric)
        self.field = (
            self._as_bytes(self._bytes, bool(declared)) if self._bytes else self._as_numbers()
        )

    def matrix(self, received: Values) -> Floats:
        """A row for each source row, with NaN for whatever is NULL."""
        rows = received.reshape(-1, self.field.width)
        if self._bytes:
            is_ragged = (rows[:, 0] | rows[:, 1]) == 0
            rows = rows[:, self._bytes.header :].view(self._bytes.dtype)
        else:
            is_ragged = rows[:, 0] == _RAGGED
        if is_ragged.any():
            raise self._ragged()
        is_single = self._column.base in ("float4", *VECTORS)
        return as_printed(rows) if is_single else np.ascontiguousarray(rows)

    def _as_numbers(self) -> Field:
        column, width = self._column, self.dimensions
        choice = (
            f"CASE WHEN {self._fits} THEN array_replace(({column.sql}::float8[])[:], NULL, 'NaN') "
            f"ELSE array_fill(CASE WHEN {self._length} > 0 THEN '{_RAGGED!r}'::float8 ELSE 'NaN' "
            f"END, ARRAY[{width}]) END"
        )
        return Field(choice if width > 1 else f"({choice})[1]", "f8", width)

    def _as_bytes(self, form: _Bytes, is_declared: bool) -> Field:
        """A long value is fetched again each time that it is named, so usually it is named once."""
        column, width = self._column, self.dimensions
        nan = np.array([np.nan], form.dtype).tobytes()
        size = form.header + width * len(nan)
        missing = f"decode(repeat('01', {form.header}) || repeat('{nan.hex()}', {width}), 'hex')"
        misfit = (
            f"CASE WHEN {self._length} > 0 THEN decode(repeat('00', {size}), 'hex') "
            f"ELSE {missing} END"
        )
        if column.is_array:
            array, flat = f"{column.sql}::{column.base}[]", struct.pack("<2i", 1, 0)
            # The way through text drops the bitmap of an array that has held a NULL.
            mended = f"array_replace({array}, NULL, 'NaN')::text::{column.base}[]"
            value = f"pglof.pack({array})"
            otherwise = f"CASE WHEN {self._fits} THEN pglof.pack({mended}) ELSE {misfit} END"
            is_sound = f"length(b) = {size} AND substr(b, 1, 8) = '\\x{flat.hex()}'"
        else:
            value = f"{column.base_schema}.{column.base}_send({column.sql}::{column.base_type})"
            otherwise, is_sound = misfit, f"length(b) = {size}"
        if is_declared:
            return Field(f"coalesce({value}, {missing})", "u1", size)
        chosen = f"CASE WHEN {is_sound} THEN b ELSE {otherwise} END"
        return Field(f"(SELECT {chosen} FROM (SELECT {value} AS b OFFSET 0) AS sent)", "u1", size)

    @property
    def _fits(self) -> str:
        return f"{self._length} = {self.dimensions} AND array_ndims({self._column.sql}) = 1"

    def _ragged(self) -> LofError:
        column, width = self._column, self.dimensions
        name = quoted(column.name) + ("" if column.is_array else "::real[]")
        fits = f"cardinality({name}) = {width} AND array_ndims({name}) = 1"
        return LofError(
            f'the arrays in "{column.name}" of {self._relation.label} are not all flat and '
            f"{width} long",
            self._relation.advice("Keep those that are", {}, fits),
            BAD_DATA,
        )
