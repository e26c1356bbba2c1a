"""Read a source, and any baseline, as fixes of moving things."""

from __future__ import annotations

import numpy as np

from pglof.database.judging.times import Clock
from pglof.database.scored.candidates import refuse_other_length
from pglof.database.source.groups import label_count, match
from pglof.database.source.rows import RowReader, Rows
from pglof.database.source.source import Source
from pglof.engine.checking.track_rules import Fixes, bytes_per_fix


def fix_bytes(source: Source) -> int:
    return bytes_per_fix(source.settings.metric, source.coordinates.dimensions)


def history_of(base: Source, name: str, source: Source, rows: Rows) -> Fixes:
    """The baseline's fixes, with their things numbered as those of the checked rows are."""
    refuse_other_length(source.coordinates.dimensions, source.label, base)
    clock = Clock(base, name)
    theirs = RowReader(base, [clock.field], each=fix_bytes(base)).all()
    places = match(base.db, base.partition, rows.labels, theirs.labels)
    # The things that have no new fix still tell the usual speeds.
    others = label_count(rows.labels) + np.arange(len(places), dtype=np.int32)
    things = np.where(places < 0, others, places)[theirs.groups]
    return Fixes(theirs.coordinates, things, clock.seconds(theirs.columns[0]))
