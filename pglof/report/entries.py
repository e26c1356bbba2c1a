"""A report's rows and their failures, as lists that JSON can hold. data.js names their items."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.database.reviewing.assignments import assignments
from pglof.database.reviewing.ledger import Ledger
from pglof.database.scored.scored_source import Picked
from pglof.report.projection import Projection

Ints = NDArray[np.int64]


def of_rows(ledger: Ledger, places: Ints, projection: Projection, facets: list[Ints]) -> list[Any]:
    """`facets` has each row's place among each facet's values."""
    shown, rows = ledger.shown, ledger.rows
    texts = [shown.texts(column, rows, places) for column in shown.columns]
    return list(
        zip(
            *_basics(
                ledger.keys[places].tolist(),
                ledger.lof[places],
                rows.coordinates[places],
                projection,
            ),
            ledger.flagged[places].astype(int).tolist(),
            shown.conditions(ledger.keys, rows, places),
            _steps(ledger, places),
            *(each.tolist() for each in facets),
            *texts,
            strict=True,
        )
    )


def of_outsiders(outsiders: Picked | None, projection: Projection) -> list[Any]:
    if outsiders is None:
        return []
    columns = _basics(outsiders.keys, outsiders.lof, outsiders.coordinates, projection)
    return list(zip(*columns, strict=True))


def of_failures(ledger: Ledger, places: Ints) -> list[Any]:
    """Those of the rows at these places."""
    if ledger.failures is None:
        return []
    chosen = np.isin(ledger.failures.rows, places)
    rows, problems, lof, hints, repairs, depths = ledger.failures.only(chosen)
    mended, reading = np.flatnonzero(~np.isnan(repairs[:, 0])), ledger.source.reading
    texts = ledger.shown.texts(reading.columns[0], ledger.rows, rows[mended])
    updates = assignments(reading, ledger.rows.coordinates[rows[mended]], repairs[mended], texts)
    mends: list[Any] = [None] * len(rows)
    for at, point, update in zip(mended.tolist(), repairs[mended].tolist(), updates, strict=True):
        mends[at] = (point, update)
    columns = (np.searchsorted(places, rows), problems, hints, depths)
    return list(zip(*(each.tolist() for each in columns), numbers(lof), mends, strict=True))


def numbers(values: NDArray[np.float64]) -> list[Any]:
    """JSON has no NaN or infinity, so they go as the texts that JavaScript's Number() reads."""
    result = values.astype(object)
    for name in ("NaN", "Infinity", "-Infinity"):
        result[np.isnan(values) if name == "NaN" else values == float(name)] = name
    return list(result.tolist())


def _basics(
    keys: list[str | None],
    lof: NDArray[np.float64],
    coordinates: NDArray[np.float64],
    projection: Projection,
) -> list[list[Any]]:
    return [
        keys,
        numbers(lof),
        numbers(projection.values(coordinates)),
        projection.are_drawn(coordinates).astype(int).tolist(),
    ]


def _steps(ledger: Ledger, places: Ints) -> list[int]:
    """Numbers that are consecutive just where fixes follow each other on one track, or -1."""
    steps = ledger.places_in_tracks[places]
    if ledger.tracks is not None:
        steps[steps >= 0] += ledger.tracks.things[steps[steps >= 0]]
    return list(steps.tolist())
