"""Say why a row has its score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pglof.engine.methods import KNN
from pglof.engine.metrics import MISSING, NO_VALUE, OUT_OF_RANGE, SCORABLE
from pglof.engine.runtime.indexing import stacked
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import in_portions, resources
from pglof.engine.scoring.baseline import (
    Baseline,
    Placed,
    place_in_portions,
    placing_bytes,
)
from pglof.engine.scoring.layout import require_values
from pglof.engine.scoring.values import ValueModel, compared_with_median
from pglof.engine.settings import Settings
from pglof.engine.stages import Neighborhoods, neighbor_counts
from pglof.spec.wording import spoken_pair

_EXPLAINING = "explaining the rows"
_UNUSABLE = {
    MISSING: "a coordinate is missing",
    OUT_OF_RANGE: "a coordinate is out of range",
    NO_VALUE: "its value is missing",
}
# A summary names up to so many columns, each of which has at least this share of the distances.
_MOST_NAMED, _LEAST_SHARE = 3, 0.2


class Explanation(NamedTuple):
    """The arrays have an entry for each neighbouring location, nearest first."""

    lof: float
    summary: str
    locations: Ints
    distances: Floats
    copies: Ints
    scores: Floats
    shares: Floats | None  # Each column's share of the squared distances, if columns are axes.
    home: int = -1  # The row's own location.
    values: Floats | None = None  # Under value_column. This and the score are the first row's.

    def listed(self) -> list[dict[str, float]]:
        """What users are shown of each neighbouring location."""
        columns = {"distance": self.distances, "copies": self.copies, "lof": self.scores}
        if self.values is not None:
            columns["value"] = self.values
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def naming_columns(self, names: Sequence[str], own: Floats, theirs: Floats) -> Explanation:
        """With the columns that matter in its summary.

        `own` are the row's coordinates, and `theirs` those of its locations, or of the first few.
        """
        assert self.shares is not None
        summary, others = self.summary, np.flatnonzero(self.distances[: len(theirs)])
        for axis in np.argsort(-self.shares, kind="stable")[:_MOST_NAMED]:
            if self.shares[axis] >= _LEAST_SHARE:
                column, weights = theirs[others, axis], self.copies[others]
                median = np.quantile(column, 0.5, weights=weights, method="inverted_cdf")
                mine, usual = spoken_pair(own[axis], median)
                summary += f" Its {names[axis]} is {mine}; theirs is {usual}." * (mine != usual)
        return self._replace(summary=summary)


def explain(
    baseline: Baseline, coordinates: Floats, groups: Index, values: Floats | None = None
) -> list[Explanation]:
    """Explain rows that the baseline holds."""
    budget = resources()
    budget.plan(len(coordinates) * (24 * coordinates.shape[1] + 1000), _EXPLAINING)
    points, cause = baseline.fitted.settings.metric.embed(coordinates)
    require_values(cause, values)
    usable = np.flatnonzero(cause == SCORABLE)
    results = [_unscored(_UNUSABLE.get(why, "")) for why in cause.tolist()]

    def outcome(rows: Ints, placed: Placed) -> list[tuple[int, Explanation]]:
        return list(zip(rows.tolist(), _explain(baseline, placed, groups[rows]), strict=True))

    for portion in place_in_portions(baseline, points, groups, usable, False, outcome):
        budget.plan(32 * sum(len(found.locations) for _, found in portion), _EXPLAINING)
        for row, found in portion:
            results[row] = found
    if isinstance(baseline, ValueModel) and values is not None:
        return _of_values(baseline, results, values)
    return results


def _of_values(model: ValueModel, places: list[Explanation], values: Floats) -> list[Explanation]:
    """Keep each explanation's neighbours, and say the rest anew."""
    (scores, every_value, medians), name = model.rows, model.fitted.settings.value_column or ""
    firsts, (by_location, bounds) = model.layout.first_rows(), model.layout.rows_by_location()
    results = list(places)
    for at, place in enumerate(places):
        if not np.isnan(place.lof):
            # Rows with one value at one location are scored alike, so any of them will do.
            there = by_location[bounds[place.home] : bounds[place.home + 1]]
            row, others = (
                there[(every_value[there] == values[at]).argmax()],
                firsts[place.locations],
            )
            lof, count = float(scores.lof[row]), int(place.copies.sum())
            words = compared_with_median(name, values[at], medians[row], count)
            results[at] = place._replace(
                lof=lof,
                summary=f"This row scores {lof:,.2f}: {words}.",
                scores=scores.lof[others],
                shares=None,
                values=every_value[others],
            )
    return results


