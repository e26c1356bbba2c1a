"""Give new locations their addresses, and move as few of the others as possible."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import distinct, places_in, spans
from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.search.tree import cells, plant, planting_bytes
from pglof.engine.tiles.addresses import LAST_TILE, NOWHERE, SLOT_BITS


def rehouse(
    points: Floats,
    groups: Index,
    homes: Ints,
    addresses: Ints,
    tile_size: int,
    next_tile: Callable[[], int],
) -> Ints:
    """The address of each location of some tiles, and of each that arrives from NOWHERE.

    A home is the tile that a location is in or nearest to, or -1 where its group has no tile. An
    arrival takes a free slot at home, unless that tile is cut anew.
    """
    result = addresses.copy()
    moving, sizes = recut(points, groups, homes, tile_size)
    if len(moving):
        ids = next_tile() + np.arange(len(sizes))
        if ids[-1] > LAST_TILE:
            raise DamagedError
        result[moving] = spans(ids << SLOT_BITS, sizes)
    arrivals = np.flatnonzero(result == NOWHERE)
    arrivals = arrivals[homes[arrivals].argsort(kind="stable")]
    free = homes[arrivals] << SLOT_BITS
    if len(free):
        _find_free(np.sort(addresses), free)
    result[arrivals] = free
    return result


def recut(points: Floats, groups: Index, homes: Ints, size: int) -> tuple[Ints, Ints]:
    """Cut up each home that has over twice `size` points, and each group's points of home -1.

    Gives those points, cell after cell, and the size of each cell, which is at most `size`.
    """
    ids = distinct(homes)
    crowded = ids[(np.bincount(places_in(ids, homes)) > 2 * size) | (ids < 0)]
    if not len(crowded):
        return crowded, crowded
    moving = np.flatnonzero(places_in(crowded, homes) >= 0)
    resources().require(len(moving) * planting_bytes(points.shape[1]), "cutting tiles")
    # Each home gets a tree of its own, so that no cell joins points of homes that are far apart.
    origins = np.where(homes[moving] < 0, -1 - groups[moving], homes[moving])
    trees = distinct(origins)
    of_tree = trees.searchsorted(origins).astype(np.int32)
    forest = plant(points, moving.astype(np.int32), of_tree, len(trees))
    return moving[forest.order], np.diff(cells(forest, size))


@kernel
def _find_free(taken: Ints, addresses: Ints) -> None:
    """Raise each address to the first that is neither taken nor an earlier one. Both are sorted."""
    at, previous = 0, NOWHERE
    for item in range(len(addresses)):
        address = max(addresses[item], previous + 1)
        while at < len(taken) and taken[at] <= address:
            address += taken[at] == address
            at += 1
        addresses[item] = previous = address
