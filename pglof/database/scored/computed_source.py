"""A source that has just been read and scored in memory."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pglof.database.scored.scored_source import Freshness, Picked, Totals
from pglof.database.source import groups
from pglof.database.source.groups import Labels
from pglof.database.source.key_values import Keys
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring.baseline import Baseline, RowScores
from pglof.engine.scoring.model import Model
from pglof.engine.scoring.ranking import most_outlying_first


class ComputedSource:
    """A ScoredSource. If the rows have keys, they are in key order."""

    freshness: Freshness | None = None

    def __init__(self, source: Source, keys: Keys, rows: Rows, model: Model) -> None:
        self.source, self._keys, self._rows, self._model = source, keys, rows, model

    def baseline(self, labels: Labels) -> tuple[Baseline, Index]:
        source = self.source
        return self._model, groups.match(source.db, source.partition, self._rows.labels, labels)

    def with_key(self, key: str | None) -> Rows:
        rows = self._rows.at(self._keys.places_of(self.source.key.as_printed(self.source.db, key)))
        used, places = np.unique(rows.groups, return_inverse=True)
        rows.groups, rows.labels = places.astype(np.int32), [texts[used] for texts in rows.labels]
        return rows

    def keys_at(self, locations: Ints) -> list[str | None]:
        return self._keys[self._model.layout.first_rows()[locations]].tolist()

    def rows_at(self, locations: Ints) -> Picked:
        return self._pick(self._model.layout.first_rows()[locations])

    @cached_property
    def totals(self) -> Totals:
        lof = self._scores.lof
        finite = lof[np.isfinite(lof)]
        extent = (float(finite.min()), float(finite.max())) if len(finite) else (None, None)
        return Totals(len(lof), len(self._scored), int(self._scores.is_outlier.sum()), *extent)

    def counts(self, edges: Floats) -> Ints:
        passed = np.searchsorted(edges, self._scores.lof[self._scored])
        return np.bincount(passed, minlength=len(edges) + 1)

    def highest_and_sample(self, highest: int, sample: int) -> tuple[Picked, Picked]:
        first = most_outlying_first(self._scores.lof, None, min(highest, len(self._scored)))
        rest = np.setdiff1d(self._scored, first, assume_unique=True)
        drawn = np.random.default_rng(0).choice(rest, min(sample, len(rest)), replace=False)
        return self._pick(first), self._pick(drawn)

    def unscored(self, most: int) -> Picked:
        return self._pick(np.flatnonzero(np.isnan(self._scores.lof))[:most])

    @cached_property
    def _scores(self) -> RowScores:
        return self._model.row_scores()

    @cached_property
    def _scored(self) -> Ints:
        return np.flatnonzero(~np.isnan(self._scores.lof))

    def _pick(self, at: Ints) -> Picked:
        rows, keys, lof = self._rows.at(at), self._keys[at].tolist(), self._scores.lof[at]
        return Picked(keys, rows.coordinates, rows.groups, rows.labels, lof, rows.values)
