"""Read and write the k-NN lists of stored locations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.indexing import cut, offsets, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel
from pglof.engine.runtime.resources import released, resources
from pglof.engine.runtime.runs import Runs, fill, picked, sums
from pglof.engine.runtime.threads import in_parallel, mapped
from pglof.engine.search.distances import squared_distance
from pglof.engine.search.shortlist import Lists
from pglof.engine.tiles.addresses import Window, tiles_of
from pglof.engine.tiles.entries import packed_entries, unpacked_entries
from pglof.engine.tiles.parts import Part, as_stored
from pglof.engine.tiles.tile_cache import Tiles

_CHANGING = "changing the tiles"
# So many entries stay in the processor's cache while they are unpacked and packed again.
_ENTRIES_AT_ONCE = 1 << 16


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
    every, positions = tiles.runs(window.tiles, Part.LENGTHS).values, window.positions(addresses)
    firsts, lengths = _firsts(window, every)[positions], every[positions]
    # An entry's address, index and distance, and the arrays that they pass through.
    resources().plan(32 * (int(lengths.sum()) + len(addresses)), "reading the stored neighbours")
    counts = np.diff(positions.searchsorted(window.bounds))
    index, names = _entries(tiles, window.tiles, counts, firsts, lengths)
    distance = np.empty(len(index))
    if form.has_distances:
        held = tiles.held(window.tiles, Part.DISTANCES)
        distance = picked(held.values, held.starts.repeat(counts) + firsts, lengths).values

    own = len(names) + np.arange(len(addresses), dtype=np.int32)
    lists = Lists(offsets(lengths)[:-1], lengths.astype(np.int32), index, distance, own)
    named = np.concatenate([names, addresses])
    if form.has_distances:
        copies, values = tiles.gather(named, Part.COPIES, stage)
    else:
        copies, values, points = tiles.gather(named, Part.COPIES, stage, Part.POINTS)
        _measure(lists, points, tiles.settings.metric)
    return lists, copies, values


@released()
def write_lists(tiles: Tiles, addresses: Ints, named: Named) -> None:
    """Replace the lists at sorted addresses."""
    (lists, names), budget = named, resources()
    window = tiles.window(tiles_of(addresses), *tiles.form.lists)
    lengths, positions = tiles.runs(window.tiles, Part.LENGTHS).values, window.positions(addresses)
    budget.plan(48 * len(lengths) + 8 * len(lists.neighbor), _CHANGING)
    # A list that stays starts among its tile's entries, and a new one at -1 minus its own start.
    firsts, kept, new = _firsts(window, lengths), lengths.copy(), taken(names, lists.neighbor)
    firsts[positions], kept[positions], lengths[positions] = -1 - lists.start, 0, lists.length
    bounds, sizes = window.bounds, sums(lengths, window.slots)

    def repacked(places: Ints) -> dict[Part, Runs]:
        some, span = window.at(places), slice(bounds[places[0]], bounds[places[-1] + 1])
        index, old = _entries(tiles, some.tiles, some.slots, firsts[span], kept[span])
        entries = Runs(np.empty(lengths[span].sum(), np.int64), lengths[span])
        starts = np.where(firsts[span] < 0, firsts[span], offsets(kept[span])[:-1])
        fill(entries, starts, old.take(index), new)
        return packed_entries(Runs(entries.values, sizes[places]))

    most = min(_ENTRIES_AT_ONCE, budget.share // (64 * budget.threads))
    budget.plan(5 * int(sizes.sum()) + 64 * budget.threads * int(sizes.max(initial=0)), _CHANGING)
    batches = cut(np.arange(len(sizes)), sizes, most) if len(sizes) else []
    for places, parts in zip(batches, mapped(repacked, batches), strict=True):
        for part, runs in parts.items():
            tiles.replace(window.tiles[places], part, runs)
    if tiles.form.has_distances:
        tiles.splice(window.tiles, Part.DISTANCES, window.slots, firsts, lengths, lists.distance)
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


def _entries(
    tiles: Tiles, ids: Ints, counts: Ints, firsts: Ints, lengths: Ints
) -> tuple[Index, Ints]:
    names, entries = tiles.held(ids, Part.NAMES), tiles.held(ids, Part.ENTRIES)
    return unpacked_entries(names, entries, counts, firsts, lengths)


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
