"""Compute every stage of a whole table in memory."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pglof.engine import stages
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.scoring.baseline import Fitted, RowScores, Surroundings
from pglof.engine.scoring.layout import Layout
from pglof.engine.scoring.ranking import Scores, cutoffs, largest
from pglof.engine.search.neighbors import nearest, nearest_unsorted
from pglof.engine.search.shortlist import Lists
from pglof.engine.settings import Settings

STAGES = ("neighbors", "k_distance", "lrd", "lof")


@dataclass
class Model:
    """A layout with every stage, for each location and each k. It is a Baseline."""

    layout: Layout
    fitted: Fitted
    near: stages.Neighborhoods
    k_distance: Floats
    lrd: Floats
    scores: Scores
    seconds: list[float]  # For each of STAGES.

    def around(self, points: Floats, groups: Index, size: Floats, with_lof: bool) -> Surroundings:
        settings, layout = self.fitted.settings, self.layout
        lists = nearest_unsorted(
            layout.forest, points, groups, size, settings.ks[-1], settings.metric
        )
        names = np.arange(len(layout.copies))
        known = (layout.forest.points, layout.copies, self.k_distance, self.lrd, self.scores.lof)
        return Surroundings(lists, names, *known)

    def row_scores(self) -> RowScores:
        """Give each row the score of its location."""
        layout, limits = self.layout, self.fitted.cutoffs
        if not len(layout.copies):
            return RowScores.unscored(layout.cause)
        limits = limits if len(limits) == 1 else limits[layout.groups]
        lof, k_distance, lrd = (taken(column, layout.location) for column in self.scores[:3])
        flags = taken(self.scores.lof > limits, layout.location)
        unusable = np.flatnonzero(layout.location < 0)
        lof[unusable] = k_distance[unusable] = lrd[unusable] = np.nan
        flags[unusable] = False
        return RowScores(lof, k_distance, lrd, flags, layout.cause)


class EveryK(NamedTuple):
    """The stages of a layout, with a row for each location and a column for each k."""

    near: stages.Neighborhoods
    k_distance: Floats
    lrd: Floats
    lof: Floats
    norms: Floats
    seconds: list[float]


def bytes_per_row(dimensions: int, settings: Settings) -> int:
    """The most memory that scoring takes for each row, its input included, apart from ties."""
    width = settings.metric.width(dimensions)
    fitted = 3 * width if settings.fits_space else 0
    by_k = len(settings.ks) * settings.method.array_count
    while_planting = 8 * (width + fitted) + 100
    while_scoring = 12 * settings.ks[-1] + 8 * by_k + 130
    while_scoring += 0 if settings.value_column is None else 170
    return 8 * dimensions + 20 * width + max(while_planting, while_scoring)


def score_every_k(
    layout: Layout, settings: Settings, lean: bool = False, lists: Lists | None = None
) -> EveryK:
    """`lean` frees the layout's tree after the search. It then cannot serve new points.

    `lists` are those of an equal layout at the same k, which save the search.
    """
    forest, method, marks = layout.forest, settings.method, [time.perf_counter()]
    lists = lists or nearest(
        forest, forest.points, layout.groups, layout.size, settings.ks[-1], settings.metric
    )
    if lean:
        nothing = np.empty((0, 0))
        forest = layout.forest = forest._replace(points=nothing, columns=nothing, boxes=nothing)
    group_ks = settings.group_ks(layout.group_sizes.locations)
    near = settings.neighborhoods(lists, layout.size, layout.copies, group_ks, layout.groups)
    marks.append(time.perf_counter())
    k_distance = stages.k_distance(near)
    marks.append(time.perf_counter())
    lrd = method.density(near, k_distance, k_distance)
    marks.append(time.perf_counter())
    lof = method.score(near, k_distance, lrd, lrd)
    norms = method.norms(lof, near.copies, layout.groups, len(forest.roots))
    method.normalize(lof, norms, layout.groups)
    marks.append(time.perf_counter())
    return EveryK(near, k_distance, lrd, lof, norms, np.diff(marks).tolist())


def model_of(
    layout: Layout, settings: Settings, lean: bool = False, lists: Lists | None = None
) -> Model:
    """It never fails for want of rows: a group that is too small gets NaN."""
    every = score_every_k(layout, settings, lean, lists)
    scores = largest(every.lof, every.k_distance, every.lrd)
    limits = cutoffs(scores.lof, layout.copies, layout.groups, layout.group_sizes.rows, settings)
    group_ks = settings.group_ks(layout.group_sizes.locations)
    fitted = Fitted(settings, layout.space, every.norms, limits, group_ks)
    return Model(layout, fitted, every.near, every.k_distance, every.lrd, scores, every.seconds)
