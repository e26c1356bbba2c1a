"""Open a relation with its scores: stored ones if they are those asked for, or else new ones."""

from __future__ import annotations

from dataclasses import replace

from pglof.database.scored.computed_source import ComputedSource
from pglof.database.scored.scored_source import ScoredSource
from pglof.database.scored.stored_source import StoredSource
from pglof.database.source.key_values import Keys
from pglof.database.source.queries import open_origin
from pglof.database.source.rows import RowReader, read_keyed
from pglof.database.source.source import Source
from pglof.database.stored.catalog import tracked_view
from pglof.database.wire.connection import Connection
from pglof.engine import pipeline
from pglof.engine.settings import Settings
from pglof.spec.calls import Origin
from pglof.spec.options import Options


def open_scored(
    db: Connection, origin: Origin, options: Options, *, with_keys: bool = False
) -> ScoredSource:
    source, stored = open_stored(db, origin, options)
    if stored:
        return stored
    if with_keys:
        keys, rows = read_keyed(source, ordered=True)
    else:
        keys, rows = Keys([]), RowReader(source).all()
    model = pipeline.fit(rows.named(source.label), source.settings, db, warns=False)
    return ComputedSource(source, keys, rows, model)


def open_stored(
    db: Connection, origin: Origin, options: Options, *, for_check: bool = False
) -> tuple[Source, StoredSource | None]:
    """The source, and its stored scores if it is a tracked view that has those asked for."""
    tracked = tracked_view(db, origin)
    if tracked is None:
        return Source(open_origin(db, origin), options), None
    source = tracked.open(db, options)
    if source.values:
        # Tiles hold the scores of values, but not what a value is compared with.
        return source, None
    if options.given() and not _has_same_stages(tracked.open(db), source):
        return source, None
    threshold = Settings.of(source.options, for_check).threshold
    return source, StoredSource(tracked, source, replace(source.settings, threshold=threshold))


def _has_same_stages(tracked: Source, asked: Source) -> bool:
    """The threshold may differ, since any can be applied to stored scores."""
    stored, wanted = tracked.settings, asked.settings
    return (
        replace(wanted, threshold=stored.threshold, contamination=stored.contamination) == stored
        and wanted.contamination in (None, stored.contamination)
        and (tracked.coordinates.columns, tracked.partition, tracked.key)
        == (asked.coordinates.columns, asked.partition, asked.key)
    )