def _explain(baseline: Baseline, placed: Placed, groups: Index) -> list[Explanation]:
    settings, budget = baseline.fitted.settings, resources()
    counts = neighbor_counts(placed.near, placed.scores.k_distance)
    found, lists, dimensions = placed.found, placed.found.lists, placed.points.shape[1]
    # Finding one row's shares copies the points of its neighbours three times.
    budget.plan(80 * int(counts.sum()) + 24 * dimensions * int(counts.max(initial=0)), _EXPLAINING)

    # The lists of all the neighbours, to say how far away *their* neighbours are.
    members = [lists.neighbor[lo : lo + n] for lo, n in zip(lists.start, counts, strict=True)]
    others = np.concatenate([np.empty(0, np.int32), *members])
    their_groups, size = np.repeat(groups, counts), np.repeat(placed.near.size, counts)
    k_distance = found.k_distance[others, np.repeat(placed.scores.k_index, counts)]
    each = placing_bytes(dimensions, settings)

    def mean_distances(some: slice) -> tuple[Floats]:
        budget.plan(each * len(others[some]), _EXPLAINING)
        theirs, copies = baseline.lists_of(found.names[others[some]])
        near = settings.neighborhoods(
            theirs, size[some], copies, baseline.fitted.ks, their_groups[some]
        )
        return (_mean_distances(near, k_distance[some]),)

    usual = stacked(in_portions(mean_distances, len(others), each))[0]
    spacings, axes = np.split(usual, counts.cumsum()), baseline.fitted.space.axes
    return [
        _unscored(settings.too_few)
        if np.isnan(placed.scores.lof[p])
        else _explained(placed, p, members[p], spacings[p], axes[group], settings)
        for p, group in enumerate(groups)
    ]


def _unscored(why: str) -> Explanation:
    no_ints, no_floats = np.empty(0, np.int64), np.empty(0)
    summary = f"This row has no score: {why}."
    return Explanation(np.nan, summary, no_ints, no_floats, no_ints, no_floats, None)


def _mean_distances(near: Neighborhoods, k_distance: Floats) -> Floats:
    lists, means = near.lists, np.empty(len(k_distance))
    for p, count in enumerate(neighbor_counts(near, k_distance)):
        span = slice(lists.start[p], lists.start[p] + count)
        rows = near.copies[lists.neighbor[span]]
        means[p] = rows @ lists.distance[span] / (rows.sum() + near.own_copies[p])
    return means


def _explained(
    placed: Placed, p: int, others: Index, spacing: Floats, axes: Floats, settings: Settings
) -> Explanation:
    found, near, lists = placed.found, placed.near, placed.found.lists
    distances = lists.distance[lists.start[p] : lists.start[p] + len(others)].copy()
    copies, own = near.copies[others], int(near.own_copies[p])
    total = int(copies.sum()) + own
    mine = float(copies @ distances) / total
    theirs = (float(copies @ spacing) + own * mine) / total
    lof = float(placed.scores.lof[p])

    shares = None
    if settings.metric.has_axes:
        gaps = found.points[others] - placed.points[p]
        squares = copies @ (gaps @ axes.T if axes.size else gaps) ** 2
        shares = squares / (squares.sum() or 1)
    if own:
        others = np.append(lists.own[p], others)
        distances, copies = np.append(0.0, distances), np.append(own, copies)
    whose = f"{total:,} nearest neighbours are" if total > 1 else "nearest neighbour is"
    summary = (
        f"This row scores {lof:,.2f}: its {whose} {settings.metric.spoken(mine)} away on average"
        + (f" ({own:,} at its own location)" if own else "")
        + f"; theirs are {settings.metric.spoken(theirs)}."
    )
    if settings.method is KNN:
        reach = float(placed.scores.k_distance[p])
        summary = (
            f"This row scores {lof:,.2f}: its {whose} within {settings.metric.spoken(reach)}; "
            f"the median row's {whose.split()[-1]} within {settings.metric.spoken(reach / lof)}."
        )
    names, scores = found.names[others], found.lof[others]
    home = int(found.names[lists.own[p]])
    return Explanation(lof, summary, names, distances, copies, scores, shares, home)
