"""Nearest neighbours by products of rounded points: the fast way where a tree stops pruning.

Points are rounded about the middle of each block of queries, where the rounding is finest. Whatever
a rough distance cannot rule out is measured exactly.
"""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints, allocating_kernel, kernel, step
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.simd import CEILING, NORM, ROWS, STRIP, lowest_bit, multiply
from pglof.engine.search.distances import squared_distances
from pglof.engine.search.pair_search import record_sure, shortlist_bytes, shortlists_of
from pglof.engine.search.shortlist import Lists, Overflow, offer, record, width_for
from pglof.engine.search.strips import Singles, Strips, blank_strips, ceiling, fill_strip, unit_for
from pglof.engine.search.tree import AXIS, DEPTH, HI, LO, RIGHT, Forest, box_distance, enclose

# So many queries search together. They skip or read subtrees of at most _BLOCK points.
_QUERIES, _BLOCK = 256, 768
# Wide points are costly to round and seldom skipped, so more of their queries go together, as long
# as that makes no more products than this.
_WIDE, _MORE_QUERIES, _MOST_PRODUCTS = 64, 1024, 1 << 34


class ProductSearch:
    """Takes the place of `search_tree`, for the queries that it was made for."""

    def __init__(self, forest: Forest, queries: Floats, sizes: Floats, k: int) -> None:
        self._shortlists, self._together = None, _QUERIES
        if queries.shape[1] >= _WIDE and queries is not forest.points:
            brief = _MOST_PRODUCTS // max(forest.points.size, 1)
            shared = len(queries) // (2 * resources().threads)
            self._together = max(_QUERIES, min(_MORE_QUERIES, brief, shared))
        self._limits, self._is_open = np.full(len(queries), np.inf), np.ones(len(queries), np.bool_)
        if queries is forest.points and 0 < shortlist_bytes(forest, k) < resources().room:
            self._shortlists = found = shortlists_of(forest, sizes, k)
            self._limits, self._is_open = found.limits, found.is_in_doubt

    def cuts(self, grain: int) -> Ints:
        """Where each piece of work starts: after `grain` queries, or a block of open ones."""
        together = self._together
        return np.union1d(
            np.arange(0, len(self._is_open), max(grain // together, 1) * together),
            np.flatnonzero(self._is_open)[together::together],
        )

    def __call__(
        self,
        forest: Forest,
        queries: Floats,
        groups: Index,
        sizes: Floats,
        k: int,
        lists: Lists,
        overflow: Overflow,
        lo: int,
        hi: int,
    ) -> int:
        if self._shortlists:
            record_sure(self._shortlists, k, lists, overflow, lo, hi)
        asking = lo + np.flatnonzero(self._is_open[lo:hi])
        _search(forest, queries, groups, sizes, self._limits, asking, k, lists, overflow)
        return 0


@allocating_kernel
def _search(
    forest: Forest,
    queries: Floats,
    groups: Index,
    sizes: Floats,
    limits: Floats,
    asking: Ints,
    k: int,
    lists: Lists,
    overflow: Overflow,
) -> None:
    """Shortlist the neighbours of the queries that are `asking`, which are sorted by group."""
    first = 0
    for at in range(1, len(asking) + 1):
        group = groups[asking[first]]
        if at == len(asking) or groups[asking[at]] != group:
            some = asking[first:at]
            _search_block(
                forest, group, queries[some], some, sizes, limits[some], k, lists, overflow
            )
            first = at


@allocating_kernel
def _search_block(
    forest: Forest,
    group: int,
    block: Floats,
    asking: Ints,
    sizes: Floats,
    limits: Floats,
    k: int,
    lists: Lists,
    overflow: Overflow,
) -> None:
    count, dimensions = block.shape
    low, high, centre = np.empty(dimensions), np.empty(dimensions), block[count // 2]
    enclose(block, low, high)
    members = forest.points[forest.bounds[group] : forest.bounds[group + 1]]
    unit = unit_for(members, centre) if len(members) else 1.0
    # The last strip is for the points that the queries are compared with.
    strips = words, terms = blank_strips(-(-count // STRIP) + 1, dimensions)
    spare = np.empty(words.shape[1], np.int32)
    for row in range(count):
        strip, lane = divmod(row, STRIP)
        if lane == 0:
            fill_strip(block[row:], centre, unit, words[strip], terms[strip], spare)
        terms[strip, CEILING, lane] = ceiling(
            limits[row], terms[strip, NORM, lane], unit, dimensions
        )
        lists.own[asking[row]] = -1
    best = np.full((count, width_for(k)), np.inf)
    shortlists = (best, np.zeros(best.shape, np.int32), limits)
    rough = (np.empty((ROWS, STRIP), np.float32), np.empty(ROWS, np.int64))
    exact, waiting = (np.empty(STRIP), np.empty(STRIP, np.int32)), np.empty(DEPTH, np.int64)

    waiting[0], depth = forest.roots[group], 1
    while depth:
        node, depth = _next_block(forest, waiting, depth, centre, low, high, limits)
        if node < 0:
            break
        for lo in range(forest.nodes[node, LO], forest.nodes[node, HI], STRIP):
            if count > 1 and overflow.used[0] > len(overflow.query):
                return
            points = forest.points[lo : forest.nodes[node, HI]]
            fill_strip(points, centre, unit, words[-1], terms[-1], spare)
            _confirm(
                forest.points, lo, block, asking, strips, unit, sizes, k,
                shortlists, rough, exact, lists, overflow,
            )  # fmt: skip
    for row in range(count):
        record(best[row], shortlists[1][row], k, limits[row], asking[row], lists, overflow)


@step
def _next_block(
    forest: Forest,
    waiting: Ints,
    depth: int,
    centre: Floats,
    low: Floats,
    high: Floats,
    limits: Floats,
) -> tuple[int, int]:
    """Pop the next subtree of at most _BLOCK points that some query may still need.

    Nearer children come first. Returns the node, or -1 if none is left, and the stack's new depth.
    """
    reach = 0.0
    for limit in limits:
        reach = max(reach, limit)
    nodes = forest.nodes
    while depth:
        depth -= 1
        node = waiting[depth]
        if box_distance(forest.boxes, node, low, high) > reach:
            continue
        if nodes[node, HI] - nodes[node, LO] <= _BLOCK:
            return node, depth
        below = centre[nodes[node, AXIS]] < forest.splits[node]
        waiting[depth] = nodes[node, RIGHT] if below else node + 1
        waiting[depth + 1] = node + 1 if below else nodes[node, RIGHT]
        depth += 2
    return -1, 0


@kernel
def _confirm(
    points: Floats,
    lo: int,
    block: Floats,
    asking: Ints,
    strips: Strips,
    unit: float,
    sizes: Floats,
    k: int,
    shortlists: tuple[Floats, Index, Floats],
    rough: tuple[Singles, Ints],
    exact: tuple[Floats, Index],
    lists: Lists,
    overflow: Overflow,
) -> None:
    """Compare the queries with the strip of points from `lo` on, and shortlist the near ones."""
    (words, terms), (best, best_ids, limits), (squares, ids) = strips, shortlists, exact
    for first in range(0, len(block), ROWS):
        strip, lane = divmod(first, STRIP)
        rows = multiply(words[strip], terms[strip], lane, words[-1], terms[-1], rough[0], rough[1])
        while rows:
            hit = lowest_bit(rows)
            rows &= rows - 1
            row, query, mask, count = first + hit, asking[first + hit], rough[1][hit], 0
            while mask:
                ids[count] = lo + lowest_bit(mask)
                mask &= mask - 1
                count += 1
            squared_distances(block[row], points, ids[:count], squares)
            for at in range(count):
                if squares[at] == 0:
                    lists.own[query] = ids[at]
                elif squares[at] <= limits[row]:
                    mask |= 1 << at
            if mask:
                size, norm = sizes[query], terms[strip, NORM, lane + hit]
                limit = offer(
                    best[row], best_ids[row], k, squares, ids, mask, size, query, overflow
                )
                limits[row] = min(limits[row], limit)
                terms[strip, CEILING, lane + hit] = ceiling(limits[row], norm, unit, block.shape[1])
