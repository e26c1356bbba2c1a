"""Score points against a baseline: rows that are already scored, in memory or in stored tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from pglof.engine import stages
from pglof.engine.metrics import SCORABLE, Causes
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import in_portions, resources
from pglof.engine.scoring.ranking import Scores, largest
from pglof.engine.scoring.space import ROUNDING, Space
from pglof.engine.search.shortlist import Lists
from pglof.engine.search.tree import plant, planting_bytes
from pglof.engine.settings import Settings
from pglof.spec.errors import counted

_Result = TypeVar("_Result")


class Fitted(NamedTuple):
    """What was learnt from each group as a whole. Each array has an entry for each group."""

    settings: Settings
    space: Space
    norms: Floats
    cutoffs: Floats
    ks: Ints  # See Settings.group_ks.


class Surroundings(NamedTuple):
    """The k-NN lists of some points, and the stages of the locations in those lists."""

    lists: Lists
    names: Ints  # Each location's number in a model, or its address in tiles.
    points: Floats
    copies: Ints
    k_distance: Floats
    lrd: Floats
    lof: Floats  # May be empty, unless it was asked for. Only an explanation shows it.


class Baseline(Protocol):
    """Scored locations that points can be compared with: a Model, or a TileBaseline."""

    @property
    def fitted(self) -> Fitted: ...

    def around(
        self, points: Floats, groups: Index, size: Floats, with_lof: bool
    ) -> Surroundings: ...


class RowScores(NamedTuple):
    """An entry for each row. A row with no score has NaN, and is no outlier."""

    lof: Floats
    k_distance: Floats
    lrd: Floats
    is_outlier: Mask
    cause: Causes

    @classmethod
    def unscored(cls, cause: Causes) -> RowScores:
        lof, k_distance, lrd = (np.full(len(cause), np.nan) for _ in range(3))
        return cls(lof, k_distance, lrd, np.zeros(len(cause), np.bool_), cause)


class Placed(NamedTuple):
    """Points that have been scored against a baseline, with the neighbours that they got."""

    points: Floats
    found: Surroundings
    near: stages.Neighborhoods
    scores: Scores


def placing_bytes(dimensions: int, settings: Settings) -> int:
    """The memory that `place` takes for each point, apart from ties and from any tiles read."""
    return 40 * dimensions + 24 * (settings.ks[-1] + 2 * len(settings.ks)) + 200


def place(
    baseline: Baseline, points: Floats, groups: Index, new: bool, with_lof: bool = False
) -> Placed:
    """Score embedded points as new rows, or (not `new`) as rows that the baseline holds."""
    settings, space, norms, _, group_ks = baseline.fitted
    what = f"scoring {counted(len(points), 'point')}"
    resources().plan(len(points) * placing_bytes(points.shape[1], settings), what)
    points, size = space.map(points, groups, settings.metric)
    found = baseline.around(points, groups, size, with_lof)
    if settings.components:
        # A projection can leave a point a rounding error away from a location. Move it there.
        lists = found.lists
        apart = np.flatnonzero((lists.own < 0) & (lists.length > 0))
        close = apart[lists.distance[lists.start[apart]] <= ROUNDING * size[apart]]
        if len(close):
            points[close] = found.points[lists.neighbor[lists.start[close]]]
            found = baseline.around(points, groups, size, with_lof)
    near = settings.neighborhoods(found.lists, size, found.copies, group_ks, groups, new)
    k_distance = stages.k_distance(near)
    lrd = settings.method.density(near, k_distance, found.k_distance)
    by_k = settings.method.score(near, k_distance, lrd, found.lrd)
    settings.method.normalize(by_k, norms, groups)
    if new:
        # Under `keep`, a group that is one pile of k rows is unscored. A new point on that pile
        # would still find k neighbours, and must not get a score from them.
        owned = np.flatnonzero(found.lists.own >= 0)
        by_k[owned[np.isnan(found.k_distance[found.lists.own[owned], -1])]] = np.nan
    return Placed(points, found, near, largest(by_k, k_distance, lrd))


def in_portion_order(
    baseline: Baseline, points: Floats, groups: Index, rows: Ints, each: int
) -> Ints:
    """If the rows need several portions, put near ones together, so that each reads few tiles."""
    if len(rows) * each <= resources().share:
        return rows
    need = len(rows) * planting_bytes(points.shape[1])
    resources().require(need, f"scoring {counted(len(rows), 'point')}")
    forest = plant(points, rows.astype(np.int32), groups[rows], len(baseline.fitted.cutoffs))
    return rows[forest.order]


def place_in_portions(
    baseline: Baseline,
    points: Floats,
    groups: Index,
    rows: Ints,
    new: bool,
    outcome: Callable[[Ints, Placed], _Result],
    with_lof: bool = False,
) -> Iterator[_Result]:
    """`place` these rows of the points, as many at a time as fit. Gives each portion's outcome."""
    each = placing_bytes(points.shape[1], baseline.fitted.settings)
    rows = in_portion_order(baseline, points, groups, rows, each)

    def work(portion: slice) -> _Result:
        some = rows[portion]
        return outcome(some, place(baseline, taken(points, some), groups[some], new, with_lof))

    return in_portions(work, len(rows), each)


def predict(baseline: Baseline, coordinates: Floats, groups: Index) -> tuple[RowScores, Mask]:
    """Score rows as new points, and say which of them lie at a location of the baseline.

    A group of -1 is one that the baseline lacks. The memory of the rows' arrays stays planned
    afterwards, with enough to spare for sorting or checking the results.
    """
    count, dimensions = coordinates.shape
    resources().plan(count * (16 * dimensions + 170), f"scoring {counted(count, 'new point')}")
    points, cause = baseline.fitted.settings.metric.embed(coordinates)
    usable = np.flatnonzero((cause == SCORABLE) & (groups >= 0))
    result, known = RowScores.unscored(cause), np.zeros(count, np.bool_)

    def outcome(rows: Ints, placed: Placed) -> tuple[Ints, Scores, Mask]:
        return rows, placed.scores, placed.found.lists.own >= 0

    for rows, scores, owned in place_in_portions(baseline, points, groups, usable, True, outcome):
        result.lof[rows], result.k_distance[rows], result.lrd[rows] = scores[:3]
        result.is_outlier[rows] = scores.lof > baseline.fitted.cutoffs[groups[rows]]
        known[rows] = owned
    return result, known
