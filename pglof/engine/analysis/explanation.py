"""Say why a row has its score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import MISSING, NO_VALUE, OUT_OF_RANGE, SCORABLE
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.baseline import Baseline, Placed, place_in_portions
from pglof.engine.scoring.layout import require_values
from pglof.engine.scoring.values import ValueModel, compared_with_median
from pglof.engine.settings import Settings
from pglof.engine.stages import neighbor_counts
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
    home: int = -1  # The row's own location, unless it is new and alone there.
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
    baseline: Baseline,
    coordinates: Floats,
    groups: Index,
    values: Floats | None = None,
    new: bool = False,
) -> list[Explanation]:
    """Explain rows that the baseline holds, or else `new` points, which have no values."""
    budget = resources()
    budget.plan(len(coordinates) * (24 * coordinates.shape[1] + 1000), _EXPLAINING)
    points, cause = baseline.fitted.settings.metric.embed(coordinates)
    require_values(cause, values)
    usable = np.flatnonzero((cause == SCORABLE) & ~(new & (groups < 0)))
    results = [_unscored(_UNUSABLE.get(why, "the baseline lacks its group")) for why in cause]

    def outcome(rows: Ints, placed: Placed) -> list[tuple[int, Explanation]]:
        return list(zip(rows.tolist(), _explain(baseline, placed, groups[rows]), strict=True))

    for portion in place_in_portions(baseline, points, groups, usable, new, outcome, with_lof=True):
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
    dimensions = placed.points.shape[1]
    # Finding one row's shares copies the points of its neighbours three times.
    budget.plan(80 * int(counts.sum()) + 24 * dimensions * int(counts.max(initial=0)), _EXPLAINING)

    axes = baseline.fitted.space.axes
    return [
        _unscored(settings.too_few)
        if np.isnan(placed.scores.lof[p])
        else _explained(placed, p, int(counts[p]), axes[group], settings)
        for p, group in enumerate(groups)
    ]


def _unscored(why: str) -> Explanation:
    no_ints, no_floats = np.empty(0, np.int64), np.empty(0)
    summary = f"This row has no score: {why}."
    return Explanation(np.nan, summary, no_ints, no_floats, no_ints, no_floats, None)


def _explained(placed: Placed, p: int, count: int, axes: Floats, settings: Settings) -> Explanation:
    """The first `count` entries of the point's list are its neighbourhood."""
    found, near, lists = placed.found, placed.near, placed.found.lists
    entries = slice(lists.start[p], lists.start[p] + count)
    others, distances = lists.neighbor[entries], lists.distance[entries].copy()
    copies, own = near.copies[others], int(near.own_copies[p])

    shares = None
    if settings.metric.has_axes:
        gaps = found.points[others] - placed.points[p]
        squares = copies @ (gaps @ axes.T if axes.size else gaps) ** 2
        shares = squares / (squares.sum() or 1)
    if own:
        others = np.append(lists.own[p], others)
        distances, copies = np.append(0.0, distances), np.append(own, copies)
    lof = float(placed.scores.lof[p])
    with np.errstate(all="ignore"):
        mine, each = 1 / placed.scores.lrd[p], 1 / found.lrd[others, placed.scores.k_index[p]]
        figures = (float(mine), settings.method.compared_with(mine, lof, each, copies))
    summary = _summary(settings, lof, figures, int(copies.sum()), own)
    home = int(found.names[lists.own[p]]) if lists.own[p] >= 0 else -1
    names, scores = found.names[others], found.lof[others]
    return Explanation(lof, summary, names, distances, copies, scores, shares, home)


def _summary(
    settings: Settings, lof: float, figures: tuple[float, float], total: int, own: int
) -> str:
    """The row has `total` neighbours, of which `own` are at its location."""
    mine, theirs = map(settings.metric.spoken, figures)
    neighbors = f"{total:,} nearest neighbours" if total > 1 else "nearest neighbour"
    neighbors += f" ({own:,} at its own location)" if own else ""
    words = settings.method.comparison.format(
        neighbors=neighbors, are="are" if total > 1 else "is", mine=mine, theirs=theirs
    )
    if np.isinf(lof):
        return f"This row has an infinite score, as it is beside a pile of rows: {words}."
    return f"This row scores {lof:,.2f}: {words}."
