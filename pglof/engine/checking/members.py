"""Find the nearest of a region's own rows."""

from __future__ import annotations

import numpy as np

from pglof.engine.checking.atlas import search
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.search.tree import Forest, plant


class Members:
    """Some rows of an atlas. Within a region, no two of them may share a location."""

    def __init__(self, points: Floats, rows: Ints, region: Index, count: int) -> None:
        """`points` and `region` are those of every row, and `count` is the number of regions."""
        self._points, self.rows, self.regions = points, rows, taken(region, rows)
        self.sizes = np.bincount(self.regions, minlength=count)
        # Trees are planted only for the regions that are asked about. These are their numbers.
        self._trees = np.full(count, -1, np.int32)
        self._planted: tuple[Forest, Ints] | None = None

    def nearest(self, points: Floats, regions: Index) -> tuple[Floats, Ints]:
        """From each point to the nearest member of its region, and that member.

        A region with no members is at an infinite distance.
        """
        if not self.sizes[regions].any():
            return np.full(len(points), np.inf), np.zeros(len(points), np.int64)
        if self._planted is None or (self._trees[regions] < 0).any():
            self._planted = self._plant(regions)
        forest, rows = self._planted
        lists = search(forest, points, self._trees[regions], 1)
        distance = np.where(lists.length > 0, lists.distance[lists.start], np.inf)
        place = np.where(lists.own >= 0, lists.own, lists.neighbor[lists.start])
        return np.where(lists.own >= 0, 0.0, distance), rows[forest.order[place]]

    def _plant(self, regions: Index) -> tuple[Forest, Ints]:
        is_wanted = np.zeros(len(self.sizes), np.bool_)
        is_wanted[regions] = True
        # Where half are needed, plant them all, so that the next search need not plant again.
        is_wanted |= 2 * self.sizes[is_wanted].sum() > len(self.rows)
        self._trees = np.where(is_wanted, np.cumsum(is_wanted, dtype=np.int32) - 1, np.int32(-1))
        kept = np.flatnonzero(taken(is_wanted, self.regions))
        rows, trees = self.rows[kept], self._trees[self.regions[kept]]
        return plant(self._points, rows.astype(np.int32), trees, int(is_wanted.sum())), rows
