"""Nearest neighbours by blocked matrix products: the fast way where a tree stops pruning.

The products, in float32 on centred data, give a lower bound on each squared distance. Whatever
that bound cannot rule out is measured exactly.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, Index, Ints, allocating_kernel, kernel, step
from pglof.engine.runtime.simd import at_most, lowest_bit
from pglof.engine.search.distances import squared_distance
from pglof.engine.search.shortlist import Lists, Overflow, offer, record, width_for
from pglof.engine.search.tree import AXIS, DEPTH, HI, LO, RIGHT, Forest, box_distance, enclose

# One matrix product compares at most QUERIES queries with at most _BLOCK points.
QUERIES = 256
_BLOCK = 768
Singles = NDArray[np.float32]


@allocating_kernel
def search_products(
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
    """Shortlist the neighbours of queries lo..hi, which are sorted by group."""
    first = lo
    for query in range(lo + 1, hi + 1):
        if query == hi or groups[query] != groups[first] or query - first == QUERIES:
            root = forest.roots[groups[first]]
            _search_block(forest, root, queries[first:query], first, sizes, k, lists, overflow)
            first = query
    return 0


@allocating_kernel
def _search_block(
    forest: Forest,
    root: int,
    block: Floats,
    first: int,
    sizes: Floats,
    k: int,
    lists: Lists,
    overflow: Overflow,
) -> None:
    count, dimensions = block.shape
    low, high, centre = np.empty(dimensions), np.empty(dimensions), block[count // 2].copy()
    enclose(block, low, high)
    best = np.full((count, width_for(k)), np.inf)
    shortlists = (best, np.zeros(best.shape, np.int32), np.full(count, np.inf))
    scratch = (np.empty(1), np.empty(1, np.int32))
    # A row of `left` is (-2q, 1) for a query q, and a row of `right` is (p, |p|^2) for a point p.
    # Their product is the squared distance minus |q|^2.
    left = np.empty((count, dimensions + 1), np.float32)
    right = np.empty((_BLOCK, dimensions + 1), np.float32)
    # `bounds` has 64 spare values, because at_most reads that many at a time.
    norms, bounds = np.empty(max(count, _BLOCK)), np.empty(count * _BLOCK + 64, np.float32)
    query_norms, waiting = np.empty(count), np.empty(DEPTH, np.int64)
    lists.own[first : first + count] = -1

    waiting[0], depth, unit = root, 1, 0.0
    while depth:
        node, depth = _next_block(forest, waiting, depth, centre, low, high, shortlists[2])
        lo, hi = forest.nodes[node, LO], forest.nodes[node, HI]
        if node < 0 or lo == hi or (count > 1 and overflow.used[0] > len(overflow.query)):
            break
        # Coordinates are scaled by a power of two into [-1, 1], where float32 can hold the squares.
        # The queries are scaled again only if their scale is too large, or over 1024 times too
        # small.
        wanted = _unit(forest.boxes[node], centre, low, high)
        if not wanted / 1024 <= unit <= wanted:
            unit = wanted
            _centred(block, centre, unit, left, query_norms)
            for query in range(count):
                for axis in range(dimensions):
                    left[query, axis] *= -2
                left[query, dimensions] = 1
        _centred(forest.points[lo:hi], centre, unit, right, norms)
        products = bounds[: count * (hi - lo)].reshape(count, hi - lo)
        np.dot(left, right[: hi - lo].T, products)
        _confirm(
            forest.points, lo, hi, block, first, bounds, query_norms, unit, sizes, k,
            shortlists, scratch, lists, overflow,
        )  # fmt: skip
    for query in range(count):
        limit = shortlists[2][query]
        record(best[query], shortlists[1][query], k, limit, first + query, lists, overflow)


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


@step
def _unit(box: Floats, centre: Floats, low: Floats, high: Floats) -> float:
    """The power of two that scales the node's box and the queries, once centred, into [-1, 1]."""
    extent = 1e-140  # This floor keeps the square of the result finite.
    for axis in range(len(centre)):
        extent = max(extent, centre[axis] - min(low[axis], box[axis]))
        extent = max(extent, max(high[axis], box[len(centre) + axis]) - centre[axis])
    return math.ldexp(1.0, -math.frexp(extent)[1])


@kernel
def _centred(points: Floats, centre: Floats, unit: float, out: Singles, norms: Floats) -> None:
    """Write the centred and scaled points to `out`, each followed by its squared norm.

    The norm is lowered by the most that float32 rounding could add to a product, so that the
    product stays a lower bound. 2**-23 is float32's machine epsilon.
    """
    dimensions = len(centre)
    safe = 1 - (2 * dimensions + 16) * 2.0**-23
    for row in range(len(points)):
        point, target = points[row], out[row]
        for axis in range(dimensions):
            target[axis] = (point[axis] - centre[axis]) * unit
        norms[row] = _norm(target[:dimensions]) * safe
        target[dimensions] = norms[row]


@step
def _norm(values: Singles) -> float:
    """The squared norm, in four independent sums that the processor can compute in parallel."""
    a = b = c = d = 0.0
    whole = len(values) // 4 * 4
    for at in range(0, whole, 4):
        a += np.float64(values[np.uint64(at)]) ** 2
        b += np.float64(values[np.uint64(at + 1)]) ** 2
        c += np.float64(values[np.uint64(at + 2)]) ** 2
        d += np.float64(values[np.uint64(at + 3)]) ** 2
    for at in range(whole, len(values)):
        a += np.float64(values[at]) ** 2
    return a + b + c + d


@step
def _ceiling(limit: float, norm: float, unit: float) -> np.float32:
    """The largest product that a point within `limit` can give, rounded up."""
    exact = limit * unit * unit - norm
    return np.float32(exact + abs(exact) * 1e-6 + 1e-30)


@kernel
def _confirm(
    points: Floats,
    lo: int,
    hi: int,
    block: Floats,
    first: int,
    bounds: Singles,
    norms: Floats,
    unit: float,
    sizes: Floats,
    k: int,
    shortlists: tuple[Floats, Index, Floats],
    scratch: tuple[Floats, Index],
    lists: Lists,
    overflow: Overflow,
) -> None:
    """Measure exactly each pair that its bound does not rule out, and shortlist the near ones."""
    (best, best_ids, limits), (square, index) = shortlists, scratch
    for row in range(len(block)):
        query, base = first + row, row * (hi - lo)
        ceiling = _ceiling(limits[row], norms[row], unit)
        for run in range(0, hi - lo, 64):
            mask = at_most(bounds, base + run, ceiling)
            while mask:
                other = run + lowest_bit(mask)
                mask &= mask - 1
                if other >= hi - lo or bounds[base + other] > ceiling:
                    continue
                square[0], index[0] = squared_distance(block[row], points[lo + other]), lo + other
                if square[0] == 0:
                    lists.own[query] = lo + other
                elif square[0] <= limits[row]:
                    limits[row] = offer(
                        best[row], best_ids[row], k, square, index, 1, sizes[query], query, overflow
                    )
                    ceiling = _ceiling(limits[row], norms[row], unit)
