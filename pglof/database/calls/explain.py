"""lof_explain."""

from __future__ import annotations

from pglof.database.scored.opening import open_scored
from pglof.database.source.source import Source
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Answer
from pglof.engine.analysis import explanation
from pglof.spec.calls import Explain
from pglof.spec.errors import NO_ROW, TOO_MANY_ROWS, LofError


def explain(db: Connection, call: Explain) -> Answer:
    scored = open_scored(db, call.origin, call.options, with_keys=True)
    key = None if call.key is None else str(call.key)
    row = scored.with_key(key)
    _expect_one(len(row.groups), key, scored.source)
    baseline, places = scored.baseline(row.labels)
    found = explanation.explain(baseline, row.coordinates, places[row.groups], row.values)[0]

    shares, names = None, scored.source.coordinates.axis_names
    if found.shares is None:
        keys = scored.keys_at(found.locations)
    else:
        keys, theirs, *_ = scored.rows_at(found.locations)
        shares = dict(zip(names, found.shares.tolist(), strict=True))
        found = found.naming_columns(names, row.coordinates[0], theirs)
    neighbors = [{"key": key, **each} for key, each in zip(keys, found.listed(), strict=True)]
    return [
        {
            "lof": found.lof,
            "summary": found.summary,
            "neighbors": neighbors,
            "contributions": shares,
        }
    ]


def _expect_one(count: int, key: str | None, source: Source) -> None:
    if not count:
        raise LofError(
            f'{source.label} has no row with the key "{key}"',
            "Pass a value of the key column of lof_scores.",
            NO_ROW,
        )
    if count > 1:
        raise LofError(
            f'{count:,} rows of {source.label} have the key "{key}"',
            "Pass a unique column as id_column.",
            TOO_MANY_ROWS,
        )
