"""Find the installed functions, views and types that CREATE OR REPLACE cannot bring up to date.

CREATE OR REPLACE cannot change a type or a function's arguments or result, and can only add columns
to a view. So the installed objects are compared with those of a fresh install.
"""

from typing import NamedTuple

from pglof.install.objects.public import public_objects
from pglof.install.session import Connection

# Views whose names end in a number are skipped: each belongs to a tracked view, not to a script.
_OBJECTS = r"""
WITH wanted(catalog, oid) AS (
    SELECT * FROM unnest(%s::oid[], %s::oid[])
    UNION ALL
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'pglof'::regnamespace
)
SELECT 'FUNCTION', p.proname, p.oid::regprocedure::text, p.oid,
       p.pronamespace <> 'pglof'::regnamespace,
       ARRAY[pg_get_function_arguments(p.oid), pg_get_function_result(p.oid)]
FROM wanted JOIN pg_proc p ON (p.tableoid, p.oid) = (wanted.catalog, wanted.oid)
UNION ALL
SELECT CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'TYPE' END, c.relname, c.oid::regclass::text, c.oid,
       c.relnamespace <> 'pglof'::regnamespace,
       ARRAY(SELECT concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
                              'COLLATE ' || nullif(attcollation, 0)::regcollation)
             FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             ORDER BY attnum)
FROM pg_class c
WHERE c.relkind IN ('v', 'c') AND c.relname !~ '_\d+$'
  AND ((c.tableoid, c.oid) IN (TABLE wanted) OR ('pg_type'::regclass, c.reltype) IN (TABLE wanted))
UNION ALL
SELECT 'DOMAIN', t.typname, t.oid::regtype::text, t.oid, false,
       format_type(t.typbasetype, t.typtypmod)
       || ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
                WHERE contypid = t.oid ORDER BY 1)
FROM wanted JOIN pg_type t ON (t.tableoid, t.oid) = (wanted.catalog, wanted.oid)
WHERE t.typtype = 'd'
"""


class Made(NamedTuple):
    """An object that the scripts make."""

    kind: str
    name: str
    identity: str
    oid: int
    is_public: bool
    # A function's arguments and result; a view's or a type's columns; a domain's type and checks.
    shape: list[str]

    def is_namesake(self, other: "Made") -> bool:
        return (self.kind, self.name, self.is_public) == (other.kind, other.name, other.is_public)

    def can_become(self, wanted: "Made") -> bool:
        if not self.is_namesake(wanted):
            return False
        may_grow = self.kind in ("VIEW", "TYPE")
        return self.shape == (wanted.shape[: len(self.shape)] if may_grow else wanted.shape)


def inventory(connection: Connection, schema: str) -> list[Made]:
    """List the objects in the schema pglof, and pglof's own objects in `schema`."""
    public = public_objects(connection, schema)
    addresses = [[each.catalog for each in public], [each.oid for each in public]]
    return [Made(*row) for row in connection.execute(_OBJECTS, addresses)]


def outdated(installed: list[Made], wanted: list[Made]) -> list[Made]:
    return [old for old in installed if not any(old.can_become(new) for new in wanted)]
