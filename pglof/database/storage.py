"""Make the tables and indexes that hold one tracked view's stages."""

from __future__ import annotations

from pglof.database.catalog import Tracked
from pglof.database.connection import Connection, quoted
from pglof.database.fields import CAST_TO_TEXT
from pglof.database.keys import Key
from pglof.database.relations import INTEGERS
from pglof.database.source import Source

# Each table, and the columns of it that the planner may sample: they hold only addresses.
_SAMPLED = {
    "rows": "location",
    "scores": "location",
    "groups": "generation, group_id",
    "directory": "generation, group_id, page",
    "tiles": "generation, tile, part",
}
TABLES = tuple(_SAMPLED)
# A refresh leaves dead tiles, so these are vacuumed sooner than ordinary tables.
_PACKED = (
    "WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02, "
    "toast.autovacuum_vacuum_scale_factor = 0.02)"
)


def stored_key(source: Source, alias: str) -> Key:
    """The source's key, as the rows table holds it."""
    stored = source.stored_columns
    return source.key.held_in([f"{alias}.c{stored.index(c) + 1}" for c in source.key.columns])


def under_source_names(source: Source) -> str:
    """A select list that gives stored rows, called `r`, the names of the source's columns."""
    stored = enumerate(source.stored_columns, 1)
    return ", ".join(f"r.c{at} AS {quoted(column.name)}" for at, column in stored)


def key_text(key: Key) -> str:
    """The `key` column of the view of neighbours, in a form that an index can hold."""
    if len(key.columns) > 1:
        return f"pglof.key_text(ROW({key.order}))"
    if key.columns[0].scalar in CAST_TO_TEXT:
        return key.text
    return f"pglof.key_text({key.order})"


def key_equality(db: Connection, source: Source) -> list[str] | None:
    """The schema of each key column's equality operator, if the key is unique."""
    schemas: list[str] | None = db.rows(
        "SELECT pglof.key_equality($1::bigint::oid, $2::text[]) AS schemas",
        source.relation.oid,
        [column.name for column in source.key.columns],
    )[0]["schemas"]
    return schemas


def key_match(db: Connection, source: Source, left: Key, right: Key) -> str:
    """SQL that compares two keys as their index does. An extension's `=` is not on our path."""
    schemas = ["pg_catalog"] * len(left.columns)
    if any(column.base and column.base_schema != "pg_catalog" for column in left.columns):
        schemas = key_equality(db, source) or schemas
    return " AND ".join(
        f"{a.sql} OPERATOR({schema}.=) {b.sql}"
        for a, schema, b in zip(left.columns, schemas, right.columns, strict=True)
    )


def create_tables(db: Connection, tracked: Tracked, source: Source) -> None:
    schema = tracked.schema
    own = {
        "rows": [f"c{at} {c.type}{c.collate}" for at, c in enumerate(source.stored_columns, 1)],
        "groups": [f"p{at} {c.type}{c.collate}" for at, c in enumerate(source.partition, 1)],
    }
    # Planner statistics are samples of the data, and a view's readers could get at them before
    # its guard runs. So none are kept of any column that is derived from the source.
    secret = {
        "scores": ["lof", "k_distance", "lrd", "copies", "group_id", "k_index", "neighbors"],
        "groups": ["cutoff", "model"],
    }
    statements = [f"CREATE SEQUENCE {schema}.generations", f"CREATE SEQUENCE {schema}.pages"]
    for table in TABLES:
        columns = [f"LIKE pglof.template_{table} INCLUDING ALL", *own.get(table, [])]
        packed = table in ("directory", "tiles")
        hidden = [*secret.get(table, ["data"] * packed), *(c.split()[0] for c in columns[1:])]
        statements += [
            f"CREATE TABLE {schema}.{table} ({', '.join(columns)}) {_PACKED * packed}",
            f"ALTER TABLE {schema}.{table} "
            + ", ".join(f"ALTER {column} SET STATISTICS 0" for column in hidden)
            + "".join(f", ALTER {name} SET STATISTICS 10" for name in _SAMPLED[table].split(", ")),
            # How readers other than the owner reach the tiles, as lof_predict does.
            f"CREATE VIEW {schema}.shared_{table} AS SELECT * FROM {schema}.{table} "
            f"WHERE (SELECT pglof.guard({tracked.id})) IS NOT NULL",
        ]
    # Under a publication FOR ALL TABLES, rows cannot be deleted from a table with no identity.
    statements += [f"ALTER TABLE {schema}.{t} REPLICA IDENTITY FULL" for t in ("rows", "scores")]
    if places := range(1, len(source.partition) + 1):
        # Arrays compare NULLs as equal, and can still be indexed.
        labels = ", ".join(f"(ARRAY[p{at}])" for at in places)
        statements.append(f"CREATE INDEX groups_label ON {schema}.groups ({labels})")
        statements += [
            f"ALTER INDEX {schema}.groups_label ALTER {at} SET STATISTICS 0" for at in places
        ]
    db.rows(";".join(statements))


def create_indexes(db: Connection, tracked: Tracked, source: Source) -> None:
    """After the first build, when sorting is quicker than inserting. Readers do not wait."""
    schema = tracked.schema
    stored = stored_key(source, "rows")
    key = stored.order.replace("rows.", "")
    unique = "UNIQUE" if tracked.watched or source.key.is_made_up else ""
    statements = [
        f"CREATE {unique} INDEX IF NOT EXISTS rows_key ON {schema}.rows ({key})",
        f"CREATE INDEX IF NOT EXISTS rows_location ON {schema}.rows (location, {key})",
        f"CREATE UNIQUE INDEX IF NOT EXISTS scores_location ON {schema}.scores (location)",
        f"CREATE INDEX IF NOT EXISTS scores_lof ON {schema}.scores (lof)",
    ]
    # rows_key finds neighbours by an integer or a text. The text of an enum can change.
    served = len(stored.columns) == 1 and stored.columns[0].scalar in (*INTEGERS, "text", "varchar")
    if not (served or stored.is_made_up) and all(column.base for column in stored.columns):
        statements += [
            f"CREATE INDEX IF NOT EXISTS rows_text ON {schema}.rows (({key_text(stored)}))",
            f"ALTER INDEX {schema}.rows_text ALTER 1 SET STATISTICS 0",
        ]
    db.rows(";".join(statements))


def analyze(db: Connection, tracked: Tracked) -> None:
    """By named columns, which leaves out indexed expressions.

    PostgreSQL 15 ignores an index's SET STATISTICS 0 in the transaction that made the index.
    """
    tables = ", ".join(f"{tracked.schema}.{table} ({names})" for table, names in _SAMPLED.items())
    db.rows(f"ANALYZE (SKIP_LOCKED) {tables}")
