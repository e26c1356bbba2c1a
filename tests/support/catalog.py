"""Remove what a test has made in a database, and prove that nothing else has changed."""

# PostgreSQL gives out OIDs in rising order, so a test's objects all lie above a mark.
_MARK = "SELECT max(objid) FROM pg_depend"
_DROPS = """
SELECT format('DROP SCHEMA %%I CASCADE', nspname) FROM pg_namespace
WHERE oid > %(mark)s AND nspname !~ '^pg_'
UNION ALL
SELECT format('DROP %%s IF EXISTS %%s CASCADE', o.type, o.identity)
FROM pg_depend AS d, pg_identify_object(d.classid, d.objid, 0) AS o
WHERE d.objid > %(mark)s AND d.refclassid = 'pg_namespace'::regclass AND d.refobjid <= %(mark)s
"""
# Any change to a row gives it a new xmin. The planner's samples are left out, since autovacuum
# writes them at any time, and two catalogs are compared by their values below.
_STAMPS = """
SELECT format('SELECT %L, sum(hashtextextended(xmin::text, 0)) FROM %s', relname, oid::regclass)
FROM pg_class WHERE relkind = 'r' AND NOT relisshared
  AND relname NOT IN ('pg_statistic', 'pg_namespace', 'pg_class')
"""
_SEQUENCES = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'S'"
# These columns change with a TRUNCATE or a VACUUM.
_UPKEEP = (
    "'{relfilenode, relpages, reltuples, relallvisible, relallfrozen, relfrozenxid, relminmxid, "
    "datfrozenxid, datminmxid}'::text[]"
)
_IS_BUILT_IN = "oid < 16384"
_HERE = "(SELECT oid FROM pg_database WHERE datname = current_database())"
_VALUES = {
    "pg_class": f"SELECT CASE WHEN {_IS_BUILT_IN} THEN to_jsonb(xmin) "
    f"ELSE to_jsonb(c) - {_UPKEEP} END FROM pg_class AS c",
    "pg_namespace": "SELECT * FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp'",
    "pg_database": f"SELECT to_jsonb(d) - {_UPKEEP} FROM pg_database AS d WHERE oid = {_HERE}",
    "settings": f"SELECT * FROM pg_db_role_setting WHERE setdatabase = {_HERE}",
    "slots": f"SELECT slot_name FROM pg_replication_slots WHERE datoid = {_HERE}",
    "subscriptions": f"SELECT oid FROM pg_subscription WHERE subdbid = {_HERE}",
}


class Catalog:
    """What a new copy of a template holds."""

    def __init__(self, connection):
        self._mark = connection.execute(_MARK).fetchone()[0]
        values = dict(_VALUES)
        for (name,) in connection.execute(_SEQUENCES):
            values[name] = f"SELECT last_value, is_called FROM {name}"
        parts = [stamps for (stamps,) in connection.execute(_STAMPS)] + [
            f"SELECT '{name}', sum(hashtextextended(r::text, 0)) FROM ({query}) AS r"
            for name, query in values.items()
        ]
        self._query = " UNION ALL ".join(parts)
        self._pristine = self._digests(connection)

    def restore(self, connection):
        """Drop the new objects, and name whatever still differs."""
        # An extension's library stays in the backends, and may remember the OIDs of its types.
        if connection.execute("SELECT FROM pg_extension WHERE oid > %s", [self._mark]).rowcount:
            return ["pg_extension"]
        drops = [drop for (drop,) in connection.execute(_DROPS, {"mark": self._mark})]
        connection.execute(";".join([*drops, "TRUNCATE pglof.tracked RESTART IDENTITY"]))
        return sorted(name for name, _ in self._digests(connection) - self._pristine)

    def _digests(self, connection):
        return set(connection.execute(self._query))
