"""Score points against rows that are already scored, whether in memory or in stored tiles."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pglof.engine import stages
from pglof.engine.arrays import taken
from pglof.engine.kernels import Floats, Index, Ints, Mask
from pglof.engine.metric import SCORABLE, embed
from pglof.engine.resources import released, resources
from pglof.engine.scores import Scores, largest
from pglof.engine.shortlist import Lists
from pglof.engine.space import ROUNDING, Space
from pglof.errors import counted
from pglof.options import Settings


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


def place(reference: Reference, points: Floats, groups: Index, new: bool) -> Placed:
    """Score embedded points as new rows, or (not `new`) as rows that the reference holds."""
    settings, space, norms, _ = reference.fitted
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


def predict(reference: Reference, coordinates: Floats, groups: Index) -> tuple[RowScores, Mask]:
    """Score rows as new points, and say which lie at a location of the reference's.

    A group of -1 is one that the reference lacks.
    """
    settings = reference.fitted.settings
    count, dimensions = coordinates.shape
    with released():
        each = 40 * dimensions + 24 * (settings.ks[-1] + 2 * len(settings.ks)) + 200
        resources().plan(count * each, f"scoring {counted(count, 'new point')}")
        points, cause = embed(coordinates, settings.spherical)
        usable = np.flatnonzero((cause == SCORABLE) & (groups >= 0))
        placed = place(reference, taken(points, usable), groups[usable], new=True)
    entry, known = np.full(count, -1), np.zeros(count, np.bool_)
    entry[usable], known[usable] = np.arange(len(usable)), placed.found.lists.own >= 0
    return for_rows(placed.scores, reference.fitted.cutoffs[groups[usable]], entry, cause), known
