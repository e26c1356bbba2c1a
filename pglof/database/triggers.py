"""The triggers that log which keys changed. They need no Python, and only append."""

from __future__ import annotations

from pglof.database.catalog import Tracked
from pglof.database.connection import PINNED, Connection, DatabaseError, literal, quoted
from pglof.database.relations import INTEGERS, TEXTS
from pglof.database.source import Source
from pglof.errors import LOCK_UNAVAILABLE, LofError

# A statement that changes more keys than this is logged as a need to rebuild.
_MOST_KEYS = 1_000_000
_ATTEMPTS, _WAIT_MS, _PAUSE_SECONDS = 100, 100, 0.4


def write_function(db: Connection, tracked: Tracked, source: Source) -> None:
    """Nothing about the source can make it fail: after any surprise it asks for a rebuild.

    The INSERT stays outside the EXCEPTION block, so that no subtransaction gets an id.
    """
    keys = [quoted(column.name) for column in source.key.columns]
    watched = [quoted(column.name) for column in source.stored_columns]

    def image(row: str) -> str:
        # Bytes compare for every type, even one such as point that has no equality.
        return f"record_send(ROW({', '.join(f'{row}.{name}' for name in watched)}))"

    def of_rows(*rows: str) -> str:
        arrays = (f"ARRAY[{', '.join(f'{row}.{key}' for row in rows)}]::text" for key in keys)
        return f"keys := ARRAY[{', '.join(arrays)}]"

    def of_query(query: str, count: str = "count(*)") -> str:
        arrays = ", ".join(f"array_agg(r.k{at})::text" for at in range(len(keys)))
        return (
            f"SELECT {count}, CASE WHEN count(*) <= {_MOST_KEYS} THEN ARRAY[{arrays}] END "
            f"INTO changed, keys FROM ({query} LIMIT {_MOST_KEYS + 1}) AS r"
        )

    named = ", ".join(f"t.{key} AS k{at}" for at, key in enumerate(keys))
    places = ", ".join(f"b.k{at}" for at in range(len(keys)))
    differing = (
        f"SELECT {places}, sum(b.side) AS side FROM (SELECT {named}, {image('t')} AS image, 0 AS side "
        f"FROM old_rows AS t UNION ALL SELECT {named}, {image('t')}, 1 FROM new_rows AS t) AS b "
        f"GROUP BY b.image, {places} HAVING count(*) = 1"
    )
    body = f"""
DECLARE
    changed bigint := 1;
    keys text[];
BEGIN
    BEGIN
        IF TG_LEVEL = 'ROW' THEN
            IF TG_OP = 'INSERT' THEN {of_rows("NEW")};
            ELSIF TG_OP = 'DELETE' THEN {of_rows("OLD")};
            ELSIF {image("OLD")} = {image("NEW")} THEN RETURN NULL;
            ELSE {of_rows("OLD", "NEW")};
            END IF;
        ELSIF TG_OP = 'INSERT' THEN {of_query(f"SELECT {named} FROM new_rows AS t")};
        ELSIF TG_OP = 'DELETE' THEN {of_query(f"SELECT {named} FROM old_rows AS t")};
        ELSIF TG_OP = 'UPDATE' THEN {of_query(differing, "greatest(sum(r.side), sign(count(*)))")};
        END IF;
    EXCEPTION WHEN OTHERS THEN
        changed := 1;
        keys := NULL;
    END;
    IF changed > 0 THEN
        INSERT INTO {tracked.log} VALUES (changed, keys);
    END IF;
    RETURN NULL;
END"""
    # Each SET costs every write, so those for printing are made only where a key needs them.
    plain = all(column.scalar in (*INTEGERS, *TEXTS, "uuid") for column in source.key.columns)
    settings = {"search_path": PINNED["search_path"]} if plain else PINNED
    db.rows(
        f"CREATE OR REPLACE FUNCTION {tracked.schema}.log() RETURNS trigger LANGUAGE plpgsql "
        f"SECURITY DEFINER {' '.join(f'SET {name} = {value}' for name, value in settings.items())} "
        f"AS {literal(body)}"
    )


def attach(db: Connection, tracked: Tracked, source: Source) -> None:
    """Make the triggers, or put them back as they should be. Writers wait until the commit.

    Statement triggers are the cheaper, but miss writes that reach a table through another, and
    logical replication's. A row trigger takes those.
    """
    table, prefix = source.relation.sql, f"pglof_{tracked.id}"
    _hold_writers(db, source)
    alone = source.relation.kind == "r" and not db.rows(
        "SELECT 1 FROM pg_inherits WHERE inhrelid = $1::bigint::oid", source.relation.oid
    )
    triggers = {
        "row": ("INSERT OR UPDATE OR DELETE", "FOR EACH ROW"),
        "truncate": ("TRUNCATE", ""),
    }
    if alone:
        triggers["insert"] = ("INSERT", "REFERENCING NEW TABLE new_rows")
        triggers["update"] = ("UPDATE", "REFERENCING OLD TABLE old_rows NEW TABLE new_rows")
        triggers["delete"] = ("DELETE", "REFERENCING OLD TABLE old_rows")
    statements = [
        f"CREATE OR REPLACE TRIGGER {prefix}_{name} AFTER {events} ON {table} {clause} "
        f"EXECUTE FUNCTION {tracked.schema}.log()"
        for name, (events, clause) in triggers.items()
    ]
    statements += [
        f"ALTER TABLE {table} ENABLE {'REPLICA' if alone else 'ALWAYS'} TRIGGER {prefix}_row",
        f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {prefix}_truncate",
    ]
    db.rows(";".join(statements))


def _hold_writers(db: Connection, source: Source) -> None:
    """Ask briefly and often: writers would queue behind a request that waits for a long one."""
    before = db.rows("SELECT current_setting('lock_timeout') AS value")[0]["value"]
    for _ in range(_ATTEMPTS):
        try:
            with db.savepoint():
                db.rows(f"SET LOCAL lock_timeout = {_WAIT_MS}")
                db.rows(f"LOCK TABLE {source.relation.sql} IN SHARE ROW EXCLUSIVE MODE")
                db.rows("SELECT set_config('lock_timeout', $1::text, true)", before)
            return
        except DatabaseError as error:
            if error.sqlstate != LOCK_UNAVAILABLE:
                raise
        db.rows(f"SELECT pg_sleep({_PAUSE_SECONDS})::text")
    raise LofError(
        f"a long transaction is writing to {source.label}, so its triggers cannot be made",
        "Try again when it has ended; pg_stat_activity shows it.",
        LOCK_UNAVAILABLE,
    )
