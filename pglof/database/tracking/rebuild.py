"""Replace a tracked view's stages with a new generation, and mend its triggers and indexes."""

from __future__ import annotations

from pglof.database.building.build import Builder
from pglof.database.building.outcome import Outcome
from pglof.database.source.source import Source
from pglof.database.stored import tables
from pglof.database.stored.catalog import Tracked, definition
from pglof.database.stored.generation import Generation
from pglof.database.tracking import triggers, views
from pglof.database.tracking.change_log import discard_changes
from pglof.database.tracking.state import State, scratch_tables
from pglof.database.wire.connection import Connection, as_json

# Up to this many rows, a rebuild is too short for writers to notice it.
_QUICK_REBUILD = 50_000


def rebuild_view(tracked: Tracked, source: Source, state: State, builder: Builder) -> Outcome:
    db, schema, is_quick = source.db, tracked.schema, state.rows <= _QUICK_REBUILD
    if tracked.is_inherited:
        views.refuse_altered(db, tracked)
    if tracked.watched:
        triggers.write_function(db, tracked, source)
    if state.needs_new_triggers and is_quick:
        triggers.attach(db, tracked, source)
    # The fingerprint is taken and the log emptied before the source is read. Whatever commits in
    # between is then both read and still pending, and applying a change twice does no harm.
    _record_source(tracked, source)
    discard_changes(db, tracked, state)
    _drop_scratch(db, tracked)
    number = db.rows(f"SELECT nextval('{schema}.generations') AS next")[0]["next"]
    stored = Generation(tracked, source, number, source.coordinates.dimensions)
    outcome = builder(stored)

    _drop_scratch(db, tracked)
    tables.create_indexes(db, tracked, source)
    tracked.update(
        db,
        "generation = $1::bigint, dimensions = $2::bigint, variant = $3::bigint",
        number,
        stored.dimensions,
        source.reading.variant,
    )
    if state.needs_new_triggers and not is_quick:
        # This comes last, so that writers wait only for the commit. But it changes the fingerprint,
        # so the next refresh is one more rebuild.
        triggers.attach(db, tracked, source)
    return outcome


def _record_source(tracked: Tracked, source: Source) -> None:
    """Note the source's present column names and fingerprint in the catalog."""
    defined = definition(source)
    tracked.update(
        source.db,
        "options = $1::text::jsonb, reads = $2::text[], attnums = $3::text[]::integer[], "
        "source_oid = $4::bigint, is_inherited = false, fingerprint = "
        "pglof.fingerprint(id, $4::bigint::oid, $2::text[], key_count, $1::text::jsonb)",
        as_json(defined["options"]),
        defined["reads"],
        [str(number) for number in defined["attnums"]],
        source.relation.oid,
    )


def _drop_scratch(db: Connection, tracked: Tracked) -> None:
    for table in scratch_tables(db, tracked):
        db.rows(f"DROP TABLE {table}")
