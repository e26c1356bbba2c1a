"""The triggers that log which keys changed. They need no Python, and only append."""

from __future__ import annotations

from pglof.database.source.columns import FLOATS, INTEGERS, TEXTS
from pglof.database.source.source import Source
from pglof.database.stored.catalog import Tracked
from pglof.database.stored.stored_columns import stored_columns
from pglof.database.wire.connection import PINNED, Connection
from pglof.spec.quoting import literal, quoted

# A statement that changes more keys than this, or more bytes of them, is logged as a need to
# rebuild. The server holds a row of the log whole, even to delete it.
_MOST_KEYS, _MOST_BYTES = 1_000_000, 16 << 20

_FACTS = """
SELECT (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure($1::text)) AS body,
       EXISTS (SELECT FROM pg_attribute WHERE attrelid = $2::bigint::oid AND attgenerated = 'v'
               AND attname = ANY ($3::text[])) AS has_virtual
"""


def write_function(db: Connection, tracked: Tracked, source: Source) -> None:
    """Create the triggers' function, or bring it up to date.

    It must never fail a user's write. After any error it logs the change without its keys, which
    makes the next refresh a rebuild. The INSERT stays outside the EXCEPTION block, so that no
    subtransaction needs an id. It is skipped if the grant on the log is gone, as after a restore
    without privileges, and lof_status then reports that.

    A dump of the source alone includes its triggers. Restored elsewhere, they can call another
    table's function of this name. So the function checks which table it is called for.
    """
    function, names = f"{tracked.schema}.log()", [column.name for column in stored_columns(source)]
    facts = db.rows(_FACTS, function, source.relation.oid, names)[0]
    keys = [quoted(column.name) for column in source.key.columns]
    watched = [quoted(name) for name in names]
    numbers = [quoted(c.name) for c in stored_columns(source) if c.scalar in (*INTEGERS, *FLOATS)]

    def image(row: str, side: int) -> list[str]:
        """Values that differ between the old row (side 0) and the new if a stored column does."""
        if facts["has_virtual"]:
            # A trigger is not shown a virtual column, so any UPDATE may have changed it.
            return [str(side)]
        # Other types are compared as bytes, since some, such as point, have no equality operator.
        plain = [f"{row}.{name}" for name in numbers]
        rest = ", ".join(f"{row}.{name}" for name in watched if name not in numbers)
        return [*plain, f"record_send(ROW({rest}))"] if rest else plain

    def of_rows(*rows: str) -> str:
        arrays = (f"ARRAY[{', '.join(f'{row}.{key}' for row in rows)}]::text" for key in keys)
        return f"keys := ARRAY[{', '.join(arrays)}]"

    def of_query(query: str, count: str = "count(*)") -> str:
        arrays = ", ".join(f"array_agg(r.k{at})::text" for at in range(len(keys)))
        return (
            f"SELECT {count}, CASE WHEN count(*) <= {_MOST_KEYS} THEN ARRAY[{arrays}] END "
            f"INTO changed, keys FROM ({query} LIMIT {_MOST_KEYS + 1}) AS r;"
            f"IF pg_column_size(keys) > {_MOST_BYTES} THEN keys := NULL; END IF"
        )

    named = ", ".join(f"t.{key} AS k{at}" for at, key in enumerate(keys))
    places = ", ".join(f"b.k{at}" for at in range(len(keys)))
    old, new = (", ".join(image("t", side)) for side in (0, 1))
    labels = [f"k{at}" for at in range(len(keys))] + [f"v{at}" for at in range(len(image("t", 0)))]
    # The keys whose image is not the same among the old rows and the new.
    differing = (
        f"SELECT {places}, sum(b.side) AS side FROM (SELECT {named}, {old}, 0 FROM old_rows AS t "
        f"UNION ALL SELECT {named}, {new}, 1 FROM new_rows AS t) AS b({', '.join(labels)}, side) "
        f"GROUP BY {', '.join(f'b.{label}' for label in labels)} HAVING count(*) <> 2 * sum(b.side)"
    )
    before, after = (", ".join(image(row, side)) for side, row in enumerate(("OLD", "NEW")))
    body = f"""
DECLARE
    changed bigint := 1;
    keys text[];
    may_log boolean;
    may_hide boolean;
BEGIN
    BEGIN
        may_log := has_table_privilege('{tracked.log}'::regclass, 'INSERT');
        may_hide := has_table_privilege(to_regclass('{tracked.hidden_log}'), 'INSERT');
        IF TG_RELID <> ALL (pglof.logged_tables({tracked.id})) THEN
            PERFORM FROM pg_partition_ancestors(TG_RELID) AS parent
            WHERE parent = pglof.source_of({tracked.id});
            IF NOT FOUND THEN RETURN NULL; END IF;
        END IF;
        IF TG_LEVEL = 'ROW' THEN
            IF TG_OP = 'INSERT' THEN {of_rows("NEW")};
            ELSIF TG_OP = 'DELETE' THEN {of_rows("OLD")};
            ELSIF ROW({before}) IS NOT DISTINCT FROM ROW({after}) THEN RETURN NULL;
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
    IF may_log AND changed > 0 THEN
        IF may_hide AND keys IS NOT NULL THEN
            INSERT INTO {tracked.hidden_log} VALUES (keys);
            keys := '{{}}';
        ELSIF NOT may_hide THEN
            keys := NULL;
        END IF;
        INSERT INTO {tracked.log} VALUES (changed, keys);
    END IF;
    RETURN NULL;
END"""
    if body == facts["body"]:
        return
    # Each SET slows every write. Most only fix how a key prints, which these types don't need.
    plain = all(column.scalar in (*INTEGERS, *TEXTS, "uuid") for column in source.key.columns)
    settings = {"search_path": PINNED["search_path"]} if plain else PINNED
    db.rows(
        f"CREATE OR REPLACE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql "
        f"SECURITY DEFINER {' '.join(f'SET {name} = {value}' for name, value in settings.items())} "
        f"AS {literal(body)}"
    )


def attach(db: Connection, tracked: Tracked, source: Source) -> None:
    """Create the triggers, or reset them. Writers then wait until the commit.

    The row trigger sees every write. pglof.watch_statements then spares it those that cheaper
    triggers can log.
    """
    table, prefix = source.relation.sql, f"pglof_{tracked.id}"
    db.rows(
        "SELECT pglof.patiently($1::text, $2::bigint::oid)::text",
        f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE",
        source.relation.oid,
    )
    call = f"EXECUTE FUNCTION {tracked.schema}.log()"
    db.rows(
        f"CREATE OR REPLACE TRIGGER {prefix}_row AFTER INSERT OR UPDATE OR DELETE ON {table} "
        f"FOR EACH ROW {call};"
        f"CREATE OR REPLACE TRIGGER {prefix}_truncate AFTER TRUNCATE ON {table} {call};"
        f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {prefix}_row, "
        f"ENABLE ALWAYS TRIGGER {prefix}_truncate"
    )
    db.rows(
        f"SELECT pglof.watch_statements({tracked.id}, $1::bigint::oid)::text", source.relation.oid
    )
