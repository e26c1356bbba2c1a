"""Scaling and principal components, fitted on each group."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import EUCLIDEAN, LARGEST, Metric
from pglof.engine.runtime.damage import DamagedError, check_groups, check_width
from pglof.engine.runtime.indexing import grouped
from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.locations import digests, find_locations
from pglof.engine.search.neighbors import nearest
from pglof.engine.search.tree import plant
from pglof.engine.settings import Settings
from pglof.spec.errors import LofError

# Points that rounding alone could have parted, relative to their size, are one location.
ROUNDING = 1e-14


class Space(NamedTuple):
    """For each group: a point becomes ((point - centre) / divisor) @ axes.

    Without `components`, `axes` is empty and that step is skipped. Without `scale` too, all three
    arrays are empty, and points stay as they are.
    """

    centre: Floats
    divisor: Floats
    axes: Floats

    def map(self, points: Floats, groups: Index, metric: Metric) -> tuple[Floats, Floats]:
        """The points in this space, and the sizes that their rounding is relative to."""
        if not self.centre.shape[1]:
            return points, metric.sizes(points)
        check_groups(groups, len(self.centre))
        check_width(points, self.centre.shape[1])
        mapped = np.zeros((len(points), self.axes.shape[2] or points.shape[1]))
        size = np.empty(len(points))
        grain = 1 + (1 << 22) // (points.shape[1] * mapped.shape[1])
        in_parallel(
            lambda lo, hi: _map(self, points, groups, mapped, size, lo, hi), len(points), grain
        )
        return EUCLIDEAN.embed(mapped)[0], size

    def check(self) -> None:
        """Refuse a stored space that would map points to NaN. No part of a unit axis passes 1."""
        centred = (np.abs(self.centre) <= LARGEST).all()
        if not (centred and (self.divisor > 0).all() and (np.abs(self.axes) < 2).all()):
            raise DamagedError


def plain_space(group_count: int) -> Space:
    nothing = np.empty((group_count, 0))
    return Space(nothing, nothing, np.empty((group_count, 0, 0)))


def fit_space(
    points: Floats, copies: Ints, groups: Index, group_count: int, settings: Settings
) -> Space:
    """Fit on distinct points, each of which stands for `copies` rows."""
    dimensions, components = points.shape[1], settings.components or 0
    if components > dimensions:
        raise LofError(
            f"components = {components} is more than the {dimensions} columns",
            f"Pass {dimensions} or fewer components.",
        )
    resources().plan(
        8 * dimensions * (group_count * (components + 2) + (4 * dimensions if components else 0)),
        "scaling each group",
    )
    space = Space(
        np.zeros((group_count, dimensions)),
        np.ones((group_count, dimensions)),
        np.zeros((group_count, dimensions, components)),
    )
    # Summed in an order that the points decide, so that the order of the rows changes no bit.
    by_digest = np.argsort(digests(points, np.zeros(len(points), np.int32)))
    order, bounds = grouped(groups[by_digest], group_count)
    for group in np.flatnonzero(np.diff(bounds)):
        resources().check()
        members = by_digest[order[bounds[group] : bounds[group + 1]]]
        repeats = 1 if settings.duplicates == "collapse" else copies[members]
        rows = np.repeat(points[members], repeats, axis=0)
        space.centre[group] = rows[0]
        rows -= space.centre[group]
        space.divisor[group] = _spread(rows, settings.scale)
        if components:
            rows /= space.divisor[group]
            space.axes[group] = _principal_axes(rows, components)
    return space


def _spread(rows: Floats, scale: str | None) -> Floats:
    if scale is None:
        return np.ones(rows.shape[1])
    spread = span = rows.max(axis=0) - rows.min(axis=0)
    if scale == "standard":
        spread = rows.std(axis=0)
    elif scale == "robust":
        spread = np.subtract(*np.percentile(rows, [75, 25], axis=0))
    return np.where(spread > 0, spread, np.where(span > 0, span, 1.0))


def _principal_axes(rows: Floats, components: int) -> Floats:
    # SciPy is imported where it is used: only `components` needs it, and it is slow to load.
    from scipy.linalg import eigh

    rows -= rows.mean(axis=0)
    rows /= np.abs(rows).max() or 1.0
    last = rows.shape[1] - 1
    widest = (last - components + 1, last)
    axes: Floats = eigh(rows.T @ rows, subset_by_index=widest)[1]
    return axes[:, ::-1]


def merge_close(points: Floats, size: Floats, groups: Index, group_count: int) -> None:
    """Make points equal, in place, where a projection left them only a rounding error apart."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    order = np.argsort(points[:, 0])
    close = np.diff(points[order, 0]) <= ROUNDING * size.max(initial=0)
    suspects = np.union1d(order[:-1][close], order[1:][close])
    suspects = suspects[np.lexsort(points[suspects].T)]
    while len(suspects):
        found = find_locations(points[suspects], groups[suspects])
        members = suspects[found.first_row].astype(np.int32)
        forest = plant(points, members, groups[members], group_count)
        reach = np.zeros(len(members))
        np.maximum.at(reach, found.of_row, size[suspects])
        lists = nearest(forest, forest.points, forest.groups, reach[forest.order], 1, EUCLIDEAN)
        pairs = np.flatnonzero(lists.length)
        pairs = pairs[lists.distance[lists.start[pairs]] <= ROUNDING * reach[forest.order[pairs]]]
        if not len(pairs):
            return
        ends = (forest.order[pairs], forest.order[lists.neighbor[lists.start[pairs]]])
        graph = coo_array((np.ones(len(pairs)), ends), shape=(len(members),) * 2)
        labels = connected_components(graph, directed=False)[1]
        leaders = members[np.unique(labels, return_index=True)[1]]
        points[suspects] = points[leaders[labels[found.of_row]]]


@kernel
def _map(
    space: Space, points: Floats, groups: Index, mapped: Floats, size: Floats, lo: int, hi: int
) -> None:
    for row in range(lo, hi):
        group, total, out = groups[row], 0.0, mapped[row]
        for axis in range(points.shape[1]):
            divisor = space.divisor[group, axis]
            total += (points[row, axis] / divisor) ** 2
            value = (points[row, axis] - space.centre[group, axis]) / divisor
            value = min(max(value, -1e148), 1e148)
            if space.axes.shape[2]:
                along = space.axes[group, axis]
                for component in range(len(out)):
                    out[component] += value * along[component]
            else:
                out[axis] = value
        size[row] = np.sqrt(min(total, 1e300))
