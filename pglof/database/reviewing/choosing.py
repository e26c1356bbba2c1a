"""Choose the rows that go into a report's file, and those of them that it explains."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.database.reviewing.ledger import Ledger
from pglof.engine.runtime.indexing import distinct, grouped, spans, spread
from pglof.engine.runtime.kernels import Index, Ints
from pglof.engine.scoring.ranking import most_outlying_first

# A source of up to so many rows goes in whole. Of a larger one, each kind of row has its limit.
WHOLE = 50_000
FAILING, FLAGGED, HIGHEST, UNSCORED, SAMPLE = 20_000, 20_000, 5000, 1000, 20_000
# For each purpose, so many rows go in only to give others their context.
_CONTEXT = 8000
# How many rows stand for each group and region, and for a region that a row is far from.
_OF_EACH, _OF_BLAMED = 3, 40
# How many fixes are shown on each side of a jump, and beside all jumps together.
_BESIDE, _FIXES = 12, 60_000


class Choice(NamedTuple):
    """Places in the ledger."""

    rows: Ints
    explained: Ints


def choose(ledger: Ledger, top: int, share: float) -> Choice:
    """Explain `top` rows. A `share` under 1 lowers every limit, and that of failing rows last."""
    count, lof = len(ledger.lof), ledger.lof
    failures = _evenly_by_problem(ledger)[: int(FAILING * min(1, 4 * share))]
    failing = ledger.failures.rows[failures] if ledger.failures else failures
    flagged = np.flatnonzero(ledger.flagged)
    flagged = flagged[most_outlying_first(lof[flagged], None, int(FLAGGED * share))]
    highest = most_outlying_first(lof, None, int(HIGHEST * share))
    unscored = np.flatnonzero(np.isnan(lof))[: int(UNSCORED * share) if ledger.among else 0]

    top = int(top * share)
    in_turn = np.concatenate([failing[: (top + 1) // 2], flagged, failing, highest])
    explained = distinct(_once_each(in_turn)[:top], unscored)
    if count <= WHOLE * share:
        return Choice(np.arange(count), explained)

    sample = np.random.default_rng(0).choice(count, min(count, int(SAMPLE * share)), replace=False)
    context = [_few_of_each(facet.cells, _OF_EACH, flagged) for facet in ledger.facets]
    context = [
        rows[: int(_CONTEXT * share)] for rows in context + _regions_blamed(ledger, failures)
    ]
    context.append(_fixes_beside(ledger, failing)[: int(_FIXES * share)])
    return Choice(distinct(failing, flagged, highest, unscored, sample, *context), explained)


def _once_each(values: Ints) -> Ints:
    """In the order in which they first come."""
    return values[np.sort(np.unique(values, return_index=True)[1])]


def _evenly_by_problem(ledger: Ledger) -> Ints:
    """The first failure of each problem, then the second, so that a common one hides no other."""
    problems = ledger.failures.problems if ledger.failures else np.empty(0, np.int64)
    sizes, order = np.bincount(problems), np.argsort(problems, kind="stable")
    return order[np.argsort(spans(np.zeros_like(sizes), sizes), kind="stable")]


def _few_of_each(cells: Index, each: int, rows: Ints, only_theirs: bool = False) -> Ints:
    """Rows spread evenly over each cell, with fewer of many. The cells of the `rows` come first."""
    count = int(cells.max(initial=0)) + 2
    order, bounds = grouped(cells + np.int32(1), count)
    wanted = np.concatenate([cells[rows] + 1, np.arange(0 if only_theirs else count)])
    wanted = _once_each(wanted)[:_CONTEXT]
    sizes = np.diff(bounds)[wanted]
    counts = np.minimum(sizes, np.clip(_CONTEXT // max(len(wanted), 1), _OF_EACH, each))
    return order[spread(bounds[wanted], sizes, counts)].astype(np.int64)


def _regions_blamed(ledger: Ledger, failures: Ints) -> list[Ints]:
    if not ledger.failures:
        return []
    rows, depths = ledger.failures.rows[failures], ledger.failures.depths[failures]
    return [
        _few_of_each(facet.cells, _OF_BLAMED, rows[depths == depth], only_theirs=True)
        for depth, facet in enumerate(ledger.regions, 1)
        if depth in depths
    ]


def _fixes_beside(ledger: Ledger, failing: Ints) -> Ints:
    """The fixes before and after each failing one, nearest first, but for a baseline's."""
    if ledger.tracks is None:
        return np.empty(0, np.int64)
    order, places = ledger.tracks.rows, ledger.places_in_tracks[failing]
    steps = sorted(range(-_BESIDE, _BESIDE + 1), key=abs)
    around = np.add.outer(steps, places[places >= 0]).ravel()
    rows = _once_each(order.take(around, mode="clip").astype(np.int64))
    return rows[rows < len(ledger.lof)]
