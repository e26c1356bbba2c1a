"""Cut locations into tiles, and a table that is too large for memory into regions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import spans
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring.model import Model
from pglof.engine.search.tree import cells
from pglof.engine.stages import neighbor_counts
from pglof.engine.tiles.directory import OUTLIERS, make_entries
from pglof.engine.tiles.packing import SLOT_BITS, Part, encode, radii, write_lists
from pglof.engine.tiles.tile_stages import ScoreRows


class TiledModel:
    """A table scored in memory, in the form in which it is stored."""

    def __init__(self, model: Model, tile_size: int) -> None:
        layout, settings = model.layout, model.fitted.settings
        self._model, self._bounds = model, cells(layout.forest, tile_size)
        ids = np.arange(len(self._bounds) - 1)
        self.addresses = spans(ids << SLOT_BITS, np.diff(self._bounds))
        self._radii = radii(model.near.lists, layout.size, settings.ks[-1], settings.metric)
        points = layout.forest.points
        self.entries = make_entries(ids, self._bounds, points, layout.copies, self._radii)
        self.groups = layout.groups[self._bounds[:-1]]
        flagged = np.flatnonzero(model.scores.lof > model.fitted.cutoffs[layout.groups])
        self.entries[:, OUTLIERS] = np.bincount(
            self.addresses[flagged] >> SLOT_BITS, layout.copies[flagged], len(ids)
        )

    def parts(self) -> Iterator[tuple[int, int, bytes]]:
        model, nothing = self._model, np.empty(0, np.int64)
        whole = {
            Part.POINTS: model.layout.forest.points,
            Part.COPIES: model.layout.copies,
            Part.RADII: self._radii,
            Part.K_DISTANCE: model.k_distance,
            Part.LRD: model.lrd,
            Part.LOF: model.scores.lof,
        }
        bounds = self._bounds.tolist()
        for tile, (lo, hi) in enumerate(pairwise(bounds)):
            lists = write_lists(nothing, np.arange(lo, hi), model.near.lists, self.addresses)
            yield tile, int(Part.LISTS), encode(lists)
            yield from ((tile, int(part), encode(values[lo:hi])) for part, values in whole.items())

    def scores(self) -> ScoreRows:
        layout, scores = self._model.layout, self._model.scores
        counts = neighbor_counts(self._model.near, scores.k_distance)
        return ScoreRows(
            self.addresses, *scores[:3], layout.copies, layout.groups, scores.k_index, counts
        )


class Regions(NamedTuple):
    """A k-d tree of cuts. It cuts by value, so that equal points always share a region.

    Axis 0 is the group, and the points' axes follow. A child c that is 0 or more is another cut.
    One that is negative is the region -1 - c.
    """

    axes: Ints
    values: Floats
    children: Ints

    @property
    def total(self) -> int:
        return len(self.axes) + 1

    def of(self, points: Floats, groups: Index) -> Index:
        result = np.zeros(len(points), np.int32)
        waiting = [(0, np.arange(len(points)))] if len(self.axes) else []
        while waiting:
            cut, rows = waiting.pop()
            if cut < 0:
                result[rows] = -1 - cut
            elif len(rows):
                axis = self.axes[cut]
                below = (points[rows, axis - 1] if axis else groups[rows]) < self.values[cut]
                waiting += zip(self.children[cut], (rows[below], rows[~below]), strict=True)
        return result


def cut_regions(points: Floats, groups: Index, most: int) -> Regions:
    """Cut a sample of distinct locations until each region has at most `most` of them."""
    axes: list[int] = []
    values: list[float] = []
    children: list[list[int]] = []
    regions = 0

    def cut(sample: Floats) -> int:
        nonlocal regions
        if len(sample) <= most:
            regions += 1
            return -regions
        spread = np.ptp(sample, axis=0)
        axis = 0 if spread[0] else int(spread.argmax())
        along, pieces = np.sort(sample[:, axis]), -(-len(sample) // most)
        value = max(along[len(along) * (pieces // 2) // pieces], along[along > along[0]][0])
        node, below = len(axes), sample[:, axis] < value
        axes.append(axis)
        values.append(value)
        children.append([])
        children[node] = [cut(sample[below]), cut(sample[~below])]
        return node

    cut(np.column_stack([groups, points]))
    return Regions(np.array(axes, np.int64), np.array(values), np.array(children, np.int64))
