"""Count a baseline's scores and pick some of its rows, without reading all of a tracked view."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from pglof.database.calls.baselines import Baseline, Computed, Stored
from pglof.database.calls.scores import first_rows
from pglof.database.source.groups import Labels
from pglof.database.source.keys import key_texts
from pglof.database.stored.tables import stored_key, under_source_names
from pglof.database.wire.fields import unnested
from pglof.database.wire.reading import Query
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring import diagnosis
from pglof.engine.scoring.ranking import most_outlying_first


class Picked(NamedTuple):
    keys: list[str | None]
    coordinates: Floats
    groups: Index
    labels: Labels
    lof: Floats

    def first(self, count: int) -> Picked:
        keys, coordinates, groups, labels, lof = self
        return Picked(keys[:count], coordinates[:count], groups[:count], labels, lof[:count])


class Totals(NamedTuple):
    rows: int
    scored: int
    outliers: int  # By the flags that were stored, if any were.
    lowest: float | None  # Of the finite scores, as is `highest`.
    highest: float | None


class Freshness(NamedTuple):
    refreshed_at: str
    is_fresh: bool | None
    pending_changes: int | None
    problem: str | None


class Survey(Protocol):
    totals: Totals
    freshness: Freshness | None

    def counts(self, edges: Floats) -> Ints:
        """Entry i counts the scored rows that are over exactly i of these rising edges."""

    def scored(self, highest: int, sample: int) -> tuple[Picked, Picked]:
        """The highest scores, falling; and a repeatable sample of the other scored rows."""

    def unscored(self, most: int) -> Picked:
        """The rows with no score and the lowest keys."""

    def at(self, locations: Ints) -> Picked:
        """The row with the lowest key at each location."""


def survey(baseline: Baseline) -> Survey:
    """`baseline` must have been opened with its keys."""
    if isinstance(baseline, Stored):
        return _OfStored(baseline)
    assert isinstance(baseline, Computed)
    return _OfComputed(baseline)


class _OfComputed:
    def __init__(self, baseline: Computed) -> None:
        self._rows, self._model = baseline.rows, baseline.model
        scores = diagnosis.row_scores(self._model)
        self._lof, finite = scores.lof, scores.lof[np.isfinite(scores.lof)]
        self._scored = np.flatnonzero(~np.isnan(scores.lof))
        extent = (float(finite.min()), float(finite.max())) if len(finite) else (None, None)
        self.totals = Totals(
            len(self._lof), len(self._scored), int(scores.is_outlier.sum()), *extent
        )
        self.freshness: Freshness | None = None

    def counts(self, edges: Floats) -> Ints:
        return np.bincount(np.searchsorted(edges, self._lof[self._scored]), None, len(edges) + 1)

    def scored(self, highest: int, sample: int) -> tuple[Picked, Picked]:
        first = most_outlying_first(self._lof, None, min(highest, len(self._scored)))
        rest = np.setdiff1d(self._scored, first, assume_unique=True)
        drawn = np.random.default_rng(0).choice(rest, min(sample, len(rest)), replace=False)
        return self._pick(first), self._pick(drawn)

    def unscored(self, most: int) -> Picked:
        return self._pick(np.flatnonzero(np.isnan(self._lof))[:most])

    def at(self, locations: Ints) -> Picked:
        return self._pick(first_rows(self._model)[locations])

    def _pick(self, at: Ints) -> Picked:
        rows = self._rows
        keys = key_texts(rows.columns[0][at])
        return Picked(keys, rows.coordinates[at], rows.groups[at], rows.labels, self._lof[at])


class _OfStored:
    def __init__(self, baseline: Stored) -> None:
        self._db, self._source = baseline.db, baseline.source
        self._rows, self._scores = baseline.store.table("rows"), baseline.store.table("scores")
        self._key = stored_key(self._source, "r")
        self._joined = f"{self._rows} AS r JOIN {self._scores} AS s ON s.location = r.location"
        finite = f"FROM {self._scores} WHERE lof < 'Infinity'"
        found = self._db.rows(
            f"SELECT t.rows, t.outliers, (SELECT min(lof) {finite}) AS lowest, "
            f"(SELECT max(lof) {finite}) AS highest, h.*, (SELECT coalesce(sum(copies), 0) "
            f"FROM {self._scores} WHERE lof IS NOT NULL)::bigint AS scored, "
            "to_char(t.refreshed_at, 'YYYY-MM-DD HH24:MI TZ') AS refreshed_at "
            "FROM pglof.visible AS t, pglof.health(t) AS h WHERE t.id = $1::bigint",
            baseline.tracked.id,
        )[0]
        self.totals = Totals(*(found[name] for name in Totals._fields))
        self.freshness: Freshness | None = Freshness(*(found[name] for name in Freshness._fields))

    def counts(self, edges: Floats) -> Ints:
        # width_bucket counts the edges that a score reaches. To pass one, it must reach beyond.
        with np.errstate(over="ignore"):
            passing = np.nextafter(edges, np.inf)
        counts = np.zeros(len(edges) + 1, np.int64)
        for row in self._db.rows(
            "SELECT width_bucket(lof, (SELECT pglof.unpack($1))) AS passed, sum(copies)::bigint "
            f"AS count FROM {self._scores} WHERE lof IS NOT NULL GROUP BY 1",
            passing,
        ):
            counts[row["passed"]] = row["count"]
        return counts

    def scored(self, highest: int, sample: int) -> tuple[Picked, Picked]:
        key = self._key
        # Written so, the index gives the highest scores, and only their rows are looked up.
        first = (
            f"SELECT r.*, s.lof FROM (SELECT location, lof FROM {self._scores} WHERE lof IS NOT "
            f"NULL ORDER BY lof DESC FETCH FIRST {highest} ROWS WITH TIES) AS s JOIN {self._rows} "
            f"AS r ON s.location = r.location ORDER BY s.lof DESC, {key.order} LIMIT {highest}"
        )
        shuffled = f"ORDER BY hashtext({key.text})"
        # Drawn before the join, with enough to spare for the rows that are then left out.
        drawn = (highest + sample) * self.totals.rows // max(self.totals.scored, 1)
        rest = (
            f"SELECT r.*, s.lof FROM (SELECT * FROM {self._rows} AS r {shuffled} LIMIT {drawn}) "
            f"AS r JOIN {self._scores} AS s ON s.location = r.location WHERE s.lof IS NOT NULL AND "
            f"NOT EXISTS (SELECT FROM ({first}) AS f WHERE f.location = r.location AND "
            f"coalesce({stored_key(self._source, 'f').text}, '') = coalesce({key.text}, '')) "
            f"{shuffled} LIMIT {sample}"
        )
        return self._pick(first), self._pick(rest)

    def unscored(self, most: int) -> Picked:
        return self._pick(
            f"SELECT * FROM (SELECT r.*, s.lof FROM {self._joined} WHERE s.lof IS NULL OFFSET 0) "
            f"AS r ORDER BY {self._key.order} LIMIT {most}"
        )

    def at(self, locations: Ints) -> Picked:
        asked, parameters = unnested({"place": np.arange(len(locations)), "location": locations})
        return self._pick(
            f"SELECT DISTINCT ON (u.place) r.*, s.lof FROM {self._joined} JOIN {asked} AS u "
            f"ON u.location = r.location ORDER BY u.place, {self._key.order}",
            *parameters,
        )

    def _pick(self, query: str, *parameters: Any) -> Picked:
        """Read a query of stored rows and their `lof`. Each scan of it keeps its order."""
        renamed = under_source_names(self._source)
        picking = Query(
            head=f"WITH picked AS MATERIALIZED ({query})",
            origin=f"(SELECT {renamed} FROM picked AS r) AS s",
            extra=f", ARRAY(SELECT {self._key.text} FROM picked AS r) AS keys, "
            "ARRAY(SELECT lof FROM picked) AS lof",
            parameters=parameters,
        )
        rows = self._source.read_some([], picking)
        lof = np.array(rows.extra["lof"], float)
        return Picked(rows.extra["keys"], rows.coordinates, rows.groups, rows.labels, lof)
