"""Take some rows of a tracked view that is too large to read whole, and count the rest in SQL."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pglof.database.reviewing import choosing
from pglof.database.reviewing.ledger import NONE, Ledger, Tally
from pglof.database.reviewing.shown import Shown
from pglof.database.scored.stored_source import StoredSource
from pglof.database.source.conversions import as_text
from pglof.database.source.groups import Labels, match
from pglof.database.source.key_values import Keys
from pglof.database.source.rows import RowReader
from pglof.database.stored.stored_columns import (
    key_equality,
    key_match,
    stored_columns,
    stored_key,
    under_source_names,
)
from pglof.database.wire.fields import NULL_FLOAT, Field
from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import resources
from pglof.spec.calls import Check


def excerpt(scored: StoredSource, call: Check) -> Ledger:
    source = scored.source
    key = stored_key(source, "r")
    if source.key.is_made_up or not key_equality(source.db, source):
        if call.with_columns:
            source.db.notice("--with is left out, because the stored rows have no unique key")
        call = replace(call, with_columns=(), with_name=False)
    shown = Shown(source, call, is_stored=True)
    wanted = [Field("r.lof", "f8"), Field("r.flagged::integer::int8", "i8"), *key.fields]
    origin = f"({_some_rows(scored)}) AS r {_as_source(scored, shown)}"
    rows = RowReader(source, wanted + shown.fields).few(origin)
    (lof, flagged, *parts), rows.columns = rows.columns[: len(wanted)], rows.columns[len(wanted) :]
    lof = np.where(lof == NULL_FLOAT, np.nan, lof)
    ledger = Ledger(source, shown, Keys(parts), rows, lof, flagged == 1, source.settings, scored)
    ledger.count_all = partial(_tally, scored, rows.labels)
    return ledger


def _flagged(scored: StoredSource) -> str:
    """A subquery of the stored rows, with `lof` and `flagged`."""
    settings, outliers = scored.source.settings, scored.stored.table("outliers")
    if settings.contamination is None:
        flagged, joined = f"coalesce(r.lof > '{settings.threshold!r}', false)", ""
    else:
        flagged, joined = "o.address IS NOT NULL", f"LEFT JOIN {outliers} AS o USING (address)"
    return f"(SELECT r.*, {flagged} AS flagged FROM {scored.with_scores} AS r {joined})"


def _some_rows(scored: StoredSource) -> str:
    """An even sample; and of the other rows, the most outlying and some with no score."""
    source = scored.source
    most = min(choosing.SAMPLE, resources().share // (300 + 16 * source.coordinates.dimensions))
    step = scored.row_count // max(most, 1) + 1
    drawn = f"hashtext(concat({stored_key(source, 'r').text}, r.address)) % {step} = 0"
    start = f"SELECT * FROM {_flagged(scored)} AS r WHERE"
    return (
        f"({start} {drawn} LIMIT {2 * most}) UNION ALL "
        f"({start} NOT {drawn} AND lof IS NULL LIMIT {min(most, choosing.UNSCORED)}) UNION ALL "
        f"({start} NOT {drawn} AND lof IS NOT NULL ORDER BY flagged DESC, lof DESC LIMIT {most})"
    )


def _as_source(scored: StoredSource, shown: Shown) -> str:
    """What follows stored rows `r` to give them as `s`, with their names from the source."""
    source = scored.source
    names = ", ".join(c.sql for c in shown.carried if c not in stored_columns(source))
    if not names:
        return f", LATERAL (SELECT {under_source_names(source)}) AS s"
    same = key_match(source.db, source, source.key, stored_key(source, "r"))
    return (
        f"LEFT JOIN LATERAL (SELECT {names} FROM {source.relation.sql} AS s WHERE {same} LIMIT 1) "
        f"AS named ON true, LATERAL (SELECT {under_source_names(source)}, named.*) AS s"
    )


def _tally(scored: StoredSource, labels: Labels, stops: Floats) -> Tally:
    source, partition = scored.source, scored.source.partition
    texts = "".join(f", {as_text(column)} AS p{at}" for at, column in enumerate(partition))
    # width_bucket counts a stop that a score equals, so each stop is raised by the least bit.
    found = source.db.rows(
        f"SELECT coalesce(width_bucket(r.lof, (SELECT pglof.unpack($1))), {NONE}) AS band, "
        f"r.flagged, count(*) AS count{texts} FROM {_flagged(scored)} AS r, "
        f"LATERAL (SELECT {under_source_names(source)}) AS s "
        f"GROUP BY 1, 2{''.join(f', {column.sql}' for column in partition)}",
        np.nextafter(stops, np.inf),
    )
    bands, flagged, counts = (
        np.array([row[name] for row in found], np.int64) for name in ("band", "flagged", "count")
    )
    kinds = [np.full(len(found), NONE), bands, flagged]
    if partition:
        theirs = [np.array([row[f"p{at}"] for row in found], object) for at in range(len(labels))]
        kinds.append(match(source.db, partition, labels, theirs).astype(np.int64))
    return Tally(np.column_stack(kinds), counts)
