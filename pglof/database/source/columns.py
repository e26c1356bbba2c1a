"""A column of a source, and what the catalog says of its type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pglof.tabular.tables import Kind

INTEGERS = ("int2", "int4", "int8")
FLOATS = ("float4", "float8")
TEXTS = ("text", "varchar", "bpchar", "citext")
NUMBERS = (*INTEGERS, *FLOATS, "numeric")
VECTORS = ("vector", "halfvec")
_KINDS = {
    **dict.fromkeys(NUMBERS, Kind.NUMBER),
    **dict.fromkeys(TEXTS, Kind.TEXT),
    **dict.fromkeys(("json", "jsonb"), Kind.JSON),
    **dict.fromkeys(("geometry", "geography"), Kind.SHAPE),
    **dict.fromkeys(VECTORS, Kind.VECTOR),
    **dict.fromkeys(("timestamp", "timestamptz", "date", "interval"), Kind.TIME),
    "point": Kind.POINT,
    "money": Kind.MONEY,
}

# These describe rows that are like pg_attribute's, and are called `a`.
#
# Domains and arrays are followed down to the type that they are made of. That type is recognised
# by name only if it is a base type, which takes a superuser to create: anyone can call a composite
# type "geometry". Each OFFSET 0 keeps its lookup an index probe, rather than a join with pg_type.
FACTS = """
a.attname::text, a.attnum::integer,
format_type(plain.type, plain.modifier) AS type, format_type(plain.type, -1) AS any_length,
CASE WHEN a.attcollation <> 0 THEN a.attcollation::regcollation::text END AS collation, base.*
"""
JOINS = """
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

    @property
    def kind(self) -> Kind:
        if self.is_array and self.base in NUMBERS:
            return Kind.INTEGER_ARRAY if self.base in INTEGERS else Kind.VECTOR
        return Kind.OTHER_ARRAY if self.is_array else _KINDS.get(self.base, Kind.OTHER)

    @property
    def geometry(self) -> str:
        """SQL for a geometry or a geography, as a geometry."""
        return f"{self.sql}::{self.base_type}::{self.base_schema}.geometry"

    @classmethod
    def of(cls, facts: dict[str, Any], sql: str) -> Column:
        """`facts` is a row with FACTS."""
        return cls(
            name=facts["attname"],
            sql=sql,
            type=facts["type"],
            base=facts["base"],
            any_length=facts["any_length"],
            base_type=facts["base_type"],
            base_schema=facts["base_schema"],
            is_array=facts["in_array"],
            collate=f" COLLATE {facts['collation']}" if facts["collation"] else "",
            number=facts["attnum"],
        )
