"""The estimator's two ways to scores: pglof's own search, and neighbours from scikit-learn."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from pglof.engine import pipeline, stages
from pglof.engine.metrics import LARGEST, SCORABLE
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats
from pglof.engine.scoring import baseline
from pglof.engine.scoring.model import model_of
from pglof.engine.search.shortlist import Lists
from pglof.engine.settings import Settings, half
from pglof.spec.errors import LofError, LofWarning
from pglof.spec.options import Options

# scikit-learn adds this to each mean distance, so that no pile of rows is infinitely dense.
_LEAST_DISTANCE = 1e-10


class ModelScorer:
    def __init__(self, rows: Any, options: Options) -> None:
        self._settings = settings = Settings.of(options)
        dataset = pipeline.Dataset.whole("X", self._coordinates(rows))
        layout = pipeline.prepare(dataset, settings, must_score=False)
        _refuse_out_of_range(layout.cause)
        locations, (self.k,) = len(layout.copies), settings.ks
        # Where k is near the number of distinct rows, none of them can stand out from the others.
        # Their copies still can, so k then counts rows, as it does in scikit-learn.
        is_cramped = settings.duplicates == "distinct" and half(locations) < self.k
        self._counts_rows = locations < rows.shape[0] and (is_cramped or locations == 1)
        if self._counts_rows:
            settings = replace(settings, duplicates="keep")
        elif settings.duplicates == "collapse" and locations <= self.k:
            message = (
                f"n_neighbors = {self.k} needs {self.k + 1} distinct rows, but X has {locations}"
            )
            self.k = locations - 1
            warnings.warn(f"{message}, so {self.k} is used", LofWarning, stacklevel=3)
        self._model = model_of(layout, replace(settings, ks=(self.k,)))
        self.scores = self._finite(self._model.row_scores())

    def of_new(self, rows: Any) -> Floats:
        groups = np.zeros(rows.shape[0], np.int32)
        found = baseline.predict(self._model, self._coordinates(rows), groups)[0]
        _refuse_out_of_range(found.cause)
        return self._finite(found)

    def _coordinates(self, rows: Any) -> Floats:
        dense = np.array(rows.toarray() if issparse(rows) else rows, order="C")
        values = as_printed(dense) if dense.dtype == np.float32 else dense
        if not self._settings.metric.is_geographic:
            return values
        if values.shape[1] != 2:
            raise LofError(f"haversine takes (latitude, longitude), not {values.shape[1]} features")
        return np.degrees(values)

    def _finite(self, found: baseline.RowScores) -> Floats:
        """Only a caller who asked for "keep" gets its infinite scores."""
        if not self._counts_rows:
            return found.lof
        beside_a_pile = np.maximum(1 / found.lrd, 1) / _LEAST_DISTANCE
        return np.where(np.isinf(found.lof), beside_a_pile, found.lof)


class ListScorer:
    def __init__(self, kneighbors: Callable[..., tuple[Any, Any]]) -> None:
        """`kneighbors` gives distances and rows: of new rows, or else of the fitted ones."""
        self._kneighbors = kneighbors
        found = kneighbors()
        self._count = len(found[0])
        near = self._neighborhoods(*found)
        self._k_distance = stages.k_distance(near)
        self._lrd = self._density(near, self._k_distance)
        self.scores = stages.lof(near, self._k_distance, self._lrd, self._lrd)[:, 0]

    def of_new(self, rows: Any) -> Floats:
        near = self._neighborhoods(*self._kneighbors(rows))
        k_distance = stages.k_distance(near)
        return stages.lof(near, k_distance, self._density(near, k_distance), self._lrd)[:, 0]

    def _neighborhoods(self, distances: Any, neighbors: Any) -> stages.Neighborhoods:
        """Each row is a location of its own."""
        count, k = distances.shape
        lists = Lists(
            start=np.arange(count) * k,
            length=np.full(count, k, np.int32),
            neighbor=neighbors.astype(np.int32).ravel(),
            distance=distances.astype(np.float64).ravel(),
            own=np.full(count, -1, np.int32),
        )
        copies, none = np.ones(self._count, np.int64), np.empty(0, np.int64)
        return stages.neighborhoods(lists, np.zeros(count), copies, [k], none, "collapse")

    def _density(self, near: stages.Neighborhoods, k_distance: Floats) -> Floats:
        reach = stages.mean(stages.REACH_DISTANCE, near, k_distance, self._k_distance)
        return stages.inverted(reach + _LEAST_DISTANCE)


def _refuse_out_of_range(cause: np.ndarray) -> None:
    if count := np.count_nonzero(cause != SCORABLE):
        raise LofError(
            f"X is out of range in {count:,} of its rows",
            "haversine takes (latitude, longitude) in radians, and cosine no vector of zeros. "
            f"No value may pass {LARGEST:g}.",
        )
