"""Find users' objects that depend on pglof's, and bind them to the replacements."""

import psycopg

from pglof.install.session import Connection
from pglof.install.upgrade.outdated import Made

_VIEWS_ON = """
SELECT DISTINCT format('ALTER VIEW %%s OWNER TO %%s', v.oid::regclass, v.relowner::regrole)
FROM pg_depend d
JOIN pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid)
JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
JOIN pg_namespace n ON n.oid = v.relnamespace
WHERE (d.refclassid, d.refobjid) IN (
        SELECT CASE kind WHEN 'FUNCTION' THEN 'pg_proc' ELSE 'pg_class' END::regclass, oid
        FROM unnest(%s::text[], %s::oid[]) AS made(kind, oid))
  AND n.nspname <> 'pglof' AND v.relpersistence <> 't' AND pg_has_role(v.relowner, 'USAGE')
ORDER BY 1
"""

# Lists the objects outside the given schemas that depend on something inside them, each with a
# statement that defines the object again, or NULL.
#
# Defining an object again runs none of its owner's code, with one exception: parsing a constant
# that holds a domain inside an array or a row runs the domain's checks. Such an object gets no
# statement, unless the domain's owner already has the installer's rights.
_DEPENDENTS = """
WITH RECURSIVE aside(catalog, oid) AS (
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY (%s::text[]::regnamespace[])
    UNION
    SELECT d.classid, d.objid
    FROM aside JOIN pg_depend d ON (d.refclassid, d.refobjid) = (aside.catalog, aside.oid)
    WHERE d.deptype IN ('a', 'i')
), dependents AS (
    SELECT DISTINCT d.classid, d.objid, d.objsubid
    FROM aside JOIN pg_depend d ON (d.refclassid, d.refobjid) = (aside.catalog, aside.oid)
    WHERE (d.classid, d.objid) NOT IN (TABLE aside)
)
SELECT coalesce(pg_describe_object(v.tableoid, v.oid, 0),
                pg_describe_object(d.classid, d.objid, d.objsubid)),
       CASE WHEN EXISTS (
                SELECT FROM pg_depend used
                JOIN pg_type holder
                    ON (holder.tableoid, holder.oid) = (used.refclassid, used.refobjid),
                LATERAL pglof.type_parts(ARRAY[holder.oid]) AS part JOIN pg_type t ON t.oid = part
                WHERE (used.classid, used.objid) = (d.classid, d.objid)
                  AND t.typtype = 'd' AND NOT pg_has_role(t.typowner, current_user, 'MEMBER')
                  AND t.oid <> holder.oid
            ) THEN NULL
            WHEN v.relkind = 'v' AND v.relpersistence <> 't' THEN
                format('CREATE OR REPLACE VIEW %%s %%s AS %%s', v.oid::regclass,
                       'WITH (' || array_to_string(v.reloptions, ', ') || ')',
                       pg_get_viewdef(v.oid))
            WHEN p.prosqlbody IS NOT NULL THEN pg_get_functiondef(p.oid)
       END
FROM dependents d
LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid) AND r.rulename = '_RETURN'
LEFT JOIN pg_class v ON v.oid = r.ev_class
LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid)
ORDER BY 1
"""


def lock_views_on(connection: Connection, made: list[Made]) -> None:
    """Lock users' views on pglof's objects, with an ALTER that changes nothing.

    Readers lock these views before pglof's own, so an upgrade must use the same order to avoid a
    deadlock. LOCK TABLE is not used because it would also lock everything that a view reads.
    """
    addresses = [[each.kind for each in made], [each.oid for each in made]]
    for (statement,) in connection.execute(_VIEWS_ON, addresses).fetchall():
        connection.execute(statement)


def carry_over(connection: Connection, homes: dict[str, str]) -> list[str]:
    """Redefine the dependents of outdated objects so that they use the replacements.

    `homes` maps each schema of outdated objects to the schema of their replacements. Views and
    SQL-standard functions are redefined in place, so they keep their OIDs, owners and grants.
    Returns the names of the objects that still depend on an outdated one.
    """
    for _, statement in connection.execute(_DEPENDENTS, [list(homes)]).fetchall():
        if statement is None:
            continue
        for aside, home in homes.items():
            statement = statement.replace(f"{aside}.", f"{home}.")
        try:
            with connection.transaction():
                connection.execute(statement)
        except psycopg.ProgrammingError:
            # The definition no longer fits, or the installer may not change the object. Either way
            # the query below reports it.
            continue
    return list(dict.fromkeys(name for name, _ in connection.execute(_DEPENDENTS, [list(homes)])))
