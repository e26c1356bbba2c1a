"""A source that has just been read and scored in memory."""

from __future__ import annotations

import numpy as np

from pglof.database.scored.scored_source import Picked
from pglof.database.source import groups
from pglof.database.source.groups import Labels
from pglof.database.source.key_values import Keys
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.engine.runtime.kernels import Index, Ints
from pglof.engine.scoring.baseline import Baseline
from pglof.engine.scoring.model import Model


class ComputedSource:
    """A ScoredSource. If the rows have keys, they are in key order."""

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
        at = self._model.layout.first_rows()[locations]
        lof = self._model.row_scores().lof[at]
        return Picked(self._keys[at].tolist(), self._rows.coordinates[at], lof)
