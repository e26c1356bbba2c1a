"""The directory of tiles: where each lies, and how far its neighbourhoods reach."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pglof.engine.runtime.damage import DamagedError, check_groups, check_width
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, allocating_kernel, kernel, step
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.tree import box_distance
from pglof.engine.tiles.packing import LAST_TILE, MOST_ROWS, SLOT_MASK

# A tile's entry is a row of floats. After the first four columns come two boxes, from column BOXES
# on. The first box encloses the tile's points, and the second encloses their neighbourhoods.
ID, SLOTS, ROWS, OUTLIERS, BOXES = range(5)
# The lowest and highest valid value of each of the first four columns.
_RANGES = {
    ID: (0, LAST_TILE),
    SLOTS: (1, SLOT_MASK),
    ROWS: (0, MOST_ROWS),
    OUTLIERS: (0, MOST_ROWS),
}


def entry_width(dimensions: int) -> int:
    return BOXES + 4 * dimensions


class Directory:
    """The tiles' entries, sorted by id. Boxes never change: `updated` returns a new Directory."""

    def __init__(self, entries: Floats, groups: Index) -> None:
        order = np.argsort(entries[:, ID], kind="stable")
        self.entries, self.groups = entries.take(order, axis=0), groups[order]
        # A damaged value must not cause a warning here, because `check` reports it.
        with np.errstate(invalid="ignore"):
            self.ids: Ints = self.entries[:, ID].astype(np.int64)
            self.slots: Ints = self.entries[:, SLOTS].astype(np.int64)
        self.dimensions: int = (entries.shape[1] - BOXES) // 4

    def check(self, group_count: int) -> None:
        """Refuse stored entries that no build could have written.

        The boxes are not checked, because a search is safe whatever they hold.
        """
        check_groups(self.groups, group_count)
        for column, (least, most) in _RANGES.items():
            values = self.entries[:, column].copy()
            if len(values) and not least <= values.min() <= values.max() <= most:
                raise DamagedError
        if (self.ids[1:] == self.ids[:-1]).any():
            raise DamagedError

    def updated(self, tiles: Ints, entries: Floats, groups: Index) -> Directory:
        """A new directory in which `entries` replace the entries of `tiles`."""
        kept = ~np.isin(self.ids, tiles)
        return Directory(
            np.concatenate([self.entries.compress(kept, axis=0), entries]),
            np.concatenate([self.groups[kept], groups]),
        )

    def copy(self) -> Directory:
        return Directory(self.entries, self.groups)

    def differences(self, before: Directory, page: int) -> tuple[Floats, Index, Ints]:
        """Find the pages that differ from `before`. A page is a run of `page` ids in one group.

        Returns the entries now on those pages, their groups, and each page's (group, page number).
        """
        at = np.searchsorted(before.ids, self.ids).clip(0, max(len(before.ids) - 1, 0))
        same = np.zeros(len(self.ids), np.bool_)
        if len(before.ids):
            same = (before.entries.take(at, axis=0) == self.entries).all(axis=1)
        kept = np.zeros(len(before.ids), np.bool_)
        kept[at[same]] = True
        # Each key holds a group in its high 32 bits, and a page number in its low 32 bits.
        old, new = ((d.groups.astype(np.int64) << 32) + d.ids // page for d in (before, self))
        pages = np.union1d(old[~kept], new[~same])
        inside = np.isin(new, pages)
        return self.entries[inside], self.groups[inside], np.column_stack(np.divmod(pages, 1 << 32))

    @cached_property
    def by_points(self) -> Boxes:
        return Boxes(self.entries, BOXES, self.dimensions, self.groups)

    @cached_property
    def by_reach(self) -> Boxes:
        return Boxes(self.entries, BOXES + 2 * self.dimensions, self.dimensions, self.groups)


def make_entries(tiles: Ints, bounds: Ints, points: Floats, copies: Ints, radii: Floats) -> Floats:
    """Make the entries of tiles whose slots lie end to end in the arrays, divided at `bounds`.

    OUTLIERS is left at 0.
    """
    entries = np.zeros((len(tiles), entry_width(points.shape[1])))
    entries[:, ID], entries[:, SLOTS] = tiles, np.diff(bounds)
    _enclose(bounds, points, copies, radii, entries)
    return entries


class Boxes:
    """A binary tree over boxes, which keeps them in their given order.

    Tiles are cut from a k-d tree, so tiles that are close in that order are mostly close in space.
    """

    def __init__(self, entries: Floats, first: int, dimensions: int, groups: Index) -> None:
        """Each entry's box starts in its column `first`."""
        self.count, self.dimensions = len(entries), dimensions
        leaves = 1 << max(self.count - 1, 0).bit_length()
        self.nodes = np.empty((2 * leaves, 2 * dimensions))
        self.groups = np.empty((2 * leaves, 2), np.int32)
        _join(entries, first, groups, self.nodes, self.groups)

    def nearest(
        self, points: Floats, groups: Index, limits: Floats, most: int, skip: Mask | None = None
    ) -> tuple[Mask, Index]:
        """Find each point's `most` nearest boxes in its group, within a squared limit.

        Returns a mask of the boxes that any point found, and each point's nearest box or -1.
        """
        check_width(points, self.dimensions)
        marks, first = np.zeros(self.count, np.bool_), np.empty(len(points), np.int32)
        query = (points, groups, limits, most, np.zeros_like(marks) if skip is None else skip)
        nowhere = np.empty((0, 2), np.int32)
        in_parallel(
            lambda lo, hi: _visit(self.nodes, self.groups, *query, marks, first, nowhere, lo, hi),
            len(points),
            max(1, (1 << 15) // (min(most, self.count + 1) * points.shape[1])),
        )
        return marks, first

    def holding(self, points: Floats, groups: Index, most: int) -> Index | None:
        """The (point, box) pairs in which the box holds the point, or None if over `most`."""
        check_width(points, self.dimensions)
        marks, first = np.zeros(self.count, np.bool_), np.empty(len(points), np.int32)
        query = (points, groups, np.zeros(len(points)), self.count, np.zeros_like(marks))
        found: list[Index] = [np.empty((0, 2), np.int32)]
        counts: list[int] = []

        def work(lo: int, hi: int) -> None:
            def visit(pairs: Index) -> int:
                return _visit(self.nodes, self.groups, *query, marks, first, pairs, lo, hi)

            if sum(counts) > most:
                return
            # Guess at 16 boxes for each point, and search again if there turn out to be more.
            pairs = np.empty((16 * (hi - lo), 2), np.int32)
            counts.append(count := visit(pairs))
            if count > len(pairs) and sum(counts) <= most:
                visit(pairs := np.empty((count, 2), np.int32))
            found.append(pairs[:count])

        in_parallel(work, len(points), 1024)
        return np.concatenate(found) if sum(counts) <= most else None


@kernel
def _enclose(bounds: Ints, points: Floats, copies: Ints, radii: Floats, entries: Floats) -> None:
    dimensions = points.shape[1]
    for tile in range(len(entries)):
        boxes = entries[tile, BOXES:]
        # Both boxes start empty, with the low corner at infinity and the high one at -infinity.
        for at in range(len(boxes)):
            boxes[at] = -np.inf if at // dimensions % 2 else np.inf
        for slot in range(bounds[tile], bounds[tile + 1]):
            if copies[slot]:
                entries[tile, ROWS] += copies[slot]
                radius = np.sqrt(max(radii[slot], 0.0))
                for low in range(dimensions):
                    value, high = points[slot, low], dimensions + low
                    boxes[low], boxes[high] = min(boxes[low], value), max(boxes[high], value)
                    far_low, far_high = 2 * dimensions + low, 2 * dimensions + high
                    boxes[far_low] = min(boxes[far_low], value - radius)
                    boxes[far_high] = max(boxes[far_high], value + radius)


@kernel
def _join(entries: Floats, first: int, of_entry: Index, nodes: Floats, groups: Index) -> None:
    """Give each node its box, and its lowest and highest group.

    The children of node n are 2n and 2n + 1. Leaves past the last entry get an empty box and an
    empty range of groups.
    """
    half, leaves = nodes.shape[1] // 2, len(nodes) // 2
    for leaf in range(leaves):
        real = leaf < len(entries)
        groups[leaves + leaf, 0] = of_entry[leaf] if real else 2**31 - 1
        groups[leaves + leaf, 1] = of_entry[leaf] if real else -1
        for at in range(2 * half):
            spare = np.inf if at < half else -np.inf
            nodes[leaves + leaf, at] = entries[leaf, first + at] if real else spare
    for node in range(leaves - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        groups[node, 0] = min(groups[left, 0], groups[right, 0])
        groups[node, 1] = max(groups[left, 1], groups[right, 1])
        for low in range(half):
            nodes[node, low] = min(nodes[left, low], nodes[right, low])
            nodes[node, half + low] = max(nodes[left, half + low], nodes[right, half + low])


@step
def _push(keys: Floats, items: Ints, size: int, key: float, item: int) -> None:
    at = size
    while at and keys[(at - 1) // 2] >= key:
        keys[at], items[at] = keys[(at - 1) // 2], items[(at - 1) // 2]
        at = (at - 1) // 2
    keys[at], items[at] = key, item


@step
def _pop(keys: Floats, items: Ints, size: int) -> int:
    """Remove and return the item with the smallest key. `size` is the heap's size afterwards."""
    least, key, item, at = items[0], keys[size], items[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at], items[at], at = keys[child], items[child], child
    keys[at], items[at] = key, item
    return int(least)


@allocating_kernel
def _visit(
    nodes: Floats,
    spans: Index,
    points: Floats,
    groups: Index,
    limits: Floats,
    most: int,
    skip: Mask,
    marks: Mask,
    first: Index,
    pairs: Index,
    lo: int,
    hi: int,
) -> int:
    heap = (np.empty(len(nodes)), np.empty(len(nodes), np.int64))
    return _best_first(
        nodes, spans, points, groups, limits, most, skip, marks, first, pairs, lo, hi, heap
    )


@kernel
def _best_first(
    nodes: Floats,
    spans: Index,
    points: Floats,
    groups: Index,
    limits: Floats,
    most: int,
    skip: Mask,
    marks: Mask,
    first: Index,
    pairs: Index,
    lo: int,
    hi: int,
    heap: tuple[Floats, Ints],
) -> int:
    """Visit boxes nearest first. Returns the number of hits, and lists all that fit in `pairs`."""
    (keys, items), leaves, total = heap, len(nodes) // 2, 0
    for query in range(lo, hi):
        point, size, hits, children = points[query], 0, 0, (1, 2)
        first[query] = -1
        while hits < most:
            for child in range(*children):
                if spans[child, 0] <= groups[query] <= spans[child, 1]:
                    distance = box_distance(nodes, child, point, point)
                    if distance <= limits[query]:
                        _push(keys, items, size, distance, child)
                        size += 1
            if not size:
                break
            size -= 1
            node = _pop(keys, items, size)
            children = (2 * node, 2 * node + 2) if node < leaves else (0, 0)
            if node >= leaves and not skip[node - leaves]:
                if not hits:
                    first[query] = node - leaves
                if not marks[node - leaves]:
                    marks[node - leaves] = True
                if total < len(pairs):
                    pairs[total, 0], pairs[total, 1] = query, node - leaves
                hits += 1
                total += 1
    return total
