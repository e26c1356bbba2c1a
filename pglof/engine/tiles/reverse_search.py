"""Find the stored locations that lie at some points, or whose lists those points would enter."""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, kernel
from pglof.engine.runtime.resources import released, resources
from pglof.engine.runtime.runs import Stretches
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.distances import squared_distance
from pglof.engine.search.tree import box_distance, enclose
from pglof.engine.tiles.addresses import MOST_SLOTS, NOWHERE, SLOT_BITS, SLOT_MASK
from pglof.engine.tiles.boxes import Bunches
from pglof.engine.tiles.directory import ENCLOSED, POINTS, REACH
from pglof.engine.tiles.tile_cache import Tiles

# Finding the distinct tiles among pairs of a point and a tile takes this much for each pair.
_PAIR_BYTES = 48


class TooWideError(Exception):
    """A change reaches so many tiles that a rebuild is cheaper."""


def locate(tiles: Tiles, points: Floats, groups: Index) -> Ints:
    """The address of the location at each point, or NOWHERE."""
    return _scan(tiles, POINTS, Bunches.of(points, groups))[1]


def reverse_neighbors(tiles: Tiles, points: Floats, groups: Index, addresses: Ints) -> Ints:
    """The addresses whose lists hold one of the points, or would; and perhaps a few more.

    Each point's own address is given, or NOWHERE. It is quickest if those are sorted.
    """
    return _scan(tiles, REACH, Bunches.of(points, groups, addresses >> SLOT_BITS))[0]


@released()
def _scan(tiles: Tiles, kind: int, bunches: Bunches) -> tuple[Ints, Ints]:
    """The addresses whose radius reaches a point, and the address at each point that is alone.

    The boxes of this kind only choose which tiles to read.
    """
    count, dimensions, budget = tiles.directory.usual_count, bunches.points.shape[1], resources()
    # Past this many scans of each tile, on average, a rebuild is the cheaper.
    passes = max(300, count // 2 if dimensions > 8 else 0)
    most = min(max(passes * count, 80_000), budget.room // _PAIR_BYTES)
    found = tiles.directory.holding(kind, bunches, most)
    if found is None:
        raise TooWideError
    ids, pairs = found
    budget.plan(_PAIR_BYTES * len(pairs) + MOST_SLOTS * len(ids), "searching the tiles")
    tiles.load(ids, *ENCLOSED)
    points, copies, radii = (tiles.held(ids, part) for part in ENCLOSED)
    reached = np.zeros((len(ids), MOST_SLOTS), np.bool_)
    twins = np.full(len(bunches.points), NOWHERE)

    def work(lo: int, hi: int) -> None:
        box = np.empty((1, 2 * dimensions))
        _reach(points, copies, radii, ids, bunches, pairs[lo:hi], box, reached, twins)

    in_parallel(work, len(pairs), bunches.grain(32768 // dimensions))
    places = np.flatnonzero(reached)
    return ids[places >> SLOT_BITS] << SLOT_BITS | places & SLOT_MASK, twins


@kernel
def _reach(
    points: Stretches,
    copies: Stretches,
    squared_radii: Stretches,
    ids: Ints,
    bunches: Bunches,
    pairs: Index,
    box: Floats,
    reached: Mask,
    twins: Ints,
) -> None:
    half = box.shape[1] // 2
    for pair in range(len(pairs)):
        first, tile = bunches.bounds[pairs[pair, 0]], pairs[pair, 1]
        queries = bunches.points[first : bunches.bounds[pairs[pair, 0] + 1]]
        enclose(queries, box[0, :half], box[0, half:])
        its_points = points.values[points.starts[tile] :]
        its_copies = copies.values[copies.starts[tile] :]
        its_radii = squared_radii.values[squared_radii.starts[tile] :]
        for slot in range(np.uint64(copies.sizes[tile])):
            point, radius = its_points[slot], its_radii[slot]
            if len(queries) > 1 and box_distance(box, 0, point, point) > radius:
                continue
            for at in range(len(queries)):
                square = squared_distance(queries[at], point)
                if square <= radius and its_copies[slot]:
                    reached[tile, slot] = True
                    if square == 0:
                        twins[first + at] = ids[tile] << SLOT_BITS | np.int64(slot)
                    break
