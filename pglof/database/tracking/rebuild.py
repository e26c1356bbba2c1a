"""Replace a tracked view's stages with a new generation, and mend its triggers and indexes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pglof.database.building.in_memory import Outcome
from pglof.database.source.source import Source
from pglof.database.stored import tables
from pglof.database.stored.catalog import Tracked, definition
from pglof.database.stored.store import Store
from pglof.database.tracking import triggers, views
from pglof.database.wire.connection import Connection, as_json

Builder = Callable[[Store], Outcome]
# Up to this many rows, a rebuild is too short for writers to notice it.
_QUICK_REBUILD = 50_000

_SCRATCH = """
SELECT s.relation::text AS name FROM pglof.stored_relations($1::bigint::integer) AS s
WHERE s.is_table AND (SELECT relpersistence = 'u' FROM pg_class WHERE oid = s.relation)
"""


def rebuild_view(
    db: Connection, tracked: Tracked, source: Source, state: dict[str, Any], builder: Builder
) -> Outcome:
    """`state` is what the refresh found, and `builder` writes the new generation."""
    schema = tracked.schema
    if tracked.is_inherited:
        views.refuse_altered(db, tracked, source)
    if tracked.watched:
        triggers.write_function(db, tracked, source)
    unfit = "resets them" in (state["blind_spot"] or "")
    if unfit and (state["rows"] or 0) <= _QUICK_REBUILD:
        triggers.attach(db, tracked, source)
    # The fingerprint is taken and the log emptied before the source is read. Whatever commits in
    # between is then both read and still pending, and applying a change twice does no harm.
    defined = definition(source)
    tracked.update(
        db,
        "options = $1::text::jsonb, reads = $2::text[], attnums = $3::text[]::integer[], "
        "source_oid = $4::bigint, is_inherited = false, fingerprint = "
        "pglof.fingerprint(id, $4::bigint::oid, $2::text[], key_count, $1::text::jsonb)",
        as_json(defined["options"]),
        defined["reads"],
        [str(number) for number in defined["attnums"]],
        source.relation.oid,
    )
    # In this order, no change is left counted without its keys.
    if state["hides_keys"]:
        db.rows(f"DELETE FROM {tracked.hidden_log}")
    db.rows(f"DELETE FROM {tracked.log}")
    _drop_scratch(db, tracked)
    generation = db.rows(f"SELECT nextval('{schema}.generations') AS next")[0]["next"]
    store = Store(db, tracked, source, generation, source.coordinates.dimensions)
    outcome = builder(store)

    store.write_nowhere()
    for table in ("groups", "directory", "tiles"):
        db.rows(f"DELETE FROM {schema}.{table} WHERE generation <> $1::bigint", generation)
    _drop_scratch(db, tracked)
    tables.create_indexes(db, tracked, source)
    tables.analyze(db, tracked)
    tracked.update(
        db,
        "generation = $1::bigint, dimensions = $2::bigint, srid = $3::bigint",
        generation,
        store.dimensions,
        source.coordinates.srid,
    )
    if unfit and (state["rows"] or 0) > _QUICK_REBUILD:
        # Last, so that writers wait only for the commit. It changes the fingerprint, and the
        # next refresh is one more rebuild.
        triggers.attach(db, tracked, source)
    return outcome


def scratch_tables(db: Connection, tracked: Tracked) -> list[str]:
    return [table["name"] for table in db.rows(_SCRATCH, tracked.id)]


def _drop_scratch(db: Connection, tracked: Tracked) -> None:
    for table in scratch_tables(db, tracked):
        db.rows(f"DROP TABLE {table}")
