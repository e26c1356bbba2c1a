"""Choose the two axes on which a source's rows are drawn."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.database.reviewing.review import Review

Floats = NDArray[np.float64]

# A row's own coordinates are drawn if it has up to FEW, and listed if it has up to LISTED.
FEW, LISTED = 3, 12
# Principal components are fitted on up to so many numbers.
_FITTED = 10_000_000


class Projection:
    def __init__(self, review: Review, places: NDArray[np.int64]) -> None:
        """Any principal components are those of the rows at these places."""
        source = review.ledger.source
        self._review, self._settings, self._names = (
            review,
            source.settings,
            source.coordinates.axis_names,
        )
        self._listed = self._names if len(self._names) <= LISTED else []
        if len(self._names) > FEW:
            step = 1 + len(places) * len(self._names) // _FITTED
            points = review.points(review.ledger.rows.coordinates[places[::step]])
            points = points[~np.isnan(points[:, 0])]
            self._fit(points if len(points) > 1 else np.zeros((2, len(self._names))))

    def describe(self) -> dict[str, Any]:
        names, settings = self._names, self._settings
        if settings.metric.is_geographic:
            return {"kind": "map", "columns": ["latitude", "longitude"], "axes": ["", ""]}
        if len(names) == 1:
            upward = "score" if self._review.ledger.settings else "fixes, in order"
            return {"kind": "line", "columns": names, "axes": [names[0], upward]}
        if len(names) <= FEW:
            return {"kind": "plane", "columns": names, "axes": names[:2]}
        axes = [
            f"principal component {at} ({share:.0%} of variance)"
            for at, share in enumerate(self._shares, 1)
        ]
        return {"kind": "components", "columns": self._listed, "axes": axes}

    def values(self, coordinates: Floats) -> Floats:
        """The coordinates that are listed, and then any two components."""
        if len(self._names) <= FEW:
            return coordinates
        centered = self._review.points(coordinates) - self._center
        return np.hstack(
            [coordinates[:, : len(self._listed)], centered / self._spread @ self._axes]
        )

    def are_drawn(self, coordinates: Floats) -> NDArray[np.bool_]:
        return ~np.isnan(self._review.points(coordinates)[:, 0])

    def _fit(self, examples: Floats) -> None:
        # SciPy is slow to import, and most reports do not need it.
        from scipy.linalg import eigh

        self._center = examples.mean(axis=0)
        centered = examples - self._center
        # Where the scores ignore the columns' units, so does the picture.
        spread = centered.std(axis=0) if self._settings.scale else np.ones(len(self._names))
        self._spread = np.where(spread > 0, spread, 1)
        scaled = centered / self._spread
        scatter, last = scaled.T @ scaled, len(self._names) - 1
        variances, axes = eigh(scatter, subset_by_index=(last - 1, last))
        self._axes = axes[:, ::-1]
        self._shares = np.maximum(variances[::-1], 0) / (np.trace(scatter) or 1)
