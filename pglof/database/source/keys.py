"""The key that names a source's rows."""

from __future__ import annotations

import csv
from dataclasses import dataclass, field, replace

from pglof.database.source.columns import INTEGERS, Column
from pglof.database.source.conversions import as_text, in_full, verbatim
from pglof.database.source.relations import Relation
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Field
from pglof.spec.errors import LofError


@dataclass(frozen=True)
class Key:
    """One or more columns. Where a relation has no key, one column that pglof makes up."""

    columns: tuple[Column, ...]
    # Whether it was taken for its name alone, with no constraint and no word from the caller.
    is_guessed: bool = field(default=False, compare=False)

    @property
    def is_made_up(self) -> bool:
        return not self.columns[0].number

    @property
    def is_integer(self) -> bool:
        return len(self.columns) == 1 and self.columns[0].scalar in INTEGERS

    @property
    def can_be_logged(self) -> bool:
        """The log holds arrays of keys, as text.

        So a key cannot be an array itself, nor a type such as regclass, whose text can change.
        """
        odd = any(c.is_array or c.base.startswith("reg") for c in self.columns)
        return not (self.is_made_up or odd)

    @property
    def text(self) -> str:
        if len(self.columns) == 1:
            return as_text(self.columns[0])
        return f"ROW({self.order})::text"

    @property
    def order(self) -> str:
        return ", ".join(column.sql for column in self.columns)

    @property
    def fields(self) -> list[Field]:
        """The parts of Keys. Integers and UUIDs cross as they are, to be printed later."""
        return [self._field(column) for column in self.columns]

    def _field(self, column: Column) -> Field:
        if column.scalar in INTEGERS:
            return verbatim(column)
        if column.scalar == "uuid":
            return Field(f"{column.sql}::uuid", "V16")
        is_padded = column.scalar == "bpchar" and len(self.columns) > 1
        return Field(in_full(column) if is_padded else as_text(column), "T")

    def held_in(self, expressions: list[str]) -> Key:
        """The same key, with its values in other columns."""
        pairs = zip(self.columns, expressions, strict=True)
        return Key(tuple(replace(column, sql=sql) for column, sql in pairs))

    def typed(self, text: str | None) -> tuple[Key, list[str]]:
        """Parse a key that a user wrote. Gives a Key that reads $1, $2..., and those parameters."""
        if text is None:
            raise LofError("key must not be NULL")
        parts = [text]
        if len(self.columns) > 1:
            parts = next(csv.reader([text.strip()[1:-1]], escapechar="\\"), [])
            if len(parts) != len(self.columns):
                names = ",".join(column.name for column in self.columns)
                raise LofError(f'"{text}" is not a whole key', f"Write it as ({names}).")
        casts = [f"${at}::text::{c.any_length}" for at, c in enumerate(self.columns, 1)]
        return self.held_in(casts), parts

    def as_printed(self, db: Connection, text: str | None) -> str:
        """The key that a user wrote, as a result would show it."""
        key, parts = self.typed(text)
        return str(db.rows(f"SELECT {key.text} AS value", *parts)[0]["value"])


def find_key(relation: Relation, id_column: str | None) -> Key:
    if id_column is not None:
        return Key((relation.column(id_column, "id_column"),))
    if columns := relation.primary_key or tuple(relation.matching("id")[:1]):
        return Key(columns, is_guessed=not relation.primary_key)
    return made_up_key(relation)


def made_up_key(relation: Relation) -> Key:
    if relation.kind not in "rp":
        return Key((Column("row_key", "(row_number() OVER ())", "bigint", "int8", "bigint"),))
    if relation.has_children or relation.kind == "p":
        return Key((Column("row_key", "ROW(s.tableoid, s.ctid)::text", "text", "text", "text"),))
    return Key((Column("row_key", "s.ctid", "tid", "tid", "tid"),))
