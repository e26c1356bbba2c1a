"""Find pglof's objects outside its own schema, among the users' own."""

from typing import NamedTuple

from pglof.install.session import Connection
from pglof.spec.calls import CALLS

_OBJECTS = """
SELECT 'FUNCTION', p.oid::regprocedure::text, p.tableoid, p.oid, p.proowner
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE n.nspname = %(schema)s AND p.proname = ANY (%(names)s)
  AND p.proargnames[1] = 'source' AND p.proargtypes[0] = 'regclass'::regtype
  AND CASE WHEN p.prokind = 'f' THEN pg_get_functiondef(p.oid) ~ 'pglof' END
UNION ALL
SELECT 'TYPE', c.oid::regclass::text, t.tableoid, t.oid, c.relowner
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_type t ON t.oid = c.reltype
WHERE n.nspname = %(schema)s AND c.relname = 'lof_tuning' AND c.relkind = 'c'
UNION ALL
SELECT 'VIEW', c.oid::regclass::text, c.tableoid, c.oid, c.relowner
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = %(schema)s AND c.relname = 'lof_status' AND c.relkind = 'v'
"""


class PublicObject(NamedTuple):
    kind: str
    identity: str
    catalog: int
    oid: int
    owner: int


def public_objects(connection: Connection, schema: str) -> list[PublicObject]:
    """A function is pglof's if it has a call's name, takes a source, and refers to pglof."""
    names = [f"lof_{name}" for name in CALLS]
    rows = connection.execute(_OBJECTS, {"schema": schema, "names": names})
    return [PublicObject(*row) for row in rows]
