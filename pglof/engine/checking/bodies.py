"""Find the body of each region: where most of it lies, and all that joins on to that.

The *core* is the smallest circle about one of a region's locations that holds half of them, so up
to half can be wrong without moving it. Its radius is the region's *reach*. The body grows from the
core across every gap that is no wider than the reach. A row outside the body is a *stray*.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from pglof.engine.checking.atlas import Atlas
from pglof.engine.checking.members import Members
from pglof.engine.checking.regions import Level
from pglof.engine.runtime.indexing import grouped, ranked, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, allocating_kernel, kernel
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.distances import squared_distance
from pglof.engine.search.locations import find_locations

# A region with fewer locations has no shape to judge a row by.
FEWEST = 3
# The core is measured on a sample of a region's locations, and centred on one of the first few.
_SAMPLE, _CENTRES = 255, 32
# A body grows on a grid with this many cells to the reach, which keeps dense regions quick.
_CELLS = 3
# So in up to three dimensions, a stray lies at least this many reaches from its body.
LEAST_GAP = 1 - math.sqrt(3) / _CELLS


class Bodies:
    """The bodies of one level's regions. Masks have an entry for each row of the atlas."""

    def __init__(self, atlas: Atlas, level: Level, left_out: Mask) -> None:
        """The rows that are `left_out` are judged, but have no say in where a region lies."""
        self.atlas, self.level = atlas, level
        region = level.region
        self.is_member = level.firsts & ~left_out
        self.is_member[atlas.trusted_count :] = False
        members = atlas.shuffled[taken(self.is_member, atlas.shuffled)]
        order, bounds = grouped(taken(region, members), level.count)
        self.sizes = np.diff(bounds)
        self.centres, self.reach = _cores(atlas.points, taken(members, order), bounds)

        # The last entry serves the rows whose region is -1.
        self.is_judged = taken(np.append(self.sizes >= FEWEST, False), region)
        self.from_centre, cells = np.zeros(len(region)), np.zeros(atlas.points.shape)
        placing = (atlas.points, region, self.is_judged, self.centres, self.reach)
        in_parallel(lambda lo, hi: _place(*placing, self.from_centre, cells, lo, hi), len(region))
        self.is_stray = self._strays(cells)

    @cached_property
    def body(self) -> Members:
        """The members that lie in a body."""
        return self.some(np.flatnonzero(self.is_member & self.is_judged & ~self.is_stray))

    def some(self, rows: Ints) -> Members:
        return Members(self.atlas.points, rows, self.level.region, self.level.count)

    def _strays(self, cells: Floats) -> Mask:
        region = self.level.region
        is_outside = self.from_centre > taken(np.append(self.reach, np.inf), region)
        if not is_outside.any():
            return is_outside
        cell, firsts, _ = find_locations(cells, region, self.is_judged)
        # As above, a last entry takes the rows whose cell is -1.
        has_member, in_body = np.zeros((2, len(firsts) + 1), np.bool_)
        _mark(cell, self.is_member, is_outside, has_member, in_body)

        order, bounds = ranked(cells[firsts, 0], region[firsts], self.level.count)
        growing = (taken(cells, firsts[order]), bounds, has_member[order])
        grown, queue = in_body[order], np.empty(len(order), np.int32)
        in_parallel(lambda lo, hi: _grow(*growing, grown, queue, lo, hi), self.level.count, 1024)
        in_body[order] = grown
        is_stray: Mask = is_outside & ~taken(in_body, cell)
        return is_stray


def _cores(points: Floats, members: Ints, bounds: Ints) -> tuple[Floats, Floats]:
    """Each region's centre and reach. `bounds` says where its members start."""
    count = len(bounds) - 1
    centres, reach = np.zeros((count, points.shape[1])), np.zeros(count)
    in_parallel(
        lambda lo, hi: _measure(points, members, bounds, centres, reach, lo, hi),
        count,
        16 + count // 256,
    )
    # A few close locations say little of a region's real size, so none gets less than the usual.
    measured = reach[reach > 0]
    return centres, np.maximum(reach, np.median(measured) if len(measured) else 0.0)


@allocating_kernel
def _measure(
    points: Floats, members: Ints, bounds: Ints, centres: Floats, reach: Floats, lo: int, hi: int
) -> None:
    squares, sample = np.empty(_SAMPLE), np.empty((_SAMPLE, points.shape[1]))
    for region in range(lo, hi):
        size, best = min(_SAMPLE, bounds[region + 1] - bounds[region]), np.inf
        if size < FEWEST:
            continue
        for at in range(size):
            for axis in range(points.shape[1]):
                sample[at, axis] = points[members[bounds[region] + at], axis]
        # The rank of the farthest location in the core. Of four, two would be too few.
        rank = 2 if size == 4 else (size - 1) // 2
        for centre in range(min(size, _CENTRES)):
            within = 0
            for at in range(size):
                squares[at] = squared_distance(sample[centre], sample[at])
                within += squares[at] < best
            if within > rank:
                best = np.sort(squares[:size])[rank]
                for axis in range(points.shape[1]):
                    centres[region, axis] = sample[centre, axis]
        reach[region] = math.sqrt(best)


@kernel
def _place(
    points: Floats,
    region: Index,
    is_judged: Mask,
    centres: Floats,
    reach: Floats,
    from_centre: Floats,
    cells: Floats,
    lo: int,
    hi: int,
) -> None:
    for row in range(lo, hi):
        if is_judged[row]:
            centre, scale = centres[region[row]], _CELLS / reach[region[row]]
            from_centre[row] = math.sqrt(squared_distance(points[row], centre))
            for axis in range(len(centre)):
                # Adding 0.0 turns -0.0 into 0.0, which has other bits.
                cells[row, axis] = np.rint((points[row, axis] - centre[axis]) * scale) + 0.0


@kernel
def _mark(cell: Index, is_member: Mask, is_outside: Mask, has_member: Mask, in_core: Mask) -> None:
    for row in range(len(cell)):
        has_member[cell[row]] |= is_member[row]
        in_core[cell[row]] |= is_member[row] and not is_outside[row]


@kernel
def _grow(
    cells: Floats, bounds: Ints, has_member: Mask, in_body: Mask, queue: Index, lo: int, hi: int
) -> None:
    """A breadth-first search. Each region's cells are sorted along their first axis."""
    for region in range(lo, hi):
        first, end = bounds[region], bounds[region + 1]
        done = size = first
        for cell in range(first, end):
            if in_body[cell]:
                queue[size] = cell
                size += 1
        while done < size < end:
            cell = other = int(queue[done])
            done += 1
            while other > first and cells[cell, 0] - cells[other - 1, 0] <= _CELLS:
                other -= 1
            while other < end and cells[other, 0] - cells[cell, 0] <= _CELLS:
                if not in_body[other] and squared_distance(cells[cell], cells[other]) <= _CELLS**2:
                    in_body[other] = True
                    # A cell that holds only new rows joins the body, but does not extend it.
                    if has_member[other]:
                        queue[size] = other
                        size += 1
                other += 1
