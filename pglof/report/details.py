"""What a click on a row shows: its explanation, its neighbours, and what lof_check says of it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.database.calls.overview import Overview
from pglof.database.scored.scored_source import Picked

NEIGHBORS = 50
CONTRIBUTIONS = 6


def explain(overview: Overview, rows: Picked) -> tuple[list[dict[str, Any]], Picked]:
    """Each row's details, and the rows that their `neighbors` are places in."""
    found = overview.explanations(rows)
    listed = [each.locations[:NEIGHBORS] for each in found]
    locations = np.unique(np.concatenate([np.empty(0, np.int64), *listed]))
    names, neighbors = overview.source.coordinates.axis_names, overview.scored.rows_at(locations)
    for at, (each, nearest) in enumerate(zip(found, listed, strict=True)):
        if each.shares is not None:
            theirs = neighbors.coordinates[np.searchsorted(locations, nearest)]
            found[at] = each.naming_columns(names, rows.coordinates[at], theirs)
    details: list[dict[str, Any]] = [
        {
            "summary": each.summary,
            "neighbors": np.searchsorted(locations, nearest).tolist(),
            "distances": [float(f"{d:.4g}") for d in each.distances[:NEIGHBORS]],
            "copies": each.copies[:NEIGHBORS].tolist(),
            "unlisted": len(each.locations) - len(nearest),
            "contributions": _contributions(names, each.shares),
        }
        for each, nearest in zip(found, listed, strict=True)
    ]
    for detail, verdict in zip(details, overview.problems(rows), strict=True):
        if verdict:
            detail["problem"], detail["hint"] = verdict
    return details, neighbors


def _contributions(names: list[str], shares: NDArray[np.float64] | None) -> list[tuple[str, float]]:
    if shares is None or len(shares) == 1:
        return []
    largest = np.argsort(-shares, kind="stable")[:CONTRIBUTIONS]
    return [(names[at], round(float(shares[at]), 3)) for at in largest]
