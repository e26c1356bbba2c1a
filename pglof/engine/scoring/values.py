"""Score a number, such as a price, against those of the nearest rows.

The coordinates give the neighbourhoods, and the numbers the scores (Schubert, Zimek and Kriegel
2014). A row's *level* is its value, or the logarithm of that. Its *residual* is how far its level
is from the median of its neighbours'. Its score compares that with the usual residual.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import SCORABLE, SMALLEST
from pglof.engine.runtime.indexing import grouped, offsets, ranked, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.baseline import Placed, RowScores, place_in_portions
from pglof.engine.scoring.layout import Layout, require_values
from pglof.engine.scoring.medians import Middles, Piles, middles_of_points, middles_of_rows
from pglof.engine.scoring.model import Model
from pglof.engine.scoring.ranking import cutoffs
from pglof.engine.stages import Neighborhoods, neighbor_counts
from pglof.spec.errors import counted
from pglof.spec.wording import spoken_pair


class ValueScores(NamedTuple):
    """An entry for each row."""

    scores: RowScores
    values: Floats
    medians: Floats  # Of the neighbours' values.


@dataclass
class ValueModel(Model):
    """A model whose rows' scores are those of their values. Its stages are still the locations'."""

    rows: ValueScores
    levels: Piles
    residuals: Piles
    # For each group: whether its levels are logarithms, and the mean of its residuals.
    are_logs: Mask
    mean_residuals: Floats

    def row_scores(self) -> RowScores:
        return self.rows.scores

    def compare(self, coordinates: Floats, values: Floats, groups: Index) -> ValueScores:
        """Score new rows, each as one more that changes no other. A group of -1 is unknown."""
        count, dimensions = coordinates.shape
        resources().plan(count * (16 * dimensions + 220), f"scoring {counted(count, 'new row')}")
        points, cause = self.fitted.settings.metric.embed(coordinates)
        require_values(cause, values)
        result = ValueScores(RowScores.unscored(cause), values, np.full(count, np.nan))

        def outcome(rows: Ints, placed: Placed) -> None:
            group, k_distance = groups[rows], placed.scores.k_distance
            counts, are_logs = neighbor_counts(placed.near, k_distance), self.are_logs[group]
            middles, usual = (
                middles_of_points(piles, _counted(self, placed.near).lists, counts)
                for piles in (self.levels, self.residuals)
            )
            residuals = np.abs(_levels(values[rows], are_logs) - middles.median)
            # Where no value of the group ever differs, the new row's own residual sets the mean.
            means = self.mean_residuals[group]
            means = np.where(
                means > 0, means, residuals / (self.layout.group_sizes.rows[group] + 1)
            )
            result.scores.lof[rows] = lof = _scores(residuals, usual.median, means, k_distance)
            result.scores.k_distance[rows] = k_distance
            result.scores.is_outlier[rows] = lof > self.fitted.cutoffs[group]
            result.medians[rows] = _as_values(middles, are_logs)

        usable = np.flatnonzero((cause == SCORABLE) & (groups >= 0))
        list(place_in_portions(self, points, groups, usable, True, outcome))
        return result


def score_values(places: Model, values: Floats) -> ValueModel:
    """`places` is the model of the rows that have a value."""
    started, layout, settings = time.perf_counter(), places.layout, places.fitted.settings
    rows, sizes = np.flatnonzero(layout.location >= 0), layout.group_sizes.rows
    # From here on the rows are in order of location, and so of group.
    groups = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    locations = np.repeat(np.arange(len(layout.copies), dtype=np.int32), layout.copies)
    counts = neighbor_counts(places.near, places.scores.k_distance)

    def middles_among(numbers: Floats) -> tuple[Piles, Middles]:
        """The numbers must rise within each location."""
        piles = Piles(numbers, offsets(layout.copies))
        if settings.duplicates != "collapse":
            return piles, middles_of_rows(piles, places.near.lists, counts)
        ends = piles.bounds[:-1] + piles.bounds[1:]
        medians = Middles(numbers[(ends - 1) // 2], numbers[ends // 2]).median
        piles = Piles(medians, np.arange(len(medians) + 1))
        found = middles_of_points(piles, _counted(places, places.near).lists, counts)
        return piles, Middles(found.lower[locations], found.upper[locations])

    rising, order = _sorted(taken(values, rows), taken(layout.location, rows), layout)
    are_logs, rows = _suit_logarithms(rising, sizes), taken(rows, order)
    levels = _levels(taken(values, rows), taken(are_logs, groups))
    level_piles, middles = middles_among(levels)
    k_distance = taken(places.scores.k_distance, locations)
    residuals = np.nan_to_num(np.abs(levels - middles.median), copy=False)

    rising, order = _sorted(residuals, locations, layout)
    means, usual = _means(rising, sizes), np.empty(len(rows))
    residual_piles, found = middles_among(taken(residuals, order))
    usual[order] = found.median
    lof = _scores(residuals, usual, taken(means, groups), k_distance)

    limits = cutoffs(lof, np.ones(len(lof), np.int64), groups, sizes, settings)
    scored = ValueScores(RowScores.unscored(layout.cause), values, np.full(len(values), np.nan))
    scored.scores.lof[rows], scored.scores.k_distance[rows] = lof, k_distance
    scored.scores.is_outlier[rows] = lof > taken(limits, groups)
    scored.medians[rows] = _as_values(middles, taken(are_logs, groups))
    places.seconds[-1] += time.perf_counter() - started
    inherited = {**vars(places), "fitted": places.fitted._replace(cutoffs=limits)}
    return ValueModel(
        **inherited,
        rows=scored,
        levels=level_piles,
        residuals=residual_piles,
        are_logs=are_logs,
        mean_residuals=means,
    )


def compared_with_median(name: str, value: float, median: float, count: int | None = None) -> str:
    """The words for a value, in a summary and in the hint of a check."""
    mine, theirs = spoken_pair(value, median)
    whose = "neighbour's" if count == 1 else f"{count:,} neighbours'" if count else "neighbours'"
    return f"its {name} is {mine}; its {whose} median is {theirs}"


def _counted(model: Model, near: Neighborhoods) -> Neighborhoods:
    """Under collapse, the rows at a point's own location are not its neighbours."""
    if model.fitted.settings.duplicates != "collapse":
        return near
    return near._replace(lists=near.lists._replace(own=np.full_like(near.lists.own, -1)))


