"""Open a relation with its scores: stored ones if they are those asked for, or else new ones."""

from __future__ import annotations

from dataclasses import replace

from pglof.database.scored.computed_source import ComputedSource
from pglof.database.scored.scored_source import ScoredSource
from pglof.database.scored.stored_source import StoredSource
from pglof.database.source.relations import describe
from pglof.database.source.rows import RowReader, read_keyed
from pglof.database.source.source import Source
from pglof.database.stored.catalog import tracked_view
from pglof.database.wire.connection import Connection
from pglof.engine import pipeline
from pglof.engine.settings import Settings
from pglof.spec.options import Options


def open_scored(
    db: Connection,
    oid: int | None,
    options: Options,
    *,
    for_check: bool = False,
    with_keys: bool = False,
) -> ScoredSource:
    """For a check, a source that cannot be scored is no error: the rows being checked fail."""
    tracked = tracked_view(db, oid)
    source = tracked.open(db, options) if tracked else Source(db, describe(db, oid), options)
    settings = Settings.of(source.options, for_check)
    if tracked and (not options.given() or _has_same_stages(tracked.open(db), source)):
        return StoredSource(tracked, source, settings)
    rows = read_keyed(source, ordered=True) if with_keys else RowReader(source).all()
    model = pipeline.fit(rows.named(source.label), settings, must_score=not for_check)
    return ComputedSource(source, rows, model)


def _has_same_stages(tracked: Source, asked: Source) -> bool:
    """The threshold may differ, since any can be applied to stored scores."""
    stored, wanted = tracked.settings, asked.settings
    return (
        replace(wanted, threshold=stored.threshold, contamination=stored.contamination) == stored
        and wanted.contamination in (None, stored.contamination)
        and (tracked.coordinates.columns, tracked.partition, tracked.key)
        == (asked.coordinates.columns, asked.partition, asked.key)
    )
