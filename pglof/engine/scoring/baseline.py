"""Score points against rows that are already scored, whether in memory or in stored tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from pglof.engine import stages
from pglof.engine.metrics import SCORABLE, embed
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import in_portions, resources
from pglof.engine.scoring.ranking import Scores, largest
from pglof.engine.scoring.space import ROUNDING, Space
from pglof.engine.search.shortlist import Lists
from pglof.engine.search.tree import plant, planting_bytes
from pglof.spec.errors import counted
from pglof.spec.options import Settings

_Result = TypeVar("_Result")


class Fitted(NamedTuple):
    """What holds for a whole group. Each array has an entry for each group."""

    settings: Settings
    space: Space
    norms: Floats
    cutoffs: Floats


class Surroundings(NamedTuple):
    """The lists of some points, and what is known of the locations that they index."""

    lists: Lists
    names: Ints  # What the reference calls each location.
    points: Floats
    copies: Ints
    k_distance: Floats
    lrd: Floats
    lof: Floats


class Reference(Protocol):
    @property
    def fitted(self) -> Fitted: ...

    def around(self, points: Floats, groups: Index, size: Floats) -> Surroundings: ...


class RowScores(NamedTuple):
    """An entry for each row. A row with no score has NaN, and is no outlier."""

    lof: Floats
    k_distance: Floats
    lrd: Floats
    is_outlier: Mask
    cause: NDArray[np.int8]


class Placed(NamedTuple):
    """Points among a reference's rows."""

    points: Floats
    found: Surroundings
    near: stages.Neighborhoods
    scores: Scores


def for_rows(
    scores: Scores, cutoffs: Floats, place: NDArray[np.integer], cause: NDArray[np.int8]
) -> RowScores:
    """Spread scores over rows. `place` is each row's entry in `scores` and `cutoffs`, or -1."""
    if not len(scores.lof):
        nothing = np.full(len(place), np.nan)
        return RowScores(nothing, nothing.copy(), nothing.copy(), nothing > 0, cause)
    lof, k_distance, lrd = (taken(column, place) for column in scores[:3])
    flags = taken(scores.lof > cutoffs, place)
    unscored = np.flatnonzero(place < 0)
    lof[unscored] = k_distance[unscored] = lrd[unscored] = np.nan
    flags[unscored] = False
    return RowScores(lof, k_distance, lrd, flags, cause)


def placing_bytes(dimensions: int, settings: Settings) -> int:
    """What `place` takes for each point, apart from ties and what the reference must read."""
    return 40 * dimensions + 24 * (settings.ks[-1] + 2 * len(settings.ks)) + 200


def place(reference: Reference, points: Floats, groups: Index, new: bool) -> Placed:
    """Score embedded points as new rows, or (not `new`) as rows that the reference holds."""
    settings, space, norms, _ = reference.fitted
    what = f"scoring {counted(len(points), 'point')}"
    resources().plan(len(points) * placing_bytes(points.shape[1], settings), what)
    points, size = space.map(points, groups, settings.spherical)
    found = reference.around(points, groups, size)
    if settings.components:
        lists = found.lists
        apart = np.flatnonzero((lists.own < 0) & (lists.length > 0))
        close = apart[lists.distance[lists.start[apart]] <= ROUNDING * size[apart]]
        if len(close):
            points[close] = found.points[lists.neighbor[lists.start[close]]]
            found = reference.around(points, groups, size)
    near = stages.neighborhoods(found.lists, size, found.copies, settings, new)
    k_distance = stages.k_distance(near, settings)
    lrd = stages.lrd(near, k_distance, found.k_distance, settings)
    by_k = stages.lof(near, k_distance, lrd, found.lrd, settings)
    if new:
        # Under `keep`, a pile of exactly k rows is too small, though a new point there finds k.
        owned = np.flatnonzero(found.lists.own >= 0)
        by_k[owned[np.isnan(found.lof[found.lists.own[owned]])]] = np.nan
    return Placed(points, found, near, largest(by_k, k_distance, lrd, norms, groups, settings))


def in_portion_order(
    reference: Reference, points: Floats, groups: Index, rows: Ints, each: int
) -> Ints:
    """Order rows that need several portions as a k-d tree does, so that each reads few tiles."""
    if len(rows) * each <= resources().share:
        return rows
    need = len(rows) * planting_bytes(points.shape[1])
    resources().require(need, f"scoring {counted(len(rows), 'point')}")
    forest = plant(points, rows.astype(np.int32), groups[rows], len(reference.fitted.cutoffs))
    return rows[forest.order]


def place_in_portions(
    reference: Reference,
    points: Floats,
    groups: Index,
    rows: Ints,
    new: bool,
    outcome: Callable[[Ints, Placed], _Result],
) -> Iterator[_Result]:
    """`place` these rows of the points, as many at a time as fit. Gives each portion's outcome."""
    each = placing_bytes(points.shape[1], reference.fitted.settings)
    rows = in_portion_order(reference, points, groups, rows, each)

    def work(portion: slice) -> _Result:
        some = rows[portion]
        return outcome(some, place(reference, taken(points, some), groups[some], new))

    return in_portions(work, len(rows), each)


def predict(reference: Reference, coordinates: Floats, groups: Index) -> tuple[RowScores, Mask]:
    """Score rows as new points, and say which lie at a location of the reference's.

    A group of -1 is one that the reference lacks. The rows' own arrays stay planned, with enough
    to spare for sorting or checking the results.
    """
    count, dimensions = coordinates.shape
    resources().plan(count * (16 * dimensions + 170), f"scoring {counted(count, 'new point')}")
    points, cause = embed(coordinates, reference.fitted.settings.spherical)
    usable = np.flatnonzero((cause == SCORABLE) & (groups >= 0))
    lof, k_distance, lrd = (np.full(count, np.nan) for _ in range(3))
    flags, known = np.zeros(count, np.bool_), np.zeros(count, np.bool_)

    def outcome(rows: Ints, placed: Placed) -> tuple[Ints, Scores, Mask]:
        return rows, placed.scores, placed.found.lists.own >= 0

    for rows, scores, owned in place_in_portions(reference, points, groups, usable, True, outcome):
        lof[rows], k_distance[rows], lrd[rows] = scores[:3]
        flags[rows], known[rows] = scores.lof > reference.fitted.cutoffs[groups[rows]], owned
    return RowScores(lof, k_distance, lrd, flags, cause), known
