"""Neighbours and reverse neighbours among stored tiles, reading no more tiles than they need."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, kernel
from pglof.engine.runtime.resources import released, resources
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.scoring.baseline import Fitted, Surroundings
from pglof.engine.search.distances import squared_distance
from pglof.engine.search.neighbors import nearest_unsorted
from pglof.engine.search.shortlist import Lists
from pglof.engine.search.tree import plant, planting_bytes
from pglof.engine.tiles.directory import Boxes
from pglof.engine.tiles.packing import Named, Part, radii
from pglof.engine.tiles.tile_cache import Tiles, Window

Located = tuple[np.ndarray, ...]  # The points and groups of some locations, and one more column.
_SEARCHING = "searching the tiles"
# Finding the distinct tiles among pairs of a point and a tile takes this much for each pair.
_PAIR_BYTES = 48


class TooWideError(Exception):
    """A change reaches so many tiles that a rebuild is cheaper."""


def searching_bytes(tiles: Tiles) -> int:
    """The memory that a search takes for each point, apart from tiles and ties."""
    return 24 * (tiles.directory.dimensions + tiles.settings.ks[-1]) + 150


@released()
def search(tiles: Tiles, points: Floats, groups: Index, size: Floats) -> Named:
    """Exact k-NN lists. Each point tries its nearest tiles, then more until none could matter."""
    settings, boxes, budget = tiles.settings, tiles.directory.by_points, resources()
    budget.plan(len(points) * searching_bytes(tiles), _SEARCHING)
    pending, limits = np.arange(len(points)), np.full(len(points), np.inf)
    most = 3 if len(points) < 64 else 1
    rounds: list[tuple[Ints, Named]] = []
    while len(pending) or not rounds:
        asking = (taken(points, pending), groups[pending])
        chosen = boxes.nearest(*asking, limits[pending], most)[0]
        found = _among(tiles, tiles.directory.ids[chosen], *asking, size[pending])
        budget.plan(found.nbytes, _SEARCHING)
        rounds.append((pending, found))
        reach = radii(found.lists, size[pending], settings.ks[-1], settings.metric)
        # Once `most` covers every tile, the limits are lifted, so that the next round is the last.
        # Otherwise a damaged box, which does not hold its tile's points, could loop for ever.
        limits[pending] = np.minimum(limits[pending], reach) if most < boxes.count else np.inf
        pending = pending[boxes.nearest(*asking, reach, 1, skip=chosen)[1] >= 0]
        most *= 8
    return merged(len(points), rounds)


def _among(tiles: Tiles, ids: Ints, points: Floats, groups: Index, size: Floats) -> Named:
    """Search these tiles, as many at a time as memory allows.

    The locations that are in some list so far, the winners, join the next piece's search.
    """
    settings, budget, dimensions = tiles.settings, resources(), points.shape[1]
    # A location is copied twice on its way into the tree, and once more if it wins.
    each = 24 * dimensions + 40 + planting_bytes(dimensions)

    @released()
    def among(window: Window, winners: Located) -> tuple[Lists, Located]:
        tiles.load(window, Part.POINTS, Part.COPIES)
        live = np.flatnonzero(tiles.joined(window, Part.COPIES))
        budget.plan(each * (len(winners[0]) + len(live)), _SEARCHING)
        known = np.concatenate([winners[0], taken(tiles.joined(window, Part.POINTS), live)])
        of_group = np.concatenate([winners[1], window.groups[live]])
        names = np.concatenate([winners[2], window.addresses[live]])
        everyone = np.arange(len(known), dtype=np.int32)
        forest = plant(known, everyone, of_group, len(tiles.fitted.cutoffs))
        lists = nearest_unsorted(forest, points, groups, size, settings.ks[-1], settings.metric)
        lists, places = _compacted(lists, len(known))
        listed = forest.order[places]
        return lists, (taken(known, listed), of_group[listed], names[listed])

    winners: Located = (points[:0], groups[:0], ids[:0])
    for window in tiles.pieces(Window(tiles.directory, ids), each + 16 * dimensions + 32):
        # Only the last piece's lists are wanted, so the others are freed before each search.
        lists = None
        lists, winners = among(window, winners)
    assert lists is not None
    return Named(lists, winners[2])


def _compacted(lists: Lists, count: int) -> tuple[Lists, Ints]:
    """Of `count` locations, keep those that the lists name. Gives the new lists, and the kept."""
    # The extra place is for an `own` of -1.
    listed = np.zeros(count + 1, np.bool_)
    listed[lists.neighbor] = listed[lists.own] = True
    places = np.cumsum(listed, dtype=np.int32) - 1
    places[-1] = -1
    return _renumbered(lists, places), np.flatnonzero(listed[:-1])


def _renumbered(lists: Lists, places: Index) -> Lists:
    resources().require(12 * len(lists.neighbor), _SEARCHING, at_least=True)
    return lists._replace(neighbor=taken(places, lists.neighbor), own=places[lists.own])


def merged(count: int, searches: Sequence[tuple[Ints | slice, Named]]) -> Named:
    """Join searches that each served some of `count` points. A point's last search counts."""
    if len(searches) == 1:
        return searches[0][1]
    resources().require(sum(found.nbytes for _, found in searches), _SEARCHING, at_least=True)
    start = np.empty(count, np.int64)
    length, own = np.empty(count, np.int32), np.empty(count, np.int32)
    entries = names = 0
    for asked, (lists, more) in searches:
        start[asked], length[asked] = lists.start + entries, lists.length
        own[asked] = np.where(lists.own < 0, -1, lists.own + names)
        lists.neighbor[:] += names
        entries, names = entries + len(lists.neighbor), names + len(more)
    index = np.concatenate([found.lists.neighbor for _, found in searches])
    distance = np.concatenate([found.lists.distance for _, found in searches])
    lists = Lists(start, length, index, distance, own)
    return Named(lists, np.concatenate([found.names for _, found in searches]))


