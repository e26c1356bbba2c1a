"""The key that names a source's rows."""

from __future__ import annotations

import csv
from dataclasses import dataclass, replace

from pglof.database.source.conversions import as_text, verbatim
from pglof.database.source.relations import INTEGERS, Column, Relation
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import NULL_INT, Field, Values
from pglof.spec.errors import LofError


@dataclass(frozen=True)
class Key:
    """One or more columns. Where a relation has no key, one column that pglof makes up."""

    columns: tuple[Column, ...]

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
    def field(self) -> Field:
        return verbatim(self.columns[0]) if self.is_integer else Field(self.text, "O")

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

    def value_of(self, db: Connection, text: str | None) -> int | str:
        """What `field` holds for the key that a user wrote."""
        key, parts = self.typed(text)
        value: int | str = db.rows(f"SELECT {key.field.sql} AS value", *parts)[0]["value"]
        return value


def key_texts(keys: Values) -> list[str | None]:
    if keys.dtype == object:
        return list(keys)
    return [None if key == NULL_INT else str(key) for key in keys.tolist()]


def find_key(relation: Relation, id_column: str | None) -> Key:
    if id_column is not None:
        return Key((relation.column(id_column, "id_column"),))
    if columns := relation.primary_key or tuple(relation.matching("id")[:1]):
        return Key(columns)
    return made_up_key(relation)


def made_up_key(relation: Relation) -> Key:
    if relation.kind not in "rp":
        return Key((Column("row_key", "(row_number() OVER ())", "bigint", "int8", "bigint"),))
    if relation.has_children or relation.kind == "p":
        return Key((Column("row_key", "ROW(s.tableoid, s.ctid)::text", "text", "text", "text"),))
    return Key((Column("row_key", "s.ctid", "tid", "tid", "tid"),))
