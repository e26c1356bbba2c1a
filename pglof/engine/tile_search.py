"""Neighbours and reverse neighbours among stored tiles, reading no more tiles than they need."""

from __future__ import annotations

import numpy as np

from pglof.engine.arrays import spans, taken
from pglof.engine.directory import Boxes
from pglof.engine.kernels import Floats, Index, Ints, Mask, kernel
from pglof.engine.metric import squared_distance
from pglof.engine.neighbors import nearest_unsorted
from pglof.engine.packing import Named, Part, radii
from pglof.engine.reference import Fitted, Surroundings
from pglof.engine.resources import in_parallel, resources
from pglof.engine.shortlist import Lists
from pglof.engine.tiles import Tiles, Window
from pglof.engine.tree import plant


class TooWideError(Exception):
    """A change reaches so many tiles that a rebuild is cheaper."""


def search(tiles: Tiles, points: Floats, groups: Index, size: Floats) -> Named:
    """Exact lists. Each point tries its nearest tiles, then more until no other could matter."""
    settings, boxes = tiles.settings, tiles.directory.by_points
    pending, limits = np.arange(len(points)), np.full(len(points), np.inf)
    most = 3 if len(points) < 64 else 1
    rounds: list[tuple[Ints, Named]] = []
    while len(pending) or not rounds:
        asking = (taken(points, pending), groups[pending])
        chosen = boxes.nearest(*asking, limits[pending], most)[0]
        found = _among(tiles, tiles.directory.ids[chosen], *asking, size[pending])
        rounds.append((pending, found))
        reach = radii(found.lists, size[pending], settings.ks[-1], settings.spherical)
        limits[pending] = np.minimum(limits[pending], reach)
        pending = pending[boxes.nearest(*asking, reach, 1, skip=chosen)[1] >= 0]
        most *= 8
    return _merged(rounds)


def _among(tiles: Tiles, ids: Ints, points: Floats, groups: Index, size: Floats) -> Named:
    """Search these tiles, as many at a time as memory allows, carrying the winners along."""
    settings, budget, dimensions = tiles.settings, resources(), points.shape[1]
    room = min((budget.max_memory - budget.planned) // (3 * (80 * dimensions + 100)), 1 << 30)
    cuts = np.flatnonzero(np.diff(Window(tiles.directory, ids).bounds[:-1] // max(room, 1))) + 1
    held: tuple[Floats, Index, Ints] = (points[:0], groups[:0], ids[:0])
    for left, piece in zip(range(len(cuts), -1, -1), np.split(ids, cuts), strict=True):
        window = Window(tiles.directory, piece)
        tiles.load(window, Part.POINTS, Part.COPIES)
        live = np.flatnonzero(tiles.joined(window, Part.COPIES))
        known = np.concatenate([held[0], taken(tiles.joined(window, Part.POINTS), live)])
        of_group = np.concatenate([held[1], window.groups[live]])
        everyone = np.arange(len(known), dtype=np.int32)
        forest = plant(known, everyone, of_group, len(tiles.fitted.cutoffs))
        names = np.concatenate([held[2], window.addresses[live]])[forest.order]
        lists = nearest_unsorted(forest, points, groups, size, settings.ks[-1], settings.spherical)
        if len(cuts):
            tiles.forget(window, Part.POINTS)
        if left:
            winners = np.union1d(lists.neighbor[spans(lists.start, lists.length)], lists.own)
            winners = winners[winners >= 0]
            held = (forest.points[winners], forest.groups[winners], names[winners])
    return Named(lists, names)


def _merged(rounds: list[tuple[Ints, Named]]) -> Named:
    """One set of lists, in which each point has that of its last round."""
    first = rounds[0][1].lists
    entries, names = len(first.neighbor), len(rounds[0][1].names)
    for asked, (lists, more) in rounds[1:]:
        first.start[asked], first.length[asked] = lists.start + entries, lists.length
        first.own[asked] = np.where(lists.own < 0, -1, lists.own + names)
        lists.neighbor[:] += names
        entries, names = entries + len(lists.neighbor), names + len(more)
    index = np.concatenate([found.lists.neighbor for _, found in rounds])
    distance = np.concatenate([found.lists.distance for _, found in rounds])
    lists = Lists(first.start, first.length, index, distance, first.own)
    return Named(lists, np.concatenate([found.names for _, found in rounds]))


def positioned(tiles: Tiles, named: Named) -> tuple[Lists, Window]:
    """The same lists, indexing a window of the tiles that they name."""
    window, lists = tiles.window(named.names), named.lists
    places = np.append(window.positions(named.names), -1).astype(np.int32)
    return lists._replace(neighbor=taken(places, lists.neighbor), own=places[lists.own]), window


def locate(tiles: Tiles, points: Floats, groups: Index) -> Ints:
    """The address of the location at each point, or -1."""
    return _scan(tiles, tiles.directory.by_points, points, groups)[1]


def reverse_neighbors(tiles: Tiles, points: Floats, groups: Index) -> Ints:
    """The addresses whose lists hold one of the points, or would; and perhaps a few more."""
    return _scan(tiles, tiles.directory.by_reach, points, groups)[0]


def _scan(tiles: Tiles, boxes: Boxes, points: Floats, groups: Index) -> tuple[Ints, Ints]:
    """Boxes only shortlist tiles. Within one, each location's own radius decides."""
    directory = tiles.directory
    # Scanning every tile this often costs about what a rebuild's search does.
    passes = max(300, int(directory.slots.sum()) // 200 if points.shape[1] > 8 else 0)
    pairs = boxes.holding(points, groups, max(passes * len(directory.ids), 20_000))
    if pairs is None:
        raise TooWideError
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


class StoredReference:
    """Tiles as the rows that new points are scored against."""

    def __init__(self, tiles: Tiles) -> None:
        self.tiles = tiles
        self.fitted: Fitted = tiles.fitted

    def around(self, points: Floats, groups: Index, size: Floats) -> Surroundings:
        lists, window = positioned(self.tiles, search(self.tiles, points, groups, size))
        parts = (Part.POINTS, Part.COPIES, Part.K_DISTANCE, Part.LRD, Part.LOF)
        self.tiles.load(window, *parts)
        known = (self.tiles.joined(window, part) for part in parts)
        return Surroundings(lists, window.addresses, *known)
