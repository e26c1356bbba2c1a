"""Remove pglof from a database, and nothing else."""

from psycopg import sql

from pglof.install import state
from pglof.install.objects.public import public_objects
from pglof.install.session import Connection, lock, transaction
from pglof.spec.errors import WRONG_STATE, LofError, counted

_SCHEMA_MEMBERS = """
SELECT classid, objid FROM pg_depend
WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'pglof'::regnamespace
UNION ALL SELECT tableoid, oid FROM pg_event_trigger WHERE evtname = 'pglof'
"""

# The next two queries read only PostgreSQL's catalog, so that they work for any version of pglof,
# and for storage that has no record.
_STORAGES = r"""
SELECT n.nspname FROM pg_class log
JOIN pg_namespace n ON n.nspname = 'pglof_' || substr(log.relname, 9)
WHERE log.relnamespace = 'pglof'::regnamespace AND log.relname ~ '^changes_\d+$'
"""
_GUARDED_VIEWS = """
SELECT DISTINCT v.tableoid, v.oid, v.oid::regclass::text, starts_with(v.relname, 'shared_'),
       stored.relnamespace
FROM pg_depend guard
JOIN pg_rewrite r ON (r.tableoid, r.oid) = (guard.classid, guard.objid)
JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
JOIN pg_depend d ON (d.classid, d.objid) = (r.tableoid, r.oid)
JOIN pg_class stored ON (stored.tableoid, stored.oid) = (d.refclassid, d.refobjid)
WHERE (guard.refclassid, guard.refobjid) = ('pg_proc'::regclass, 'pglof.guard'::regproc)
  AND stored.relkind = 'r' AND stored.relnamespace = ANY (%s::text[]::regnamespace[])
"""

# Lists the objects that DROP ... CASCADE would remove, other than the given objects and their
# parts.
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
    """Remove pglof, and return whether it was installed.

    PL/Python and the runtime stay, because other code and other databases may use them.
    """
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
        # List the objects again after each drop, because CASCADE may have removed some of the rest.
        while objects := public_objects(connection, installation.schema):
            kind, identity = sql.SQL(objects[0].kind), sql.SQL(objects[0].identity)
            connection.execute(sql.SQL("DROP {} {} CASCADE").format(kind, identity))
    return True


def _untrack_all(connection: Connection, allowed: bool) -> None:
    connection.execute("LOCK TABLE pglof.tracked IN EXCLUSIVE MODE")
    storages = [name for (name,) in connection.execute(_STORAGES)]
    views = connection.execute(_GUARDED_VIEWS, [storages]).fetchall()
    count = len({storage for *_, is_inner, storage in views if not is_inner})
    if count and not allowed:
        raise LofError(
            f"pglof still tracks {counted(count, 'view')}",
            hint="lof_status lists them. Pass --drop-tracked to drop them; their sources stay.",
            sqlstate=WRONG_STATE,
        )
    _refuse_dependents(connection, [(catalog, oid) for catalog, oid, *_ in views])
    if views:
        connection.execute(f"DROP VIEW {', '.join(view[2] for view in views)}")
    if storages:
        connection.execute(f"DROP SCHEMA {', '.join(storages)} CASCADE")


def _refuse_dependents(connection: Connection, objects: list[tuple[int, int]]) -> None:
    addresses = [[catalog for catalog, _ in objects], [oid for _, oid in objects]]
    dependents = [name for (name,) in connection.execute(_DEPENDENTS, addresses)]
    if dependents:
        raise LofError(
            f"other objects depend on pglof: {', '.join(dependents)}",
            hint="Drop or change them, then run pglof uninstall again.",
            sqlstate=WRONG_STATE,
        )
