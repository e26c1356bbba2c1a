"""A tree over boxes, which finds those that are near a point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import LARGEST
from pglof.engine.runtime.damage import check_width
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, allocating_kernel, kernel, step
from pglof.engine.runtime.simd import lowest_bit
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.tree import box_distance, enclose, plant

Tree = tuple[Floats, Index, Index]  # Each node's box and span of groups, and each leaf's box.
# The points of one piece of work have about this many numbers.
_PIECE = 1 << 14


class Bunches(NamedTuple):
    """Points in runs that lie close together, so that one look at a box can serve a whole run."""

    points: Floats
    groups: Index
    bounds: Ints

    @classmethod
    def of(cls, points: Floats, groups: Index, homes: Ints | None = None) -> Bunches:
        """Adjacent points of one home tile form a bunch. A point with none, or -1, is alone."""
        is_bound = np.ones(len(points) + 1, np.bool_)
        if homes is not None:
            is_bound[1:-1] = (homes[1:] != homes[:-1]) | (homes[1:] < 0)
        return cls(points, groups, np.flatnonzero(is_bound))

    def grain(self, points: int) -> int:
        """How many bunches have about this many points."""
        return 1 + points * (len(self.bounds) - 1) // max(len(self.points), 1)


def centres(boxes: Floats) -> Floats:
    """A box is a row: its lowest corner, then its highest. A damaged one still gets a centre."""
    low, high = np.split(np.nan_to_num(boxes).clip(-LARGEST, LARGEST), 2, axis=1)
    middle: Floats = (low + high) / 2
    return middle


def tree_order(boxes: Floats, groups: Index) -> Index:
    """An order in which boxes that are close in space are close together."""
    everyone = np.arange(len(boxes), dtype=np.int32)
    return plant(centres(boxes), everyone, groups, int(groups.max(initial=0)) + 1).order


class Boxes:
    """A binary tree whose leaves are the boxes in some order. Any order gives the same answers."""

    def __init__(self, boxes: Floats, groups: Index, order: Index) -> None:
        self.count, self.dimensions = len(boxes), boxes.shape[1] // 2
        leaves = 1 << max(self.count - 1, 0).bit_length()
        nodes, spans = np.empty((2 * leaves, boxes.shape[1])), np.empty((2 * leaves, 2), np.int32)
        _join(boxes.take(order, axis=0), groups[order], nodes, spans)
        self._tree = (nodes, spans, order)

    def nearest(
        self, points: Floats, groups: Index, limits: Floats, most: int, skip: Mask | None = None
    ) -> tuple[Mask, Index]:
        """Find each point's `most` nearest boxes in its group, within a squared limit.

        Returns a mask of the boxes that any point found, and each point's nearest box or -1.
        """
        check_width(points, self.dimensions)
        marks, first = np.zeros(self.count, np.bool_), np.empty(len(points), np.int32)
        skipped = np.zeros_like(marks) if skip is None else skip
        in_parallel(
            lambda lo, hi: _visit(
                *self._tree, points, groups, limits, most, skipped, marks, first, lo, hi
            ),
            len(points),
            max(1, (1 << 15) // (min(most, self.count + 1) * points.shape[1])),
        )
        return marks, first

    def any_near(self, bunches: Bunches, limits: Floats, skip: Mask) -> Mask:
        """Whether a box of its group, other than those to skip, is within each point's limit."""
        check_width(bunches.points, self.dimensions)
        is_near = np.zeros(len(limits), np.bool_)

        def work(lo: int, hi: int) -> None:
            corners = np.empty((2, self.dimensions))
            _mark_near(self._tree, bunches, limits, skip, corners, is_near, lo, hi)

        in_parallel(work, len(bunches.bounds) - 1, bunches.grain(_PIECE // self.dimensions))
        return is_near

    def holding(self, bunches: Bunches, most: int) -> Index | None:
        """The (bunch, box) pairs in which the box holds a point. None past `most` such points."""
        check_width(bunches.points, self.dimensions)
        found: list[Index] = [np.empty((0, 2), np.int32)]
        held: list[int] = []

        def work(lo: int, hi: int) -> None:
            if sum(held) > most:
                return
            # Guess at 8 boxes for each bunch, and search again if there turn out to be more.
            pairs, corners = np.empty((8 * (hi - lo), 2), np.int32), np.empty((2, self.dimensions))
            count, points = _list_holding(self._tree, bunches, corners, pairs, lo, hi)
            held.append(points)
            if count > len(pairs) and sum(held) <= most:
                pairs = np.empty((count, 2), np.int32)
                _list_holding(self._tree, bunches, corners, pairs, lo, hi)
            found.append(pairs[:count])

        in_parallel(work, len(bunches.bounds) - 1, bunches.grain(_PIECE // self.dimensions))
        return np.concatenate(found) if sum(held) <= most else None


@kernel
def _join(boxes: Floats, of_box: Index, nodes: Floats, groups: Index) -> None:
    """Give each node its box, and its lowest and highest group.

    The children of node n are 2n and 2n + 1. Leaves past the last box get an empty box and an
    empty range of groups.
    """
    half, leaves = nodes.shape[1] // 2, len(nodes) // 2
    for leaf in range(leaves):
        real = leaf < len(boxes)
        groups[leaves + leaf, 0] = of_box[leaf] if real else 2**31 - 1
        groups[leaves + leaf, 1] = of_box[leaf] if real else -1
        for at in range(2 * half):
            spare = np.inf if at < half else -np.inf
            nodes[leaves + leaf, at] = boxes[leaf, at] if real else spare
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
    order: Index,
    points: Floats,
    groups: Index,
    limits: Floats,
    most: int,
    skip: Mask,
    marks: Mask,
    first: Index,
    lo: int,
    hi: int,
) -> None:
    heap = (np.empty(len(nodes)), np.empty(len(nodes), np.int64))
    _best_first(nodes, spans, order, points, groups, limits, most, skip, marks, first, lo, hi, heap)


@kernel
def _best_first(
    nodes: Floats,
    spans: Index,
    order: Index,
    points: Floats,
    groups: Index,
    limits: Floats,
    most: int,
    skip: Mask,
    marks: Mask,
    first: Index,
    lo: int,
    hi: int,
    heap: tuple[Floats, Ints],
) -> None:
    """Visit boxes nearest first."""
    (keys, items), leaves = heap, len(nodes) // 2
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
            if node >= leaves and not skip[order[node - leaves]]:
                box = order[node - leaves]
                if not hits:
                    first[query] = box
                if not marks[box]:
                    marks[box] = True
                hits += 1


@step
def _next_leaf(tree: Tree, node: int, corners: Floats, group: int, limit: float) -> int:
    """The first leaf from this node on that is within the limit of a box, or else 0."""
    nodes, spans, _ = tree
    low, high = corners[0], corners[1]
    while node:
        in_group = (spans[np.uint64(node), 0] <= group) & (group <= spans[np.uint64(node), 1])
        if not in_group & (box_distance(nodes, node, low, high) <= limit):
            node = _across(node)
        elif node < len(nodes) // 2:
            node *= 2
        else:
            break
    return node


@step
def _across(node: int) -> int:
    """Go up past every right child, and then across. The root has nothing across from it."""
    node = (node + 1) >> lowest_bit(node + 1)
    return 0 if node == 1 else node


@kernel
def _mark_near(
    tree: Tree,
    bunches: Bunches,
    limits: Floats,
    skip: Mask,
    corners: Floats,
    is_near: Mask,
    lo: int,
    hi: int,
) -> None:
    (nodes, _, order), (points, groups, bounds) = tree, bunches
    for bunch in range(lo, hi):
        first, end, limit = bounds[bunch], bounds[bunch + 1], 0.0
        enclose(points[first:end], corners[0], corners[1])
        for at in range(first, end):
            limit = max(limit, limits[at])
        node, left = _next_leaf(tree, 1, corners, groups[first], limit), end - first
        while node:
            if not skip[order[node - len(nodes) // 2]]:
                for at in range(first, end):
                    point = points[at]
                    if not is_near[at] and box_distance(nodes, node, point, point) <= limits[at]:
                        is_near[at] = True
                        left -= 1
            node = _next_leaf(tree, _across(node), corners, groups[first], limit) if left else 0


@kernel
def _list_holding(
    tree: Tree, bunches: Bunches, corners: Floats, pairs: Index, lo: int, hi: int
) -> tuple[int, int]:
    """Lists all the pairs that fit. Gives their number, and that of the points held in them."""
    (nodes, _, order), (points, groups, bounds) = tree, bunches
    count = held = 0
    for bunch in range(lo, hi):
        own, group = points[bounds[bunch] : bounds[bunch + 1]], groups[bounds[bunch]]
        enclose(own, corners[0], corners[1])
        node = _next_leaf(tree, 1, corners, group, 0.0)
        while node:
            before = held
            for at in range(len(own)):
                held += box_distance(nodes, node, own[at], own[at]) == 0
            if held > before and count < len(pairs):
                pairs[count, 0], pairs[count, 1] = bunch, order[node - len(nodes) // 2]
            count += held > before
            node = _next_leaf(tree, _across(node), corners, group, 0.0)
    return count, held
