"""Apply added and removed rows to stored tiles, after Pokrajac, Lazarevic and Latecki (2007).

A change spreads in three rings. The first is the locations whose k-NN lists gain or lose a point.
The second adds those whose lrd reads a k-distance that changed. The third adds those whose LOF
reads an lrd that changed.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import spans, stacked
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import released, resources
from pglof.engine.search.locations import find_locations
from pglof.engine.search.tree import cells, plant, planting_bytes
from pglof.engine.tiles import tile_stages
from pglof.engine.tiles.packing import LAST_TILE, SLOT_BITS, SLOT_MASK, Part
from pglof.engine.tiles.small_groups import addresses_in, update_group_ks
from pglof.engine.tiles.tile_cache import Tiles, Window, by_tile
from pglof.engine.tiles.tile_search import Located, locate, reverse_neighbors
from pglof.engine.tiles.tile_stages import ScoreRows, points_at

_APPLYING = "applying the changes"


class Applied(NamedTuple):
    added_at: Ints  # The address of each added row.
    moved_from: Ints  # The old addresses of the locations in tiles that were split.
    moved_to: Ints
    vacated: Ints  # The addresses that no longer hold a location.
    scores: ScoreRows
    rows_changed: list[int]  # For each stage.
    seconds: list[float]


def apply(
    tiles: Tiles,
    removed: Ints,
    points: Floats,
    groups: Index,
    next_tile: Callable[[], int],
    tile_size: int,
) -> Applied:
    """Remove a row at each address in `removed`, add one at each point, and update the stages."""
    marks = [time.perf_counter()]
    # If this passes the limit, a rebuild follows, and malloc does not give back all that is freed.
    resources().leave_unused(0.35)
    resources().plan((len(removed) + len(points)) * (32 * points.shape[1] + 200), _APPLYING)
    found = find_locations(points, groups)
    points, groups = points[found.first_row], groups[found.first_row]
    addresses = locate(tiles, points, groups)
    new = addresses < 0

    # The locations that exist already, and how many rows each of them gains or loses.
    old, which = np.unique(np.concatenate([removed, addresses[~new]]), return_inverse=True)
    gains = np.concatenate([np.full(len(removed), -1), found.copies[~new]])
    gains = np.bincount(which, gains, len(old)).astype(np.int64)
    old, gains = old[gains != 0], gains[gains != 0]
    copies = tiles.get(Part.COPIES, old) + gains
    if (copies < 0).any():
        raise DamagedError

    # The first ring must be found before any tile changes. It holds every list that names a
    # location which changes or moves, or that would take in a new one.
    homes = _homes(tiles, points[new], groups[new], tile_size)
    split = Window(tiles.directory, homes.split).addresses
    stirred = points_at(tiles, np.union1d(old, split[tiles.get(Part.COPIES, split) > 0]))
    first = reverse_neighbors(
        tiles, np.concatenate([stirred[0], points[new]]), np.concatenate([stirred[1], groups[new]])
    )

    # The locations of a tile that is split are placed again, together with the new ones.
    tiles.put(Part.COPIES, old, copies)
    _vacate(tiles, old[copies == 0])
    moved_from = split[tiles.get(Part.COPIES, split) > 0]
    moving: Located = (*points_at(tiles, moved_from), tiles.get(Part.COPIES, moved_from))
    _vacate(tiles, moved_from)
    first = first[tiles.get(Part.COPIES, first) > 0]
    arriving: Located = (points[new], groups[new], found.copies[new])
    placed = _place(
        tiles,
        *stacked([moving, arriving]),
        homes=np.concatenate([np.full(len(moved_from), -1), homes.tiles]),
        next_tile=next_tile,
        tile_size=tile_size,
    )
    moved_to = placed[: len(moved_from)]
    was_moved = np.isin(addresses, moved_from)
    addresses[was_moved] = moved_to[np.searchsorted(moved_from, addresses[was_moved])]
    addresses[new] = placed[len(moved_from) :]
    vacated = np.setdiff1d(np.concatenate([old[copies == 0], moved_from]), placed)
    stale = np.unique(np.concatenate([old, moved_from, placed]) >> SLOT_BITS)
    tiles.relist(stale)

    first = np.union1d(first, placed)
    # A group that has grown or shrunk to another k is scored again whole.
    if (has_new_k := update_group_ks(tiles)).any():
        first = np.union1d(first, addresses_in(tiles, has_new_k))
    scores, counts = _spread(tiles, first, marks)
    if tiles.settings.contamination is None:
        stale = np.union1d(np.setdiff1d(stale, tiles.dropped), scores.address >> SLOT_BITS)
        tile_stages.count_outliers(tiles, stale.astype(np.int64))
    else:
        tile_stages.update_cutoffs(tiles)
    seconds = np.diff([*marks, time.perf_counter()]).tolist()
    return Applied(addresses[found.of_row], moved_from, moved_to, vacated, scores, counts, seconds)


@released()
def remove_locations(tiles: Tiles, points: Floats, groups: Index) -> bool:
    """Remove all the rows at each of these points. Gives whether there were any."""
    addresses = np.sort(locate(tiles, points, groups))
    if len(addresses := addresses[addresses >= 0]):
        rows = np.repeat(addresses, tiles.get(Part.COPIES, addresses))
        # Nothing is added, so no tile is made or cut.
        apply(tiles, rows, points[:0], groups[:0], lambda: LAST_TILE, SLOT_MASK)
    return bool(len(addresses))


def _spread(tiles: Tiles, first: Ints, marks: list[float]) -> tuple[ScoreRows, list[int]]:
    """Update each stage in its ring. Gives the new scores, and the rows changed in each stage."""

    def widened(ring: Ints, changed: Ints) -> Ints:
        with released():
            reached = reverse_neighbors(tiles, *points_at(tiles, changed))
        resources().plan(32 * (len(ring) + len(reached)), _APPLYING)
        return np.union1d(ring, reached)

    tiles.load(tiles.window(first), *Part)
    named = tile_stages.update_lists(tiles, first)
    marks.append(time.perf_counter())
    new_k_distance = first[tile_stages.update_k_distance(tiles, first, named)]
    marks.append(time.perf_counter())
    second = widened(first, new_k_distance)
    new_lrd = second[tile_stages.update_lrd(tiles, second)]
    marks.append(time.perf_counter())
    third = widened(second, new_lrd)
    differs, scores = tile_stages.update_lof(tiles, third)
    changed = (first, new_k_distance, new_lrd, third[differs])
    return scores, [int(scores.copies[np.searchsorted(third, ring)].sum()) for ring in changed]


class _Homes(NamedTuple):
    tiles: Ints  # The nearest tile of each new location; -1 where it goes into a new tile.
    split: Ints  # Tiles that would grow past twice the size, and are cut anew instead.


@released()
def _homes(tiles: Tiles, points: Floats, groups: Index, tile_size: int) -> _Homes:
    nearest = tiles.directory.by_points.nearest(points, groups, np.full(len(points), np.inf), 1)[1]
    homes = np.append(tiles.directory.ids, -1)[nearest]
    ids, arrivals = np.unique(homes[homes >= 0], return_counts=True)
    window = Window(tiles.directory, ids)
    tiles.load(window, *Part)
    live = np.append(0, np.cumsum(tiles.joined(window, Part.COPIES) > 0))[window.bounds]
    split = ids[np.diff(live) + arrivals > 2 * tile_size]
    return _Homes(np.where(np.isin(homes, split), -1, homes), split)


def _vacate(tiles: Tiles, addresses: Ints) -> None:
    tiles.put(Part.COPIES, addresses, np.zeros(len(addresses), np.int64))
    tiles.put(Part.LOF, addresses, np.full(len(addresses), np.nan))


@released()
def _place(
    tiles: Tiles, *locations: np.ndarray, homes: Ints, next_tile: Callable[[], int], tile_size: int
) -> Ints:
    """Put locations into free slots of their home tiles, or into new ones. Gives addresses."""
    points, groups, copies = locations
    dimensions = points.shape[1]
    resources().plan(len(points) * (16 * dimensions + planting_bytes(dimensions)), _APPLYING)
    addresses = np.empty(len(points), np.int64)
    housed = np.flatnonzero(homes >= 0)
    housed = housed[np.argsort(homes[housed], kind="stable")]
    window = tiles.window(homes[housed] << SLOT_BITS)
    taken_slots, slots = tiles.joined(window, Part.COPIES), window.slots.copy()
    for at, (tile, stretch, _) in enumerate(by_tile(homes[housed] << SLOT_BITS)):
        count = stretch.stop - stretch.start
        free = np.flatnonzero(taken_slots[window.bounds[at] : window.bounds[at + 1]] == 0)
        free = np.append(free, slots[at] + np.arange(count))[:count]
        addresses[housed[stretch]] = (tile << SLOT_BITS) + free
        slots[at] = max(slots[at], free[-1] + 1)
    grown = slots > window.slots
    resized = [(window.tiles[grown], slots[grown], window.tile_groups[grown])]

    if len(homeless := np.flatnonzero(homes < 0).astype(np.int32)):
        forest = plant(points, homeless, groups[homeless], len(tiles.fitted.cutoffs))
        bounds = cells(forest, tile_size)
        ids = next_tile() + np.arange(len(bounds) - 1)
        if ids[0] <= tiles.directory.ids.max(initial=-1) or ids[-1] > LAST_TILE:
            raise DamagedError
        addresses[homeless[forest.order]] = spans(ids << SLOT_BITS, np.diff(bounds))
        resized.append((ids, np.diff(bounds), forest.groups[bounds[:-1]]))
    tiles.resize(*stacked(resized))
    order = np.argsort(addresses)
    tiles.put(Part.POINTS, addresses[order], points[order])
    tiles.put(Part.COPIES, addresses[order], copies[order])
    return addresses
