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
    coordinates, groups, labels = scored.with_key(key)
    _expect_one(len(groups), key, scored.source)
    baseline, places = scored.baseline(labels)
    found = explanation.explain(baseline, coordinates, places[groups])[0]

    columns = (found.distances.tolist(), found.copies.tolist(), found.scores.tolist())
    neighbors = [
        {"key": name, "distance": distance, "copies": copies, "lof": lof}
        for name, distance, copies, lof in zip(
            scored.keys_at(found.locations), *columns, strict=True
        )
    ]
    shares = None
    if found.shares is not None:
        shares = dict(zip(scored.source.coordinates.axis_names, found.shares.tolist(), strict=True))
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
