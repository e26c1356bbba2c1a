"""What a click on an explained row shows: why it has its score, and its neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.database.reviewing.explaining import NEIGHBORS, Explained

CONTRIBUTIONS = 6


def detail(explained: Explained, places: NDArray[np.int64], names: list[str]) -> dict[str, Any]:
    """`places` are those of the file's rows, and then of its outsiders."""
    place, found, neighbors = explained
    known = np.flatnonzero(neighbors >= 0)
    return {
        "row": int(np.searchsorted(places, place)),
        "summary": found.summary,
        "neighbors": np.searchsorted(places, neighbors[known]).tolist(),
        "distances": [float(f"{distance:.4g}") for distance in found.distances[known].tolist()],
        "copies": found.copies[known].tolist(),
        "unlisted": max(len(found.locations) - NEIGHBORS, 0),
        "contributions": _contributions(names, found.shares),
    }


def _contributions(names: list[str], shares: NDArray[np.float64] | None) -> list[tuple[str, float]]:
    if shares is None or len(shares) == 1:
        return []
    largest = np.argsort(-shares, kind="stable")[:CONTRIBUTIONS]
    return [(names[at], round(float(shares[at]), 3)) for at in largest]
