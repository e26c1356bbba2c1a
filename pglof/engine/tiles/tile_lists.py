"""Read and write the k-NN lists of stored locations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.indexing import offsets, places_in
from pglof.engine.runtime.kernels import Floats, Ints, kernel
from pglof.engine.runtime.resources import released, resources
from pglof.engine.runtime.runs import Runs, numbered, sums
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.distances import squared_distance
from pglof.engine.search.shortlist import Lists
from pglof.engine.tiles.addresses import SLOT_BITS, Window, tiles_of
from pglof.engine.tiles.parts import Part, as_stored
from pglof.engine.tiles.tile_cache import Tiles


class Named(NamedTuple):
    """k-NN lists in which an index i stands for the address names[i]."""

    lists: Lists
    names: Ints

    @property
    def nbytes(self) -> int:
        return self.names.nbytes + sum(array.nbytes for array in self.lists)


def read_lists(tiles: Tiles, addresses: Ints, stage: Part) -> tuple[Lists, Ints, Floats]:
    """The lists at sorted addresses, and the copies and the stage of what their indices name."""
    form = tiles.form
    window = tiles.window(tiles_of(addresses), *form.lists)
    lengths, homes = tiles.get(Part.LENGTHS, addresses), addresses >> SLOT_BITS
    # An entry's address, index and distance, and the arrays that they pass through.
    resources().plan(48 * (int(lengths.sum()) + len(addresses)), "reading the stored neighbours")
    firsts = _firsts(window, tiles.runs(window.tiles, Part.LENGTHS).values)[
        window.positions(addresses)
    ]
    entries = tiles.entries(Part.NEIGHBORS, homes, firsts, lengths)
    distance = np.empty(len(entries.values))
    if form.has_distances:
        distance = tiles.entries(Part.DISTANCES, homes, firsts, lengths).values

    # The lists of one tile name mostly the same locations, and each of those is read once.
    sizes = sums(lengths, np.bincount(places_in(window.tiles, homes)))
    names, index = numbered(Runs(entries.values, sizes))
    index += names.bounds[:-1].astype(np.int32).repeat(sizes)
    own = len(names.values) + np.arange(len(addresses), dtype=np.int32)
    lists = Lists(entries.bounds[:-1], lengths.astype(np.int32), index, distance, own)
    named = np.concatenate([names.values, addresses])
    if form.has_distances:
        copies, values = tiles.gather(named, Part.COPIES, stage)
    else:
        copies, values, points = tiles.gather(named, Part.COPIES, stage, Part.POINTS)
        _measure(lists, points, tiles.settings.metric)
    return lists, copies, values


@released()
def write_lists(tiles: Tiles, addresses: Ints, named: Named) -> None:
    """Replace the lists at sorted addresses."""
    lists, names = named
    window = tiles.window(tiles_of(addresses), *tiles.form.lists)
    lengths, positions = tiles.runs(window.tiles, Part.LENGTHS).values, window.positions(addresses)
    resources().plan(48 * len(lengths) + 8 * len(lists.neighbor), "changing the tiles")
    firsts = _firsts(window, lengths)
    firsts[positions], lengths[positions] = -1 - lists.start, lists.length
    tiles.splice(window, Part.NEIGHBORS, firsts, lengths, names[lists.neighbor])
    if tiles.form.has_distances:
        tiles.splice(window, Part.DISTANCES, firsts, lengths, lists.distance)
    tiles.replace(window.tiles, Part.LENGTHS, Runs(lengths, window.slots))


def no_lists(count: int) -> Named:
    nothing, zeros = np.empty(0, np.int32), np.zeros(count, np.int32)
    lists = Lists(np.zeros(count, np.int64), zeros, nothing, np.empty(0), zeros)
    return Named(lists, np.empty(0, np.int64))


def radii(lists: Lists, size: Floats, k: int, metric: Metric) -> Floats:
    """For each list, a squared distance between points past which no new point can enter it."""
    result = np.full(len(size), np.inf)
    in_parallel(lambda lo, hi: _fill_radii(lists, size, k, metric, result, lo, hi), len(size))
    return result


def _firsts(window: Window, lengths: Ints) -> Ints:
    """Where each slot's list starts among the entries of its tile."""
    starts = offsets(lengths)
    return starts[:-1] - starts[window.bounds[:-1]].repeat(window.slots)


def _fill_radii(
    lists: Lists, size: Floats, k: int, metric: Metric, result: Floats, lo: int, hi: int
) -> None:
    full = lo + np.flatnonzero(lists.length[lo:hi] >= k)
    radius = metric.between_points(lists.distance[lists.start[full] + lists.length[full] - 1])
    # The slack covers a point that would only tie with the last entry.
    slack = np.minimum(3e-6 * radius, 1e-13 * (metric.sizes_between_points(size[full]) + radius))
    result[full] = as_stored((radius + slack) ** 2)


def _measure(lists: Lists, points: Floats, metric: Metric) -> None:
    """Fill in the distances of lists that lie end to end, to the bit as the search found them."""

    def work(lo: int, hi: int) -> None:
        _squares(lists, points, lo, hi)
        first = lists.start[lo]

        def ends(at: Ints) -> tuple[Floats, Floats]:
            owners = lists.start.searchsorted(first + at, "right") - 1
            return points[lists.own[owners]], points[lists.neighbor[first + at]]

        metric.from_squares(
            lists.distance[first : lists.start[hi - 1] + lists.length[hi - 1]], ends
        )

    in_parallel(work, len(lists.start), 1 << 13)


@kernel
def _squares(lists: Lists, points: Floats, lo: int, hi: int) -> None:
    for p in range(lo, hi):
        point = points[lists.own[p]]
        for at in range(np.uint64(lists.start[p]), np.uint64(lists.start[p] + lists.length[p])):
            lists.distance[at] = squared_distance(point, points[np.uint32(lists.neighbor[at])])
