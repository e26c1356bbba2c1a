"""How a column's values are read as a field, and made again from one."""

from __future__ import annotations

from pglof.database.source.columns import FLOATS, INTEGERS, TEXTS, Column
from pglof.database.wire.fields import NULLS, Field

# The types whose cast to text is built in, and gives the text that they print as.
CAST_TO_TEXT = (*TEXTS, *INTEGERS, "numeric", "uuid")


def as_text(column: Column) -> str:
    """concat() uses the type's output function. A cast could be a function that any user wrote."""
    if column.scalar in CAST_TO_TEXT:
        return f"{column.sql}::text"
    return in_full(column)


def in_full(column: Column) -> str:
    """Unlike a cast, this keeps the spaces that pad a char(n)."""
    return f"CASE num_nulls({column.sql}) WHEN 0 THEN concat({column.sql}) END"


def verbatim(column: Column) -> Field:
    """A field from which `column`'s value can be made again exactly."""
    if column.scalar in INTEGERS:
        return Field(f"{column.sql}::int8", "i8")
    if column.scalar in FLOATS:
        return Field(f"{column.sql}::float8", "f8")
    return Field(as_text(column), "O")


def restored(name: str, column: Column) -> str:
    """SQL for the column's value, given the name of a column that holds its `verbatim` field."""
    null = NULLS.get(verbatim(column).dtype)
    value = name if null is None else f"nullif({name}, '{null!r}')"
    return f"{value}::{column.type}"
