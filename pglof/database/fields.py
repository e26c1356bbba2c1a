"""Move whole columns between SQL and NumPy. Row by row, crossing would cost more than scoring."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.database.connection import Connection
from pglof.database.relations import FLOATS, INTEGERS, TEXTS, Column
from pglof.engine.resources import resources

Values = NDArray[Any]

# The types whose own cast gives their text.
CAST_TO_TEXT = (*TEXTS, *INTEGERS, "numeric", "uuid")

# Aggregates of packed values hold no NULL, so each kind has a value that stands for it.
NULL_INT = -9_223_372_036_854_775_783
NULL_FLOAT = -1.2345678912345e308
# Control characters, drawn afresh in each process so that no stored text can hold them.
_TOKEN = "".join(
    secrets.choice("\x01\x02\x03\x04\x05\x06\x0e\x0f\x10\x11\x12\x13\x14\x15\x16\x17")
    for _ in range(10)
)
_SEPARATOR, _NULL_TEXT = "\x1f" + _TOKEN, "\x1e" + _TOKEN


class Field(NamedTuple):
    """An expression, and how it crosses: as int64, float64 or str. NULL text becomes None."""

    sql: str
    dtype: str
    width: int = 1  # More for an array, which must have just so many elements and no NULL.

    @property
    def aggregated(self) -> str:
        if self.dtype == "O":
            return f"coalesce({self.sql}, '{_NULL_TEXT}')"
        if self.width > 1:
            return self.sql
        null = NULL_INT if self.dtype == "i8" else NULL_FLOAT
        return f"coalesce({self.sql}, '{null!r}')"


def as_text(column: Column) -> str:
    """By the type's output function, unless it is built in: a cast could be anyone's code."""
    if column.scalar in CAST_TO_TEXT:
        return f"{column.sql}::text"
    return f"CASE num_nulls({column.sql}) WHEN 0 THEN concat({column.sql}) END"


def verbatim(column: Column) -> Field:
    """A field from which `column`'s value can be made again exactly."""
    if column.scalar in INTEGERS:
        return Field(f"{column.sql}::int8", "i8")
    if column.scalar in FLOATS:
        return Field(f"{column.sql}::float8", "f8")
    return Field(as_text(column), "O")


def aggregates(
    db: Connection, fields: Sequence[Field], longest: str | None = None
) -> tuple[str, str]:
    """The select lists of an inner query, and of an outer one that packs the inner's rows.

    With `longest`, the outer also gives the texts' mean `letters` a row, and whether any text was
    `cut` for being longer than that.
    """
    inner = ", ".join(f"{field.aggregated} AS f{at}" for at, field in enumerate(fields))
    outer, lengths = [], []
    for at, field in enumerate(fields):
        if field.dtype != "O":
            outer.append(f"{db.packed(f'array_agg(f{at})')} AS f{at}")
            continue
        lengths.append(f"octet_length(f{at})")
        text = f"CASE WHEN {lengths[-1]} <= {longest} THEN f{at} END" if longest else f"f{at}"
        outer.append(f"string_agg({text}, '{_SEPARATOR}') AS f{at}")
    if longest and lengths:
        outer.append(f"ceil(avg({' + '.join(lengths)}))::bigint AS letters")
        outer.append(f"max(greatest({', '.join(lengths)})) > {longest} AS cut")
    return inner, ", ".join(outer)


def received(db: Connection, fields: Sequence[Field], row: dict[str, Any]) -> dict[Field, Values]:
    """The columns in the row that `aggregates` gave, which is emptied to free its memory."""
    columns = {}
    for at, field in enumerate(fields):
        resources().check()
        value = row.pop(f"f{at}")
        if value is None:
            columns[field] = np.empty(0, field.dtype)
        elif field.dtype == "O":
            columns[field] = _split(value)
        else:
            columns[field] = db.unpacked(value, field.dtype)
    return columns


def _split(joined: str) -> Values:
    pieces = joined.split(_SEPARATOR)
    texts = np.fromiter(pieces, object, len(pieces))
    if _NULL_TEXT in joined:
        texts[texts == _NULL_TEXT] = None
    return texts


def unnested(columns: Mapping[str, Values]) -> tuple[str, list[Any]]:
    """A subquery with these columns, and its parameters, from $1.

    After the first column, which gives the rows, a long one that never varies is sent just once.
    """
    items: list[str] = []
    parameters: list[Any] = []
    for number, (name, values) in enumerate(columns.items(), 1):
        if values.dtype == object:
            texts = [_NULL_TEXT if text is None else text for text in values.tolist()]
            # One empty text would read as no texts, so each follows a separator.
            array = f"(string_to_array(${number}::text, '{_SEPARATOR}', '{_NULL_TEXT}'))[2:]"
            parameters.append(_SEPARATOR.join(["", *texts]))
        elif number > 1 and len(values) > 4096 and values.dtype.kind == "i" and not np.ptp(values):
            items.append(f"${number}::bigint AS {name}")
            parameters.append(int(values[0]))
            continue
        else:
            array = f"pglof.unpack(${number})"
            parameters.append(values.astype("f8" if values.dtype.kind == "f" else "i8", copy=False))
        items.append(f"unnest({array}) AS {name}")
    return f"(SELECT {', '.join(items)})", parameters


def restored(name: str, column: Column) -> str:
    """`column`'s value, from the `verbatim` field that `unnested` calls `name`."""
    null = {"i8": NULL_INT, "f8": NULL_FLOAT}.get(verbatim(column).dtype)
    value = name if null is None else f"nullif({name}, '{null!r}')"
    return f"{value}::{column.type}"
