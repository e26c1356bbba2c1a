"""lof_explain."""

from __future__ import annotations

import numpy as np

from pglof.database.scored.opening import open_scored
from pglof.database.source.rows import Rows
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
    _expect_alike(row, key, scored.source)
    row = row.at(np.zeros(1, np.int64))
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


def _expect_alike(rows: Rows, key: str | None, source: Source) -> None:
    """Rows that have one place, group and value have one explanation."""
    count = len(rows.groups)
    if not count:
        raise LofError(
            f'{source.label} has no row with the key "{key}"',
            "Pass a value of the key column of lof_scores.",
            NO_ROW,
        )
    told_by: list[np.ndarray] = [
        rows.coordinates,
        rows.groups,
        *([] if rows.values is None else [rows.values]),
    ]
    if not all(np.array_equal(each[1:], each[:-1], equal_nan=True) for each in told_by):
        raise LofError(
            f'{count:,} rows of {source.label} have the key "{key}"',
            "Pass a unique column as id_column.",
            TOO_MANY_ROWS,
        )