def positioned(tiles: Tiles, named: Named) -> tuple[Lists, Window]:
    """The same lists, indexing a window of the tiles that they name."""
    window = tiles.window(named.names)
    places = np.append(window.positions(named.names), -1).astype(np.int32)
    return _renumbered(named.lists, places), window


def locate(tiles: Tiles, points: Floats, groups: Index) -> Ints:
    """The address of the location at each point, or -1."""
    return _scan(tiles, tiles.directory.by_points, points, groups)[1]


def reverse_neighbors(tiles: Tiles, points: Floats, groups: Index) -> Ints:
    """The addresses whose lists hold one of the points, or would; and perhaps a few more."""
    return _scan(tiles, tiles.directory.by_reach, points, groups)[0]


@released()
def _scan(tiles: Tiles, boxes: Boxes, points: Floats, groups: Index) -> tuple[Ints, Ints]:
    """The addresses whose radius reaches one of the points, and the address at each point or -1.

    The boxes only choose which tiles to read.
    """
    directory, budget = tiles.directory, resources()
    # Past this many scans of each tile, on average, a rebuild is the cheaper.
    passes = max(300, int(directory.slots.sum()) // 200 if points.shape[1] > 8 else 0)
    most = min(max(passes * len(directory.ids), 20_000), budget.room // _PAIR_BYTES)
    pairs = boxes.holding(points, groups, most)
    if pairs is None:
        raise TooWideError
    budget.plan(_PAIR_BYTES * len(pairs), _SEARCHING)
    shortlist, pairs[:, 1] = np.unique(pairs[:, 1], return_inverse=True)
    window = Window(directory, directory.ids[shortlist])
    parts = (Part.POINTS, Part.COPIES, Part.RADII)
    tiles.load(window, *parts)
    stored = tuple(tiles.joined(window, part) for part in parts)
    reached, twins = np.zeros(window.bounds[-1], np.bool_), np.full(len(points), -1)
    in_parallel(
        lambda lo, hi: _reach(stored, window.bounds, points, pairs[lo:hi], reached, twins),
        len(pairs),
        1 + 8192 // points.shape[1],
    )
    addresses = np.append(window.addresses, -1)
    return addresses[:-1][reached], addresses[twins]


@kernel
def _reach(
    stored: tuple[Floats, ...],
    bounds: Ints,
    queries: Floats,
    pairs: Index,
    reached: Mask,
    twins: Ints,
) -> None:
    points, copies, squared_radii = stored
    for pair in range(len(pairs)):
        query, tile = pairs[pair, 0], pairs[pair, 1]
        for slot in range(np.uint64(bounds[tile]), np.uint64(bounds[tile + 1])):
            square = squared_distance(queries[query], points[slot])
            if square <= squared_radii[slot] and copies[slot]:
                reached[slot] = True
                if square == 0:
                    twins[query] = slot


class TileBaseline:
    """Stored tiles as a Baseline, against which points can be scored."""

    def __init__(self, tiles: Tiles) -> None:
        self.tiles = tiles
        self.fitted: Fitted = tiles.fitted

    def around(self, points: Floats, groups: Index, size: Floats, with_lof: bool) -> Surroundings:
        found = search(self.tiles, points, groups, size)
        resources().plan(found.nbytes, _SEARCHING)
        parts = (Part.POINTS, Part.COPIES, Part.K_DISTANCE, Part.LRD)
        if with_lof:
            return Surroundings(*found, *self.tiles.gather(found.names, *parts, Part.LOF))
        points, copies, k_distance, lrd = self.tiles.gather(found.names, *parts)
        return Surroundings(*found, points, copies, k_distance, lrd, np.empty(0))
