"""Nearest neighbours by walking the k-d tree: the fast way in few dimensions."""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints, allocating_kernel, kernel
from pglof.engine.runtime.simd import LEAF, lowest_bit, scan_leaf
from pglof.engine.search.shortlist import Lists, Overflow, offer, record, width_for
from pglof.engine.search.tree import AXIS, DEPTH, HI, LO, RIGHT, Forest, box_distance


@allocating_kernel
def search_tree(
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
    """Shortlist the neighbours of queries lo..hi. Returns the number of boxes and leaves read."""
    best = (np.empty(width_for(k)), np.empty(width_for(k), np.int32))
    leaf = (np.empty(LEAF), np.empty(LEAF, np.int32))
    stack = (np.empty(DEPTH), np.empty(DEPTH, np.int32))
    return _walk(forest, queries, groups, sizes, k, lists, overflow, lo, hi, best, leaf, stack)


@kernel
def _walk(
    forest: Forest,
    queries: Floats,
    groups: Index,
    sizes: Floats,
    k: int,
    lists: Lists,
    overflow: Overflow,
    lo: int,
    hi: int,
    shortlist: tuple[Floats, Index],
    leaf: tuple[Floats, Index],
    stack: tuple[Floats, Index],
) -> int:
    """Search depth first, nearer child first.

    The stack holds each farther child in `waiting`, and the squared distance to its splitting plane
    in `planes`. Indices are cast to unsigned so that Numba leaves out its check for a negative
    index.
    """
    (best, best_ids), (squares, ids), (planes, waiting) = shortlist, leaf, stack
    nodes, splits, reads = forest.nodes, forest.splits, 0
    for query in range(lo, hi):
        point, limit, own = queries[query], np.inf, -1
        for at in range(len(best)):
            best[at] = np.inf
        node, depth = np.uint32(forest.roots[groups[query]]), 0
        while True:
            while nodes[node, RIGHT]:
                gap = point[np.uint32(nodes[node, AXIS])] - splits[node]
                left, right = np.uint32(node + 1), np.uint32(nodes[node, RIGHT])
                planes[np.uint64(depth)] = gap * gap
                waiting[np.uint64(depth)] = right if gap < 0 else left
                node = left if gap < 0 else right
                # Keep the farther child only if it is in reach. Adding the boolean avoids a branch.
                depth += gap * gap <= limit
            first = nodes[node, LO]
            near, same = scan_leaf(forest.columns, first, point, limit, squares, ids)
            # scan_leaf reads LEAF points, so mask out those past the end of this leaf.
            real = (1 << (nodes[node, HI] - first)) - 1
            if same & real:
                own = first + lowest_bit(same)
            if near & real & ~same:
                mask = near & real & ~same
                limit = offer(best, best_ids, k, squares, ids, mask, sizes[query], query, overflow)
            reads += 1
            while depth:
                depth -= 1
                if planes[np.uint64(depth)] <= limit:
                    node = np.uint32(waiting[np.uint64(depth)])
                    reads += 1
                    if box_distance(forest.boxes, int(node), point, point) <= limit:
                        break
            else:
                break
        lists.own[query] = own
        record(best, best_ids, k, limit, query, lists, overflow)
        if overflow.used[0] > len(overflow.query):
            break
    return reads


@kernel
def find_leaves(
    forest: Forest, queries: Floats, groups: Index, leaves: Ints, lo: int, hi: int
) -> None:
    """Find the leaf that each query falls in. Searching in leaf order keeps the cache warm."""
    for query in range(lo, hi):
        node = forest.roots[groups[query]]
        while forest.nodes[node, RIGHT]:
            below = queries[query, forest.nodes[node, AXIS]] < forest.splits[node]
            node = node + 1 if below else forest.nodes[node, RIGHT]
        leaves[query] = node
