"""Cut a table that is too large for memory into regions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints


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
