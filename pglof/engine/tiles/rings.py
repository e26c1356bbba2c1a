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
from pglof.engine.runtime.indexing import distinct, places_in, stacked
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import released, resources
from pglof.engine.search.locations import find_locations
from pglof.engine.tiles import tile_stages
from pglof.engine.tiles.addresses import LAST_TILE, MOST_SLOTS, NOWHERE, SLOT_BITS, Window, tiles_of
from pglof.engine.tiles.housing import rehouse
from pglof.engine.tiles.outliers import Outliers, outliers_in, update_cutoffs
from pglof.engine.tiles.parts import LISTS, Part
from pglof.engine.tiles.reverse_search import locate, reverse_neighbors
from pglof.engine.tiles.small_groups import addresses_in, update_group_ks
from pglof.engine.tiles.tile_cache import Tiles
from pglof.engine.tiles.tile_lists import no_lists, write_lists
from pglof.engine.tiles.tile_stages import points_at

_APPLYING = "applying the changes"


class Applied(NamedTuple):
    added_at: Ints  # The address of each added row.
    moved_from: Ints  # The old addresses of the locations in tiles that were split.
    moved_to: Ints
    outliers: Outliers  # Of every tile in which they may have changed.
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
    tiles.usual_parts = tiles.form.parts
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
    arriving, gone = (points[new], groups[new], found.copies[new]), old[copies == 0]
    moved_from, placed = _addresses(tiles, gone, *arriving[:2], next_tile, tile_size)
    stirred = distinct(old, moved_from)
    sources = [(*points_at(tiles, stirred), stirred), (*arriving[:2], addresses[new])]
    first = reverse_neighbors(tiles, *stacked(sources))

    tiles.put(old, {Part.COPIES: copies})
    moving = (*points_at(tiles, moved_from), tiles.get(Part.COPIES, moved_from))
    vacated = distinct(gone, moved_from)
    _vacate(tiles, vacated)
    _place(tiles, placed, *stacked([moving, arriving]))
    moved_to = placed[: len(moved_from)]
    moves = places_in(moved_from, addresses)
    addresses[moves >= 0] = moved_to[moves[moves >= 0]]
    addresses[new] = placed[len(moved_from) :]
    stale = tiles_of(np.concatenate([stirred, placed]))
    tiles.relist(stale)

    first = distinct(first[places_in(vacated, first) < 0], placed)
    # A group that has grown or shrunk to another k is scored again whole.
    if (has_new_k := update_group_ks(tiles)).any():
        first = distinct(first, addresses_in(tiles, tiles.directory.tiles_in(has_new_k)[0]))
    rescored, counts = _spread(tiles, first, marks)
    if tiles.settings.contamination is None:
        outliers = outliers_in(tiles, distinct(stale, rescored >> SLOT_BITS))
    else:
        outliers = update_cutoffs(tiles)
    seconds = np.diff([*marks, time.perf_counter()]).tolist()
    return Applied(addresses[found.of_row], moved_from, moved_to, outliers, counts, seconds)


@released()
def remove_locations(tiles: Tiles, points: Floats, groups: Index) -> bool:
    """Remove all the rows at each of these points. Gives whether there were any."""
    addresses = np.sort(locate(tiles, points, groups))
    if len(addresses := addresses[addresses >= 0]):
        rows = np.repeat(addresses, tiles.get(Part.COPIES, addresses))
        # Nothing is added, so no tile is made or cut.
        apply(tiles, rows, points[:0], groups[:0], lambda: LAST_TILE, MOST_SLOTS)
    return bool(len(addresses))


def _spread(tiles: Tiles, first: Ints, marks: list[float]) -> tuple[Ints, list[int]]:
    """Update each stage in its ring. Gives the last ring, and the rows changed in each stage."""

    def widened(ring: Ints, changed: Ints) -> Ints:
        with released():
            reached = reverse_neighbors(tiles, *points_at(tiles, changed), changed)
        resources().plan(32 * (len(ring) + len(reached)), _APPLYING)
        return distinct(ring, reached)

    named = tile_stages.update_lists(tiles, first)
    marks.append(time.perf_counter())
    new_k_distance = first[tile_stages.update_k_distance(tiles, first, named)]
    marks.append(time.perf_counter())
    second = widened(first, new_k_distance)
    new_lrd = second[tile_stages.update_lrd(tiles, second)]
    marks.append(time.perf_counter())
    third = widened(second, new_lrd)
    new_lof = third[tile_stages.update_lof(tiles, third)]
    copies, changed = tiles.get(Part.COPIES, third), (first, new_k_distance, new_lrd, new_lof)
    return third, [int(copies[third.searchsorted(ring)].sum()) for ring in changed]


@released()
def _addresses(
    tiles: Tiles,
    gone: Ints,
    points: Floats,
    groups: Index,
    next_tile: Callable[[], int],
    tile_size: int,
) -> tuple[Ints, Ints]:
    """Decide where new locations go, given the addresses that are `gone`.

    Gives the locations that must move to make room, and the new addresses of those and of the new.
    """

    def unused_id() -> int:
        if (tile := next_tile()) <= tiles.directory.last_id:
            raise DamagedError
        return tile

    if not len(points):
        return gone[:0], gone[:0]
    ids, homes = tiles.directory.nearest(points, groups, np.full(len(points), np.inf), 1)
    tiles.load(ids, *tiles.form.parts)
    staying = addresses_in(tiles, ids)
    staying = staying[places_in(gone, staying) < 0]
    resources().plan((len(staying) + len(points)) * (16 * points.shape[1] + 80), _APPLYING)
    stay = (*points_at(tiles, staying), staying >> SLOT_BITS, staying)
    points, groups, homes, before = stacked(
        [stay, (points, groups, homes, np.full_like(homes, NOWHERE))]
    )
    after = rehouse(points, groups, homes, before, tile_size, unused_id)
    differs = after != before
    return staying[differs[: len(staying)]], after[differs]


def _vacate(tiles: Tiles, addresses: Ints) -> None:
    """The points stay, because clearing them would be one more row to write."""
    if len(addresses):
        parts = [part for part in tiles.form.parts if part not in (Part.POINTS, *LISTS)]
        tiles.put(addresses, {part: tiles.form.blank(part, len(addresses)) for part in parts})
        write_lists(tiles, addresses, no_lists(len(addresses)))


def _place(tiles: Tiles, addresses: Ints, *locations: np.ndarray) -> None:
    """Put points, with their groups and copies, at addresses that are free or do not exist yet."""
    if not len(addresses):
        return
    points, groups, copies = locations
    order = addresses.argsort()
    needed = Window.around(addresses[order], groups[order])
    exists = needed.tiles <= tiles.directory.last_id
    tiles.grow(needed.tiles[exists], needed.slots[exists])
    if not exists.all():
        tiles.create(needed.at(~exists))
    tiles.put(addresses, {Part.POINTS: points, Part.COPIES: copies})
