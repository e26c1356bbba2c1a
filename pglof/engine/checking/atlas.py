"""The rows of a check and those of its baseline, side by side, with the locations that they share.

Distances here are between points, whatever the metric. They rank as the metric's own do.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import EUCLIDEAN, SCORABLE, Metric
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.locations import digests, find_locations
from pglof.engine.search.neighbors import nearest_unsorted
from pglof.engine.search.shortlist import Lists
from pglof.engine.search.tree import Forest, plant
from pglof.spec.errors import counted


class Sites(NamedTuple):
    """Rows as a check sees them."""

    points: Floats
    groups: Index  # -1 for a row that is nobody's neighbour.
    # For each region column, a number for each row that is equal just where the values are.
    claims: list[Ints]

    @classmethod
    def of(cls, metric: Metric, coordinates: Floats, groups: Index, claims: list[Ints]) -> Sites:
        points, cause = metric.embed(coordinates)
        usable = (cause == SCORABLE) & ~at_null_island(metric, coordinates)
        return cls(points, np.where(usable, groups, np.int32(-1)), claims)


def at_null_island(metric: Metric, coordinates: Floats) -> Mask:
    if not metric.is_geographic:
        return np.zeros(len(coordinates), np.bool_)
    found: Mask = (coordinates[:, 0] == 0) & (coordinates[:, 1] == 0)
    return found


def without_null_island(metric: Metric, coordinates: Floats) -> Floats:
    """The coordinates to score in a check. (0, 0) becomes missing, so that it hides no row."""
    zeros = at_null_island(metric, coordinates)
    return np.where(zeros[:, None], np.nan, coordinates) if zeros.any() else coordinates


def bytes_per_row(width: int, columns: int) -> int:
    """About the most memory that an atlas and its regions take for a row."""
    return 60 * width + 120 + 100 * columns


class Atlas:
    """The trusted rows come first, and then the checked ones. With no baseline, they are the same.

    Only trusted rows say where a region lies, so that new rows cannot vouch for each other.
    """

    def __init__(self, checked: Sites, trusted: Sites | None, group_count: int) -> None:
        self.first_checked = 0 if trusted is None else len(trusted.groups)
        self.trusted_count = len((trusted or checked).groups)
        count = self.first_checked + len(checked.groups)
        need = count * bytes_per_row(checked.points.shape[1], len(checked.claims))
        resources().plan(need, f"checking among {counted(count, 'row')}")
        if trusted is not None:
            checked = Sites(
                np.concatenate([trusted.points, checked.points]),
                np.concatenate([trusted.groups, checked.groups]),
                [np.concatenate(pair) for pair in zip(trusted.claims, checked.claims, strict=True)],
            )
        self.points, self.groups, self.claims = checked
        self.group_count, self.usable = group_count, self.groups >= 0
        self.location, self.first_row, self.copies = find_locations(
            self.points, self.groups, self.usable
        )

    @cached_property
    def shuffled(self) -> Ints:
        """The usable trusted rows, in an order that looks random and that their points alone set.

        Samples are taken from it, so that the order of a table's rows changes no verdict.
        """
        count = self.trusted_count
        # With each row's number in the low bits of its hash, a plain sort does, which is quicker.
        low = (1 << count.bit_length()) - 1
        hashes = digests(self.points[:count], np.zeros(count, np.int32))
        order = np.sort((hashes & ~low) | np.arange(count)) & low
        return order if self.usable[:count].all() else order[self.usable[order]]

    def nearest(self, rows: Ints, count: int) -> tuple[Index, Floats]:
        """The trusted locations nearest to each row, other than its own, and their distances.

        Where a group has fewer than `count`, the rest are -1, at an infinite distance.
        """
        forest = self._forest
        lists = search(forest, taken(self.points, rows), self.groups[rows], count)
        locations = np.empty((len(rows), count), np.int32)
        distances = np.empty((len(rows), count))
        # Locations are numbered by their first rows, so the forest's numbers are the atlas's.
        in_parallel(
            lambda lo, hi: _tabulate(lists, forest.order, locations, distances, lo, hi), len(rows)
        )
        return locations, distances

    @cached_property
    def _forest(self) -> Forest:
        firsts = self.first_row[: np.searchsorted(self.first_row, self.trusted_count)]
        return plant(self.points, firsts, taken(self.groups, firsts), self.group_count)


def search(forest: Forest, points: Floats, groups: Index, count: int) -> Lists:
    return nearest_unsorted(forest, points, groups, EUCLIDEAN.sizes(points), count, EUCLIDEAN)


@kernel
def _tabulate(
    lists: Lists, order: Index, locations: Index, distances: Floats, lo: int, hi: int
) -> None:
    for row in range(lo, hi):
        for place in range(locations.shape[1]):
            if place < lists.length[row]:
                locations[row, place] = order[lists.neighbor[lists.start[row] + place]]
                distances[row, place] = lists.distance[lists.start[row] + place]
            else:
                locations[row, place], distances[row, place] = -1, np.inf
