"""What the catalog says about a relation and its columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pglof.database.wire.connection import Connection
from pglof.spec.errors import AMBIGUOUS_COLUMN, NO_COLUMN, WRONG_OBJECT, LofError
from pglof.spec.quoting import quoted

INTEGERS = ("int2", "int4", "int8")
FLOATS = ("float4", "float8")
TEXTS = ("text", "varchar", "bpchar", "citext")
NUMBERS = (*INTEGERS, *FLOATS, "numeric")

# Domains and arrays are followed down to the type that they are made of. That type is recognised
# by name only if it is a base type, which takes a superuser to create: anyone can call a composite
# type "geometry". Each OFFSET 0 keeps its lookup an index probe, rather than a join with pg_type.
_DESCRIBE = """
SELECT c.relname::text, c.relnamespace::regnamespace::text AS schema, c.relkind::text,
       c.relhassubclass, c.relpersistence = 't' AS temporary, c.reltuples::float8,
       a.attname::text, a.attnum::integer,
       format_type(plain.type, plain.modifier) AS type, format_type(plain.type, -1) AS any_length,
       CASE WHEN a.attcollation <> 0 THEN a.attcollation::regcollation::text END AS collation,
       base.*,
       (SELECT array_position(k.conkey, a.attnum) FROM pg_constraint AS k
        WHERE k.conrelid = c.oid AND k.contype = 'p') AS key_place
FROM pg_class AS c
LEFT JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN LATERAL pglof.plain_type(a.atttypid, a.atttypmod) AS plain ON true
LEFT JOIN LATERAL (
    WITH RECURSIVE chain(type, in_array, depth) AS (
        SELECT a.atttypid, false, 0
        UNION ALL
        SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
               in_array OR t.typtype <> 'd', depth + 1
        FROM chain, LATERAL (SELECT * FROM pg_type WHERE oid = chain.type OFFSET 0) AS t
        WHERE t.typtype = 'd' OR t.typcategory = 'A' AND t.typelem <> 0
    )
    SELECT in_array, format_type(t.oid, -1) AS base_type,
           t.typnamespace::regnamespace::text AS base_schema,
           CASE WHEN t.typtype = 'b' THEN t.typname::text ELSE '' END AS base
    FROM (SELECT * FROM chain ORDER BY depth DESC LIMIT 1) AS last,
    LATERAL (SELECT * FROM pg_type WHERE oid = last.type OFFSET 0) AS t
) AS base ON true
WHERE c.oid = $1::bigint::oid ORDER BY a.attnum
"""


@dataclass(frozen=True)
class Column:
    name: str
    sql: str  # Its value, in a query that calls the relation `s`.
    type: str  # For a domain, the type beneath it.
    base: str  # The name of the base type beneath any domain or array; else empty.
    any_length: str = ""  # Its type without a modifier, so that a cast cuts nothing off.
    base_type: str = ""
    base_schema: str = "pg_catalog"
    is_array: bool = False
    collate: str = ""
    number: int = 0

    @property
    def scalar(self) -> str:
        return "" if self.is_array else self.base


@dataclass(frozen=True)
class Relation:
    oid: int
    name: str
    schema: str  # As SQL.
    kind: str
    has_children: bool
    is_temporary: bool
    estimated_rows: float
    columns: tuple[Column, ...]
    primary_key: tuple[Column, ...]

    @property
    def sql(self) -> str:
        return f"{self.schema}.{quoted(self.name)}"

    @property
    def label(self) -> str:
        return f'"{self.name}"'

    def matching(self, name: str) -> list[Column]:
        """The column of this name; else those that differ only in case, spaces or quotes."""
        exact = [column for column in self.columns if column.name == name]
        return exact or [c for c in self.columns if folded(c.name) == folded(name)]

    def column(self, name: str, option: str) -> Column:
        found = self.matching(name)
        if len(found) > 1:
            raise LofError(
                f'"{name}" in {option} could be {listed(found, " or ")} of {self.label}',
                "Write it in the column's own letter case.",
                AMBIGUOUS_COLUMN,
            )
        if not found:
            raise LofError(
                f'column "{name}" in {option} does not exist in {self.label}',
                f"Its columns are {listed(self.columns)}.",
                NO_COLUMN,
            )
        return found[0]


def folded(name: str) -> str:
    """A name without what a CSV header's author may have added: case, spaces, quotes, a BOM."""
    return name.strip(' \t\r\n\xa0\ufeff"').lower()


def listed(columns: Sequence[Column], between: str = ", ") -> str:
    more = ", ..." if len(columns) > 30 else ""
    return between.join(f'"{column.name}"' for column in columns[:30]) + more


def describe(db: Connection, oid: int | None, argument: str = "source") -> Relation:
    rows = db.rows(_DESCRIBE, oid) if oid is not None else []
    if not rows:
        raise LofError(
            f"{argument} must be a table or a view, not {'NULL' if oid is None else oid}"
        )
    first = rows[0]
    if first["relkind"] not in "rpvmf":
        raise LofError(f'"{first["relname"]}" is not a table or a view', sqlstate=WRONG_OBJECT)
    columns = {
        row["attnum"]: Column(
            name=row["attname"],
            sql="s." + quoted(row["attname"]),
            type=row["type"],
            base=row["base"],
            any_length=row["any_length"],
            base_type=row["base_type"],
            base_schema=row["base_schema"],
            is_array=row["in_array"],
            collate=f" COLLATE {row['collation']}" if row["collation"] else "",
            number=row["attnum"],
        )
        for row in rows
        if row["attname"] is not None
    }
    key = sorted((row["key_place"], row["attnum"]) for row in rows if row["key_place"])
    return Relation(
        oid=int(oid or 0),
        name=first["relname"],
        schema=first["schema"],
        kind=first["relkind"],
        has_children=first["relhassubclass"],
        is_temporary=first["temporary"],
        estimated_rows=first["reltuples"],
        columns=tuple(columns.values()),
        primary_key=tuple(columns[number] for _, number in key),
    )
