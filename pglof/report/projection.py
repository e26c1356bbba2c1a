"""Choose the two axes on which a source's rows are drawn."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from pglof.database.calls.overview import Overview

Floats = NDArray[np.float64]

# With more dimensions than this, a row's own coordinates are neither drawn nor listed.
FEW = 3


class Projection:
    def __init__(self, overview: Overview, examples: Floats) -> None:
        """`examples` are the scored rows that principal components are fitted on."""
        self._overview, self._settings = overview, overview.source.settings
        self._names = names = overview.source.coordinates.axis_names
        if len(names) > FEW:
            self._fit(overview.points(examples) if len(examples) > 1 else np.zeros((2, len(names))))

    def describe(self) -> dict[str, Any]:
        names, settings = self._names, self._settings
        if settings.metric.is_geographic:
            return {"kind": "map", "columns": ["latitude", "longitude"], "axes": ["", ""]}
        if len(names) == 1:
            return {"kind": "line", "columns": names, "axes": [names[0], "score"]}
        if len(names) <= FEW:
            return {"kind": "plane", "columns": names, "axes": names[:2]}
        axes = [
            f"principal component {at} ({share:.0%} of variance)"
            for at, share in enumerate(self._shares, 1)
        ]
        return {"kind": "components", "columns": [], "axes": axes}

    def values(self, coordinates: Floats) -> Floats:
        """The coordinates where they are few, or else their first two components."""
        if len(self._names) <= FEW:
            return coordinates
        centered = self._overview.points(coordinates) - self._center
        return np.asarray(centered / self._spread @ self._axes)

    def _fit(self, examples: Floats) -> None:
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
