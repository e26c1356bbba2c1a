"""A caller's SELECT as a source.

It runs inside pglof.query_rows, under the caller's settings. So the little that is wrapped around
it there names each function, type and operator with its schema.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pglof.database.source.columns import FACTS, JOINS, Column
from pglof.database.source.relations import Relation, describe, where_filled
from pglof.database.wire.connection import Connection, DatabaseError, as_json
from pglof.spec.calls import Origin, Query
from pglof.spec.errors import LofError
from pglof.spec.quoting import literal

_SYNTAX_ERROR = "42601"
# What a cursor says of several statements, and of one that gives no rows or that writes.
_NOT_ONE_SELECT = ("42P11", "0A000")
_ENDING = re.compile(r";(\s|;|--[^\n]*(?![^\n])|/\*[^*]*\*/)*\Z")
# A row of NULLs, with the query's columns. The query itself does not run.
_BLANK_ROW = "(SELECT) AS one LEFT JOIN (SELECT * FROM {} AS q LIMIT 0) AS s{} ON true"
_DESCRIBE = f"""
SELECT format_type(a.atttypid, -1) AS declared, {FACTS}
FROM (SELECT u.name AS attname, u.place AS attnum, u.type AS atttypid, -1 AS atttypmod,
             CASE WHEN t.typcollation <> 0 THEN coalesce(u.collate_by, 0) ELSE 0 END AS attcollation
      FROM unnest($1::text[], $2::text::oid[], $3::text::oid[])
           WITH ORDINALITY AS u(name, type, collate_by, place)
      JOIN pg_type AS t ON t.oid = u.type) AS a {JOINS}
ORDER BY a.attnum
"""


@dataclass
class QueryRelation(Relation):
    """Its columns go by their numbers, as a query may give two the same name."""

    session: dict[str, str] = field(default_factory=dict)
    # Each column's name, type and collation, as a function's result declares them.
    definitions: dict[Column, str] = field(default_factory=dict)

    def origin(
        self, uses: Sequence[str], most: int | None = None, filled: Sequence[Column] = ()
    ) -> str:
        """The rows are copied once, so only those columns are taken that will be read."""
        used = [column for column in self.columns if any(column.sql in each for each in uses)]
        inner = (
            f"SELECT {', '.join(column.sql for column in used)} "
            f"FROM {self.sql} AS s{_numbered(len(self.columns))}{where_filled(filled)} "
            f"LIMIT {'ALL' if most is None else most}"
        )
        definitions = ", ".join(self.definitions[column] for column in used)
        return f"{_rows_of(inner, self.session)} AS s({definitions})"

    def readable(self, columns: Sequence[Column]) -> list[Column]:
        return list(columns)


def open_origin(db: Connection, origin: Origin, argument: str = "source") -> Relation:
    return _describe(db, origin) if isinstance(origin, Query) else describe(db, origin, argument)


def _describe(db: Connection, query: Query) -> QueryRelation:
    subquery, names = _as_subquery(db, query)
    numbers = [f's."{at}"' for at in range(1, len(names) + 1)]
    types = ", ".join(f"pg_catalog.pg_typeof({column})" for column in numbers)
    # A cast to text keeps a collation, and gives a type that has none the default.
    collations = ", ".join(
        f"pg_catalog.pg_collation_for({column}::pg_catalog.text)::pg_catalog.regcollation"
        for column in numbers
    )
    as_oids = "ARRAY[{}]::pg_catalog.oid[]::pg_catalog.text".format
    blank = _BLANK_ROW.format(subquery, _numbered(len(names)))
    inner = f"SELECT {as_oids(types)}, {as_oids(collations)} FROM {blank}"
    oids = db.rows(f"SELECT * FROM {_rows_of(inner, query.session)} AS r(a text, b text)")[0]

    definitions = {}
    for facts, sql in zip(db.rows(_DESCRIBE, names, oids["a"], oids["b"]), numbers, strict=True):
        column = Column.of(facts, sql)
        definitions[column] = f'"{column.number}" {facts["declared"]}{column.collate}'
    return QueryRelation(
        db,
        name="",
        label="the query",
        sql=subquery,
        columns=tuple(definitions),
        session=query.session,
        definitions=definitions,
    )


def _as_subquery(db: Connection, query: Query) -> tuple[str, list[str]]:
    """The query in brackets, and the names of its columns."""
    trial = "SELECT pglof.try_query($1::text, $2::text::jsonb)::text"
    _attempt(db, _NOT_ONE_SELECT, trial, query.text, as_json(query.session))
    # What looks like a semicolon at the end may lie in a string, so the whole text is tried first.
    try:
        return _with_names(db, query.text, query.session)
    except LofError:
        return _with_names(db, _ENDING.sub("", query.text), query.session)


def _with_names(db: Connection, text: str, session: dict[str, str]) -> tuple[str, list[str]]:
    # A comment on the query's last line must not take in the bracket.
    subquery = f"({text}\n)" if "--" in text else f"({text})"
    keys = "pg_catalog.json_object_keys(pg_catalog.row_to_json(r.*))"
    inner = f"SELECT {keys} FROM (SELECT s.* FROM {_BLANK_ROW.format(subquery, '')}) AS r"
    statement = f"SELECT * FROM {_rows_of(inner, session)} AS r(name text)"
    names = [row["name"] for row in _attempt(db, (_SYNTAX_ERROR, *_NOT_ONE_SELECT), statement)]
    if not names:
        raise LofError("the query has no columns")
    return subquery, names


def _attempt(
    db: Connection, refusals: Sequence[str], statement: str, *parameters: Any
) -> Sequence[dict[str, Any]]:
    """Any other error is the query's own, and is raised as it is."""
    try:
        with db.savepoint():
            return db.rows(statement, *parameters)
    except DatabaseError as error:
        if error.sqlstate not in refusals:
            raise error.__cause__ or error from None
        raise LofError("query must be one SELECT", detail=error.message) from None


def _rows_of(statement: str, session: dict[str, str]) -> str:
    return f"pglof.query_rows({literal(statement)}, {literal(as_json(session))})"


def _numbered(count: int) -> str:
    return "(" + ", ".join(f'"{at}"' for at in range(1, count + 1)) + ")"
