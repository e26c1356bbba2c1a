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
# An array of up to so many numbers crosses as those numbers.
_SHORT = 32


class Vectors:
    """Where it can, a value crosses as its bytes, which is twice as quick as number by number."""

    def __init__(self, relation: Relation, column: Column, metric: Metric) -> None:
        """For a column with no declared length, this looks at one row."""
        self._relation, self.column = relation, column
        declared = None if column.is_array else re.search(r"\((\d+)\)$", column.type)
        length = _length(column)
        self.dimensions = (
            int(declared[1]) if declared else relation.first(column, length, f"{length} > 0") or 2
        )
        refuse_dimensions(self.dimensions, metric)
        self._bytes = None if column.is_array else _SENT[column.base]
        # Bytes are copied once more than numbers are, which takes memory. Long arrays are worth it.
        if column.is_array and relation.db.in_server and self.dimensions > _SHORT:
            self._bytes = _PACKED.get(column.base)
        self.field = self.field_of(column, bool(declared))

    def field_of(self, column: Column, is_declared: bool = False) -> Field:
        """What to read of this column, or of a copy. A declared length needs no test."""
        if self._bytes:
            return _as_bytes(column, self.dimensions, self._bytes, is_declared)
        return _as_numbers(column, self.dimensions)

    def numbers(self, received: Values) -> Values:
        """A row for each source row, in the column's own precision, with NaN for any NULL."""
        if self._bytes:
            rows = received.view(np.uint8).reshape(-1, self.field.width)
            is_ragged = (rows[:, 0] | rows[:, 1]) == 0
            numbers = rows[:, self._bytes.header :].view(self._bytes.dtype)
        else:
            numbers = received.reshape(-1, self.dimensions)
            is_ragged = numbers[:, 0] == _RAGGED
        if is_ragged.any():
            raise self._ragged()
        return numbers

    def matrix(self, received: Values) -> Floats:
        numbers, is_single = self.numbers(received), self.column.base in ("float4", *VECTORS)
        return as_printed(numbers) if is_single else np.require(numbers, None, ["C", "A", "W"])

    def _ragged(self) -> LofError:
        column, width = self.column, self.dimensions
        name = quoted(column.name) + ("" if column.is_array else "::real[]")
        fits = f"cardinality({name}) = {width} AND array_ndims({name}) = 1"
        return LofError(
            f'the arrays in "{column.name}" of {self._relation.label} are not all flat and '
            f"{width} long",
            self._relation.advice("Keep those that are", {}, fits),
            BAD_DATA,
        )


def _length(column: Column) -> str:
    if column.is_array:
        return f"cardinality({column.sql})"
    return f"{column.base_schema}.vector_dims({column.sql}::{column.base_type})"


def _is_flat(column: Column, width: int) -> str:
    return f"{_length(column)} = {width} AND array_ndims({column.sql}) = 1"


def _as_numbers(column: Column, width: int) -> Field:
    choice = (
        f"CASE WHEN {_is_flat(column, width)} "
        f"THEN array_replace(({column.sql}::float8[])[:], NULL, 'NaN') "
        f"ELSE array_fill(CASE WHEN {_length(column)} > 0 THEN '{_RAGGED!r}'::float8 ELSE 'NaN' "
        f"END, ARRAY[{width}]) END"
    )
    return Field(choice if width > 1 else f"({choice})[1]", "f8", width)


def _as_bytes(column: Column, width: int, form: _Bytes, is_declared: bool) -> Field:
    """A long value is fetched again each time that it is named, so a sound one is named once."""
    nan = np.array([np.nan], form.dtype).tobytes()
    size = form.header + width * len(nan)
    missing = f"decode(repeat('01', {form.header}) || repeat('{nan.hex()}', {width}), 'hex')"
    ragged = f"decode(repeat('00', {size}), 'hex')"
    otherwise = f"CASE WHEN {_length(column)} > 0 THEN {ragged} ELSE {missing} END"
    is_sound = f"length(b) = {size}"
    if column.is_array:
        array, flat = f"{column.sql}::{column.base}[]", struct.pack("<2i", 1, 0)
        # The way through text drops the bitmap of an array that has held a NULL.
        mended = f"pglof.pack(array_replace({array}, NULL, 'NaN')::text::{column.base}[])"
        otherwise = f"CASE WHEN {_is_flat(column, width)} THEN {mended} ELSE {otherwise} END"
        value, is_sound = (
            f"pglof.pack({array})",
            f"{is_sound} AND substr(b, 1, 8) = '\\x{flat.hex()}'",
        )
    else:
        value = f"{column.base_schema}.{column.base}_send({column.sql}::{column.base_type})"
    if is_declared:
        return Field(f"coalesce({value}, {missing})", "u1", size)
    chosen = f"CASE WHEN {is_sound} THEN b ELSE {otherwise} END"
    return Field(f"(SELECT {chosen} FROM (SELECT {value} AS b OFFSET 0) AS sent)", "u1", size)
