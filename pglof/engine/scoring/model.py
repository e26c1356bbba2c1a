"""Score a whole table in memory: locations, then k-NN lists, then each stage."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pglof.engine import stages
from pglof.engine.metrics import SCORABLE, embed, sizes
from pglof.engine.runtime.indexing import offsets, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.baseline import Fitted, Surroundings
from pglof.engine.scoring.ranking import Scores, cutoffs, largest, loop_norms
from pglof.engine.scoring.space import Space, fit_space, merge_close, plain_space
from pglof.engine.search.locations import Locations, find_locations
from pglof.engine.search.neighbors import nearest, nearest_unsorted
from pglof.engine.search.tree import Forest, plant
from pglof.spec.errors import counted
from pglof.spec.options import Settings

STAGES = ("neighbors", "k_distance", "lrd", "lof")


@dataclass
class Layout:
    """Rows gathered into locations, which are numbered in tree order."""

    cause: NDArray[np.int8]
    location: Index  # Of each row; -1 where its coordinates are no use.
    forest: Forest
    groups: Index
    copies: Ints
    size: Floats
    space: Space


@dataclass
class Model:
    """A layout with every stage, for each location and each k. It is a Reference."""

    layout: Layout
    fitted: Fitted
    near: stages.Neighborhoods
    k_distance: Floats
    lrd: Floats
    scores: Scores
    seconds: dict[str, float]

    def around(self, points: Floats, groups: Index, size: Floats) -> Surroundings:
        settings, layout = self.fitted.settings, self.layout
        lists = nearest_unsorted(
            layout.forest, points, groups, size, settings.ks[-1], settings.spherical
        )
        names = np.arange(len(layout.copies))
        known = (layout.forest.points, layout.copies, self.k_distance, self.lrd, self.scores.lof)
        return Surroundings(lists, names, *known)


def bytes_per_row(dimensions: int, settings: Settings) -> int:
    """The most that `fit` holds for each row, its input included, unless neighbours tie."""
    width = 3 if settings.spherical else dimensions
    fitted = 3 * width if settings.scale or settings.components else 0
    by_k = len(settings.ks) * (5 if settings.method == "loop" else 3)
    while_planting = 8 * (width + fitted) + 100
    while_scoring = 12 * settings.ks[-1] + 8 * by_k + 130
    return 8 * dimensions + 20 * width + max(while_planting, while_scoring)


def lay_out(coordinates: Floats, groups: Index, group_count: int, settings: Settings) -> Layout:
    points, cause = embed(coordinates, settings.spherical)
    found = find_locations(points, groups, cause == SCORABLE)
    members, groups = found.first_row, taken(groups, found.first_row)
    space, size = plain_space(group_count), None
    if settings.scale or settings.components:
        points = taken(points, members)
        space = fit_space(points, found.copies, groups, group_count, settings)
        points, size = space.map(points, groups, False)
        if settings.components:
            merge_close(points, size, groups, group_count)
        found, size = _merged(found, find_locations(points, groups), size)
        members, groups = found.first_row, groups[found.first_row]

    forest = plant(points, members, groups, group_count)
    place = np.empty(len(members) + 1, np.int32)
    place[forest.order], place[-1] = np.arange(len(members), dtype=np.int32), -1
    size = sizes(forest.points, settings.spherical) if size is None else size[forest.order]
    copies = taken(found.copies, forest.order)
    return Layout(cause, taken(place, found.of_row), forest, forest.groups, copies, size, space)


def _merged(rows: Locations, again: Locations, size: Floats) -> tuple[Locations, Floats]:
    """Join the locations that a fitted space no longer tells apart."""
    largest_size = np.zeros(len(again.copies))
    np.maximum.at(largest_size, again.of_row, size)
    of_row = np.append(again.of_row, np.int32(-1))[rows.of_row]
    copies = np.bincount(again.of_row, rows.copies, len(again.copies)).astype(np.int64)
    return Locations(of_row, again.first_row, copies), largest_size


def search(layout: Layout, settings: Settings) -> stages.Neighborhoods:
    forest = layout.forest
    lists = nearest(
        forest, forest.points, layout.groups, layout.size, settings.ks[-1], settings.spherical
    )
    return stages.neighborhoods(lists, layout.size, layout.copies, settings)


def plan(coordinates: Floats, settings: Settings) -> None:
    """Refuse at once if scoring these rows would pass the memory limit."""
    count, dimensions = coordinates.shape
    what = f"scoring {counted(count, 'row')} at k = {settings.ks[-1]}"
    resources().plan(count * bytes_per_row(dimensions, settings), what)


def fit(
    coordinates: Floats, groups: Index, group_count: int, settings: Settings, lean: bool = False
) -> Model:
    """Score rows, whose `groups` are in range(group_count). It never fails for want of rows.

    A `lean` model frees its tree once it has the lists, and so cannot score new points.
    """
    plan(coordinates, settings)
    marks = [time.perf_counter()]
    layout = lay_out(coordinates, groups, group_count, settings)
    near = search(layout, settings)
    if lean:
        nothing = np.empty((0, 0))
        layout.forest = layout.forest._replace(points=nothing, columns=nothing, boxes=nothing)
    marks.append(time.perf_counter())
    k_distance = stages.k_distance(near, settings)
    marks.append(time.perf_counter())
    lrd = stages.lrd(near, k_distance, k_distance, settings)
    marks.append(time.perf_counter())
    by_k = stages.lof(near, k_distance, lrd, lrd, settings)
    norms = np.empty((group_count, 0))
    if settings.method == "loop":
        norms = loop_norms(by_k, near.copies, layout.groups, group_count)
    scores = largest(by_k, k_distance, lrd, norms, layout.groups, settings)
    rows = np.diff(offsets(layout.copies)[layout.forest.bounds])
    limits = cutoffs(scores.lof, layout.copies, layout.groups, rows, settings)
    marks.append(time.perf_counter())
    seconds = dict(zip(STAGES, np.diff(marks).tolist(), strict=True))
    fitted = Fitted(settings, layout.space, norms, limits)
    return Model(layout, fitted, near, k_distance, lrd, scores, seconds)