def _sorted(numbers: Floats, locations: Index, layout: Layout) -> tuple[Floats, Ints]:
    """The numbers by group and then by size, and the order that sorts them by location and size.

    Sums are taken in order of size, so that the order of the rows changes no bit.
    """
    resources().check()
    order = ranked(numbers, taken(layout.groups, locations), len(layout.forest.roots))[0]
    by_location = grouped(taken(locations, order), max(len(layout.copies), 1))[0]
    return taken(numbers, order), taken(order, by_location)


def _means(numbers: Floats, sizes: Ints) -> Floats:
    """The mean of each of the runs that have these sizes. It is 0 for an empty one."""
    means, filled = np.zeros(len(sizes)), np.flatnonzero(sizes)
    means[filled] = np.add.reduceat(numbers, offsets(sizes)[filled]) / sizes[filled]
    return means


def _suit_logarithms(rising: Floats, sizes: Ints) -> Mask:
    """Whether each group's values are all over 0, and are more skewed than their logarithms."""
    bounds = offsets(sizes)
    lowest, highest = np.append(rising, 0)[[bounds[:-1], bounds[1:] - 1]]
    are_positive: Mask = (lowest > 0) & (sizes > 0)
    if not are_positive.any():
        return are_positive

    def skew(numbers: Floats) -> Floats:
        numbers -= _means(numbers, sizes).repeat(sizes)
        squares = numbers * numbers
        return np.abs(_means(squares * numbers, sizes)) / _means(squares, sizes) ** 1.5

    with np.errstate(all="ignore"):
        # Two distinct values are exactly as skewed as their logarithms, whatever rounding says.
        return are_positive & (skew(np.log(rising)) < skew(rising / highest.repeat(sizes)) - 1e-9)


def _levels(values: Floats, are_logs: Mask) -> Floats:
    """Among logarithms, a new value of 0 or less is very far from any other, but not infinitely."""
    return np.where(are_logs, np.log(np.maximum(values, SMALLEST)), values)


def _as_values(middles: Middles, are_logs: Mask) -> Floats:
    return Middles(*(np.exp(each, out=each.copy(), where=are_logs) for each in middles)).median


def _scores(residuals: Floats, usual: Floats, means: Floats, k_distance: Floats) -> Floats:
    """`usual` is the median residual of the neighbours, and `means` the mean of the group's."""
    lof = residuals / np.maximum((usual + means) / 2, SMALLEST)
    lof[np.isnan(k_distance)] = np.nan
    return lof
