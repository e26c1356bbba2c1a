"""Remove pglof from a database, and nothing else."""

from psycopg import sql

from pglof.errors import WRONG_STATE, LofError, counted
from pglof.install import state
from pglof.install.public import public_objects
from pglof.install.session import Connection, lock, transaction, value

_SCHEMA_MEMBERS = """
SELECT classid, objid FROM pg_depend
WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'pglof'::regnamespace
"""

_TRACKED_VIEWS = """
SELECT 'pg_class'::regclass::oid, v::oid FROM pglof.orphans() id, pglof.views_of(id) v
"""

# What DROP ... CASCADE would take that is neither one of the given objects nor a part of one.
_DEPENDENTS = """
WITH RECURSIVE ours (catalog, oid) AS (
    SELECT * FROM unnest(%s::oid[], %s::oid[])
    UNION
    SELECT d.classid, d.objid
    FROM ours JOIN pg_depend d ON (d.refclassid, d.refobjid) = (ours.catalog, ours.oid)
    WHERE d.deptype IN ('a', 'i')
)
SELECT DISTINCT coalesce(
    (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite r
     WHERE (r.tableoid, r.oid) = (d.classid, d.objid)),
    pg_describe_object(d.classid, d.objid, d.objsubid))
FROM ours JOIN pg_depend d ON (d.refclassid, d.refobjid) = (ours.catalog, ours.oid)
WHERE (d.classid, d.objid) NOT IN (TABLE ours)
ORDER BY 1
"""


def uninstall(dsn: str, *, drop_tracked: bool = False) -> bool:
    """Say whether pglof was there. PL/Python and the runtime stay, as others may use them."""
    with transaction(dsn) as (connection, _):
        lock(connection)
        state.refuse_untrusted_schema(connection)
        installation = state.read_installation(connection)
        if installation is None:
            return False
        _untrack_all(connection, drop_tracked)
        public = [(o.catalog, o.oid) for o in public_objects(connection, installation.schema)]
        _refuse_dependents(connection, public + connection.execute(_SCHEMA_MEMBERS).fetchall())
        connection.execute("DROP SCHEMA pglof CASCADE")
        # Look again after each drop, which may have taken others of them along.
        while objects := public_objects(connection, installation.schema):
            kind, identity = sql.SQL(objects[0].kind), sql.SQL(objects[0].identity)
            connection.execute(sql.SQL("DROP {} {} CASCADE").format(kind, identity))
    return True


def _untrack_all(connection: Connection, allowed: bool) -> None:
    connection.execute("LOCK TABLE pglof.tracked IN EXCLUSIVE MODE")
    count = value(
        connection, "SELECT count(*) FROM pglof.tracked WHERE pglof.is_alive(source, view)"
    )
    if count and not allowed:
        raise LofError(
            f"pglof still tracks {counted(count, 'view')}",
            hint="lof_status lists them. Pass --drop-tracked to drop them; their sources stay.",
            sqlstate=WRONG_STATE,
        )
    connection.execute("DELETE FROM pglof.tracked")
    _refuse_dependents(connection, connection.execute(_TRACKED_VIEWS).fetchall())
    connection.execute("SELECT pglof.discard(id) FROM pglof.orphans() id")


def _refuse_dependents(connection: Connection, objects: list[tuple[int, int]]) -> None:
    addresses = [[catalog for catalog, _ in objects], [oid for _, oid in objects]]
    dependents = [name for (name,) in connection.execute(_DEPENDENTS, addresses)]
    if dependents:
        raise LofError(
            f"other objects depend on pglof: {', '.join(dependents)}",
            hint="Drop or change them, then run pglof uninstall again.",
            sqlstate=WRONG_STATE,
        )
