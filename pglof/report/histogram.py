"""A histogram of all scores, and the exact count over each value that the threshold can take."""

from __future__ import annotations

from typing import Any

import numpy as np

from pglof.database.scored.scored_source import ScoredSource

BARS = 60
# One wild score must not squeeze all the others into a bar. The end bars hold what lies beyond.
_LOWEST, _HIGHEST = 0.1, 1e6
_ROUND = np.array(
    [
        float(f"{digits}e{power}")
        for power in range(-3, 5)
        for digits in (*range(100, 200, 5), *range(200, 500, 10), *range(500, 1000, 25))
    ]
)


def histogram(scored: ScoredSource, threshold: float, probability: bool) -> dict[str, Any]:
    """Scores that are ratios go on a logarithmic axis, and probabilities on a linear one."""
    if probability:
        edges = np.linspace(0, 1, BARS + 1)
        stops = np.arange(101) / 100
    else:
        totals = scored.totals
        low = max(min(totals.lowest or 1, threshold, 0.9), _LOWEST)
        high = min(max(totals.highest or 1, threshold, 3) * 1.1, _HIGHEST)
        edges = np.geomspace(low, high, BARS + 1)
        stops = _ROUND[(low <= _ROUND) & (high >= _ROUND)]
    stops = np.union1d(stops, [threshold])
    marks = np.union1d(np.union1d(edges, stops), [np.finfo(float).max])
    over = scored.totals.scored - np.cumsum(scored.counts(marks))[:-1]
    inner = over[np.searchsorted(marks, edges[1:-1])]
    return {
        "edges": edges.tolist(),
        "counts": (-np.diff([scored.totals.scored, *inner, 0])).tolist(),
        "stops": stops.tolist(),
        "over": over[np.searchsorted(marks, stops)].tolist(),
        "infinite": int(over[-1]),
    }
