"""Nearest neighbours among stored tiles, reading no more tiles than they need."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pglof.engine.runtime.indexing import distinct, offsets, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import released, resources
from pglof.engine.runtime.runs import picked
from pglof.engine.scoring.baseline import Fitted, Surroundings
from pglof.engine.search.neighbors import nearest_unsorted
from pglof.engine.search.shortlist import Lists
from pglof.engine.search.tree import plant, planting_bytes
from pglof.engine.tiles.addresses import MOST_SLOTS
from pglof.engine.tiles.boxes import Bunches
from pglof.engine.tiles.parts import Part
from pglof.engine.tiles.tile_cache import Tiles
from pglof.engine.tiles.tile_lists import Named, radii

Located = tuple[np.ndarray, ...]  # The points and groups of some locations, and one more column.
_SEARCHING = "searching the tiles"
# A few points start with this many tiles each, since a second round would cost more than those.
_FIRST_TILES, _MANY = 4, 64


def searching_bytes(tiles: Tiles) -> int:
    """The memory that a search takes for each point, apart from tiles and ties."""
    return 24 * (tiles.directory.dimensions + tiles.settings.ks[-1]) + 150


@released()
def search(
    tiles: Tiles, points: Floats, groups: Index, size: Floats, homes: Ints | None = None
) -> Named:
    """Exact k-NN lists. Each point tries its nearest tiles, then more until none could matter.

    `homes` has the tile that each point lies in, if that is known.
    """
    settings, directory, budget = tiles.settings, tiles.directory, resources()
    budget.plan(len(points) * searching_bytes(tiles), _SEARCHING)
    is_wide = tiles.form.has_distances and len(points) >= _MANY
    if is_wide and _reach_most_tiles(tiles, points, groups, size):
        every = directory.tiles_in(np.bincount(groups, minlength=len(tiles.fitted.ks)) > 0)[0]
        return _among(tiles, every, points, groups, size)
    pending, limits = np.arange(len(points)), np.full(len(points), np.inf)
    most = (_FIRST_TILES if len(points) < _MANY else 1) * (1 + 4 * settings.ks[-1] // MOST_SLOTS)
    rounds: list[tuple[Ints, Named]] = []
    while len(pending) or not rounds:
        asking = (taken(points, pending), groups[pending])
        if homes is not None and most == 1:
            chosen = distinct(homes)
        else:
            chosen = directory.nearest(*asking, limits[pending], most)[0]
        found = _among(tiles, chosen, *asking, size[pending])
        reach = radii(found.lists, size[pending], settings.ks[-1], settings.metric)
        # Once `most` is far past the number of tiles, the limits are lifted, to end the search.
        # Otherwise a damaged box, which does not hold its tile's points, could loop for ever.
        is_limited = most < 8 * directory.usual_count
        limits[pending] = np.minimum(limits[pending], reach) if is_limited else np.inf
        bunches = Bunches.of(*asking, None if homes is None else homes[pending])
        goes_on = directory.may_reach_others(bunches, reach, chosen)
        if np.count_nonzero(goes_on):
            found = Named(_finished(found.lists, ~goes_on), found.names)
        budget.plan(found.nbytes, _SEARCHING)
        rounds.append((pending[~goes_on], found))
        pending = pending[goes_on]
        most *= 8
    return merged(len(points), rounds)


def _reach_most_tiles(tiles: Tiles, points: Floats, groups: Index, size: Floats) -> bool:
    """In many dimensions boxes rule out little, and testing them takes longer than the search.

    A few of the points are tried, and each must reach half of its group's tiles.
    """
    settings, directory = tiles.settings, tiles.directory
    for at in (len(points) * np.arange(1, 4) // 4).tolist():
        point, group, own_size = points[at : at + 1], groups[at : at + 1], size[at : at + 1]
        unlimited = np.full(1, np.inf)
        first = directory.nearest(point, group, unlimited, _FIRST_TILES + settings.ks[-1] // 32)[0]
        lists = _among(tiles, first, point, group, own_size).lists
        limit = radii(lists, own_size, settings.ks[-1], settings.metric)
        reached = len(directory.nearest(point, group, limit, directory.usual_count)[0])
        if len(directory.nearest(point, group, unlimited, 2 * reached + 1)[0]) > 2 * reached:
            return False
    return True


def _finished(lists: Lists, is_finished: Mask) -> Lists:
    """A copy of only these lists, so that the others take no memory."""
    start, length, neighbor, distance, own = lists.of(is_finished)
    resources().require(36 * int(length.sum()), _SEARCHING, at_least=True)
    sizes = length.astype(np.int64)
    neighbor, distance = (picked(each, start, sizes).values for each in (neighbor, distance))
    return Lists(offsets(sizes)[:-1], length, neighbor, distance, own)


def _among(tiles: Tiles, ids: Ints, points: Floats, groups: Index, size: Floats) -> Named:
    """Search these tiles, as many at a time as memory allows.

    The locations that are in some list so far, the winners, join the next piece's search.
    """
    settings, budget, dimensions = tiles.settings, resources(), points.shape[1]
    # A location is copied twice on its way into the tree, and once more if it wins.
    each = 24 * dimensions + 40 + planting_bytes(dimensions)

    @released()
    def among(piece: Ints, winners: Located) -> tuple[Lists, Located]:
        stored, copies = tiles.joined(piece, Part.POINTS, Part.COPIES)
        window, live = tiles.window(piece), np.flatnonzero(copies)
        budget.plan(each * (len(winners[0]) + len(live)), _SEARCHING)
        known = np.concatenate([winners[0], taken(stored, live)])
        of_group = np.concatenate([winners[1], window.groups[live]])
        names = np.concatenate([winners[2], window.addresses[live]])
        everyone = np.arange(len(known), dtype=np.int32)
        forest = plant(known, everyone, of_group, len(tiles.fitted.cutoffs))
        lists = nearest_unsorted(forest, points, groups, size, settings.ks[-1], settings.metric)
        lists, places = _compacted(lists, len(known))
        listed = forest.order[places]
        return lists, (taken(known, listed), of_group[listed], names[listed])

    winners: Located = (points[:0], groups[:0], ids[:0])
    for piece in tiles.pieces(ids, each + 16 * dimensions + 32):
        # Only the last piece's lists are wanted, so the others are freed before each search.
        lists = None
        lists, winners = among(piece, winners)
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
    """Join searches that each served some of `count` points."""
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


class TileBaseline:
    """Stored tiles as a Baseline, against which points can be scored."""

    def __init__(self, tiles: Tiles) -> None:
        self.tiles = tiles
        self.fitted: Fitted = tiles.fitted

    def around(self, points: Floats, groups: Index, size: Floats, with_lof: bool) -> Surroundings:
        parts = (Part.POINTS, Part.COPIES, Part.K_DISTANCE, Part.LRD)
        self.tiles.usual_parts = (*parts, Part.LOF) if with_lof else parts
        found = search(self.tiles, points, groups, size)
        resources().plan(found.nbytes, _SEARCHING)
        if with_lof:
            return Surroundings(*found, *self.tiles.gather(found.names, *parts, Part.LOF))
        points, copies, k_distance, lrd = self.tiles.gather(found.names, *parts)
        return Surroundings(*found, points, copies, k_distance, lrd, np.empty(0))
