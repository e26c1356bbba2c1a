"""A table or a view: what the catalog says of it, and a look at its first rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pglof.database.source.columns import FACTS, JOINS, Column
from pglof.database.source.conversions import as_text
from pglof.database.wire.connection import Connection
from pglof.engine.texts.column import Texts
from pglof.spec.errors import WRONG_OBJECT, LofError
from pglof.spec.quoting import quoted
from pglof.spec.wording import spelled
from pglof.tabular.systems import Angles, System, angles_in
from pglof.tabular.tables import SAMPLE_LETTERS, SAMPLE_ROWS, Table, names_of

_DESCRIBE = f"""
SELECT c.relname::text, c.relnamespace::regnamespace::text AS schema, c.relkind::text,
       c.relhassubclass, c.relpersistence = 't' AS temporary, c.reltuples::float8, {FACTS},
       (SELECT array_position(k.conkey, a.attnum) FROM pg_constraint AS k
        WHERE k.conrelid = c.oid AND k.contype = 'p') AS key_place
FROM pg_class AS c
LEFT JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped {JOINS}
WHERE c.oid = $1::bigint::oid ORDER BY a.attnum
"""
_READABLE = """
SELECT name FROM unnest($2::text[]) AS name
WHERE has_column_privilege($1::bigint::oid, name, 'SELECT')
"""
_GEOGRAPHIC = """
SELECT coalesce(srtext, '')::text AS wkt FROM {}.spatial_ref_sys
WHERE srid = $1::bigint AND (proj4text ~ '[+]proj=(longlat|latlong)' OR srtext ~ '^GEOG')
"""


@dataclass
class Relation(Table[Column]):
    db: Connection
    name: str
    label: str
    sql: str
    columns: tuple[Column, ...]
    primary_key: tuple[Column, ...] = ()
    oid: int = 0
    schema: str = ""  # As SQL.
    kind: str = "v"
    has_children: bool = False
    is_temporary: bool = False
    estimated_rows: float = -1

    def origin(
        self, uses: Sequence[str], most: int | None = None, filled: Sequence[Column] = ()
    ) -> str:
        """What follows FROM, for the rows in which any of the `filled` columns has a value.

        It calls the relation `s`. It may hold only the columns in the expressions that it `uses`,
        and only the first `most` rows.
        """
        return f"{self.sql} AS s{where_filled(filled)}"

    def first(self, column: Column, value: str, condition: str) -> Any:
        """An expression of one column, in the first row that meets a condition; or None."""
        # A query is run to its end unless it is given a limit, so a short run is tried first.
        origins = (self.origin([column.sql], most, [column]) for most in (SAMPLE_ROWS, None))
        for origin in dict.fromkeys(origins):
            inner = f"SELECT {value} AS value, {condition} AS fits FROM {origin}"
            if rows := self.db.rows(f"SELECT value FROM ({inner}) AS r WHERE fits LIMIT 1"):
                return rows[0]["value"]
        return None

    def sample(self, columns: Sequence[Column]) -> list[Texts]:
        if not columns:
            return []
        values = [f"left({as_text(c)}, {SAMPLE_LETTERS}) AS v{at}" for at, c in enumerate(columns)]
        origin = self.origin(values, SAMPLE_ROWS, columns)
        rows = self.db.rows(f"SELECT {', '.join(values)} FROM {origin} LIMIT {SAMPLE_ROWS}")
        return [Texts.of([row[f"v{at}"] for row in rows]) for at in range(len(columns))]

    def system_of(self, column: Column) -> System:
        gis, shape = column.base_schema, column.geometry
        if declared := re.search(r",(\d+)\)$", column.type):
            srid = int(declared[1])
        else:
            srid = self.first(column, f"{gis}.st_srid({shape})", f"NOT {gis}.st_isempty({shape})")
        angles = Angles() if column.base == "geography" else None
        if found := self.db.rows(_GEOGRAPHIC.format(gis), srid or 0):
            angles = angles_in(found[0]["wkt"])
        return System(srid or 0, angles, is_from_rows=not declared)

    def readable(self, columns: Sequence[Column]) -> list[Column]:
        rows = self.db.rows(_READABLE, self.oid, names_of(columns)) if columns else []
        allowed = {row["name"] for row in rows}
        return [column for column in columns if column.name in allowed]

    def advice(self, step: str, added: dict[str, str], condition: str | None = None) -> str:
        more = "".join(f", {value} AS {quoted(name)}" for name, value in added.items())
        query = f"SELECT *{more} FROM {self.sql} AS t" + (
            f" WHERE {condition}" if condition else ""
        )
        arguments: dict[str, Any] = {"query": query, **({"columns": list(added)} if added else {})}
        if len(self.primary_key) == 1 and self.primary_key[0].name != "id":
            arguments["id_column"] = self.primary_key[0].name
        return f"{step}, in a view or in place of the source: {spelled(**arguments)}."


def where_filled(columns: Sequence[Column]) -> str:
    conditions = " OR ".join(f"{column.sql} IS NOT NULL" for column in columns)
    return f" WHERE {conditions}" if conditions else ""


def describe(db: Connection, oid: int | None, argument: str = "source") -> Relation:
    rows = db.rows(_DESCRIBE, oid) if oid is not None else []
    if not rows:
        raise LofError(
            f"{argument} must be a table or a view, not {'NULL' if oid is None else oid}"
        )
    first, name = rows[0], rows[0]["relname"]
    if first["relkind"] not in "rpvmf":
        raise LofError(f'"{name}" is not a table or a view', sqlstate=WRONG_OBJECT)
    columns = {
        row["attnum"]: Column.of(row, "s." + quoted(row["attname"]))
        for row in rows
        if row["attname"] is not None
    }
    key = sorted((row["key_place"], row["attnum"]) for row in rows if row["key_place"])
    return Relation(
        db,
        name,
        label=f'"{name}"',
        sql=f"{first['schema']}.{quoted(name)}",
        columns=tuple(columns.values()),
        primary_key=tuple(columns[number] for _, number in key),
        oid=int(oid or 0),
        schema=first["schema"],
        kind=first["relkind"],
        has_children=first["relhassubclass"],
        is_temporary=first["temporary"],
        estimated_rows=first["reltuples"],
    )
