"""Read a 64-bit hash in place of some columns, where rows need only be told equal or not."""

from __future__ import annotations

from dataclasses import replace

from pglof.database.source.columns import FLOATS, Column
from pglof.database.source.conversions import as_text
from pglof.database.wire.fields import Field


def as_type_of(model: Column, column: Column) -> Column:
    """`column` in the type of `model`. It goes through text, so that 0.1 is 0.1 in any type."""
    if column.any_length == model.any_length:
        return column
    return replace(model, sql=f"(({as_text(column)})::{model.any_length})")


def digest(values: list[str]) -> Field:
    return Field(f"hash_record_extended(ROW({', '.join(values)}), 0)", "i8")


def hashable(column: Column) -> str:
    """Values that are equal must hash alike, as 1.0 and 1.00 do as numbers but not as texts."""
    if column.scalar in (*FLOATS, "numeric"):
        return f"{column.sql}::{column.any_length}"
    text = f"lower({as_text(column)})" if column.scalar == "citext" else as_text(column)
    return f'({text}) COLLATE "C"'
