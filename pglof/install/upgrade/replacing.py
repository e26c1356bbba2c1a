"""Replace pglof's outdated functions, views and types, and keep users' objects that depend on them.

An outdated object is moved to a temporary schema, and the scripts create its successor. Each
dependent object is then redefined in place, which binds it to the successor. Finally the temporary
schema is dropped.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from psycopg import sql

from pglof.install.session import Connection, value
from pglof.install.upgrade.dependents import carry_over, lock_views_on
from pglof.install.upgrade.outdated import Made, inventory, outdated
from pglof.spec.errors import WRONG_STATE, LofError

_COLUMNS_AS_NULLS = """
SELECT string_agg(concat('NULL::', format_type(atttypid, atttypmod),
                         ' COLLATE ' || nullif(attcollation, 0)::regcollation,
                         ' AS ', quote_ident(attname)), ', ' ORDER BY attnum)
FROM pg_attribute WHERE attrelid = %s AND attnum > 0
"""

_GRANTS = """
SELECT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, a.is_grantable,
       a.privilege_type || coalesce(' (' || quote_ident(acls.attname) || ')', '')
FROM (SELECT NULL, coalesce(proacl, acldefault('f', proowner)), proowner FROM pg_proc
      WHERE oid = %(oid)s AND %(kind)s = 'FUNCTION'
      UNION ALL SELECT NULL, relacl, relowner FROM pg_class
      WHERE oid = %(oid)s AND %(kind)s = 'VIEW'
      UNION ALL SELECT attname, attacl, NULL FROM pg_attribute
      WHERE attrelid = %(oid)s AND %(kind)s = 'VIEW'
     ) AS acls(attname, acl, owner), aclexplode(acls.acl) AS a
WHERE a.grantee IS DISTINCT FROM acls.owner AND a.privilege_type IN ('EXECUTE', 'SELECT')
"""


def rehearse(connection: Connection, schema: str, install: Callable[[str], None]) -> list[Made]:
    """List what a fresh install makes, by installing beside the old one and rolling back."""
    stand_in = _unused_name()
    with connection.transaction(force_rollback=True):
        connection.execute(f"ALTER SCHEMA pglof RENAME TO {_unused_name()}")
        install(stand_in)
        made = inventory(connection, stand_in)
    real = value(connection, "SELECT quote_ident(%s)", [schema])
    return [
        each._replace(shape=[part.replace(stand_in, real) for part in each.shape]) for each in made
    ]


@contextmanager
def replacing(
    connection: Connection, schema: str, wanted: list[Made], tables_change: bool
) -> Iterator[None]:
    """Move outdated objects aside, and afterwards bind their dependents to the successors.

    The body of the `with` statement must run the migrations and the scripts.
    """
    installed = inventory(connection, schema)
    lock_views_on(connection, installed)
    if tables_change:
        _detach_views(connection, installed)
    public_aside, inner_aside = _unused_name(), _unused_name()
    for name in (public_aside, inner_aside):
        connection.execute(f"CREATE SCHEMA {name}")
    replaced: list[Made] = []
    # Moving a type changes the signatures of the functions that take it, so repeat until nothing is
    # outdated.
    while moving := outdated(installed, wanted):
        # Move functions first, because a function's identity names the current schema of each
        # argument's type.
        for old in sorted(moving, key=lambda each: each.kind != "FUNCTION"):
            aside = public_aside if old.is_public else inner_aside
            connection.execute(f"ALTER {old.kind} {old.identity} SET SCHEMA {aside}")
        replaced += moving
        installed = inventory(connection, schema)
    _grow_types(connection, installed, wanted)

    yield

    successors = inventory(connection, schema)
    for old in replaced:
        if old.is_public and old.kind != "TYPE":
            _copy_grants(connection, old, successors)
    homes = {public_aside: sql.Identifier(schema).as_string(), inner_aside: "pglof"}
    if stuck := carry_over(connection, homes):
        raise LofError(
            f"the upgrade changes what these depend on, and cannot carry them over: "
            f"{', '.join(stuck)}",
            hint="Drop them, run pglof install again, and then make them again.",
            sqlstate=WRONG_STATE,
        )
    connection.execute(f"DROP SCHEMA {public_aside}, {inner_aside} CASCADE")


def _unused_name() -> str:
    return f"pglof_upgrade_{secrets.token_hex(8)}"


def _detach_views(connection: Connection, installed: list[Made]) -> None:
    """Redefine pglof's views to select only NULLs, so that migrations may alter any table.

    The scripts restore the real definitions.
    """
    for view in installed:
        if view.kind == "VIEW" and not view.is_public:
            columns = value(connection, _COLUMNS_AS_NULLS, [view.oid])
            connection.execute(f"CREATE OR REPLACE VIEW {view.identity} AS SELECT {columns}")


def _grow_types(connection: Connection, installed: list[Made], wanted: list[Made]) -> None:
    for old in installed:
        if old.kind == "TYPE":
            new = next(each for each in wanted if old.can_become(each))
            for attribute in new.shape[len(old.shape) :]:
                connection.execute(f"ALTER TYPE {old.identity} ADD ATTRIBUTE {attribute}")


def _copy_grants(connection: Connection, old: Made, successors: list[Made]) -> None:
    """Copy grants to the successor, which is the overload that shares the most arguments."""
    namesakes = [each for each in successors if old.is_namesake(each)]
    if not namesakes:
        return
    arguments = set(old.shape[0].split(", "))
    new = max(namesakes, key=lambda each: len(arguments & set(each.shape[0].split(", "))))
    target = f"FUNCTION {new.identity}" if new.kind == "FUNCTION" else new.identity
    grants = connection.execute(_GRANTS, {"oid": old.oid, "kind": old.kind}).fetchall()
    connection.execute(f"REVOKE ALL ON {target} FROM PUBLIC")
    for grantee, is_grantable, privilege in grants:
        option = " WITH GRANT OPTION" if is_grantable else ""
        connection.execute(f"GRANT {privilege} ON {target} TO {grantee}{option}")
