"""Keep a query's nearest candidates, and turn them into its k-NN list with every tie.

Both searches use this, so that they give the same lists to the last bit. While a search runs, the
distances in its lists are squared Euclidean ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, allocating_kernel, kernel, step
from pglof.engine.runtime.simd import LANES, lowest_bit, sift
from pglof.engine.search.distances import squared_tie_limit, tie_limit


class Lists(NamedTuple):
    """The k nearest other locations of each query, with ties, nearest first.

    Query i has `length[i]` entries from `start[i]`: fewer than k only if its group has no more.
    `own` is the location at the query itself, or -1.
    """

    start: Ints
    length: Index
    neighbor: Index
    distance: Floats
    own: Index

    def of(self, queries: Ints | Mask) -> Lists:
        """The lists of some queries. No entry is copied."""
        start, length, neighbor, distance, own = self
        return Lists(start[queries], length[queries], neighbor, distance, own[queries])


class Overflow(NamedTuple):
    """Candidates that may tie with a k-th neighbour.

    used[0] counts them. If it passes the length of the arrays, the search must be run again.
    """

    query: Index
    neighbor: Index
    distance: Floats
    used: Ints


@step
def width_for(k: int) -> int:
    """Room for k candidates and at least one more, which shows whether there is a tie."""
    return (k // LANES + 1) * LANES


@step
def _set_aside(overflow: Overflow, query: int, index: int, square: float) -> None:
    at = overflow.used[0]
    if at < len(overflow.query):
        overflow.query[at], overflow.neighbor[at], overflow.distance[at] = query, index, square
    overflow.used[0] = at + 1


@step
def offer(
    best: Floats,
    best_ids: Index,
    k: int,
    squares: Floats,
    ids: Index,
    mask: int,
    size: float,
    query: int,
    overflow: Overflow,
) -> float:
    """Merge the masked candidates into the best. Gives how far the search must still look."""
    for at in range(0, len(best), LANES):
        sift(best, best_ids, at, squares, ids, mask)
    if best[k - 1] == np.inf:
        return np.inf
    limit = squared_tie_limit(best[k - 1], size)
    if best[len(best) - 1] <= limit:
        while mask:
            lane = lowest_bit(mask)
            mask &= mask - 1
            if squares[lane] <= limit:
                _set_aside(overflow, query, ids[lane], squares[lane])
    return limit


@step
def record(
    best: Floats,
    best_ids: Index,
    k: int,
    limit: float,
    query: int,
    lists: Lists,
    overflow: Overflow,
) -> None:
    """Write the k best to the query's k places in the lists, and set any that tie aside."""
    first = query * k
    for at in range(k):
        lists.neighbor[np.uint64(first + at)] = best_ids[at]
        lists.distance[np.uint64(first + at)] = best[at]
    count = k
    while count and best[count - 1] == np.inf:
        count -= 1
        lists.neighbor[first + count], lists.distance[first + count] = 0, 0.0
    lists.start[query], lists.length[query] = first, count
    for at in range(k, len(best)):
        if best[at] > limit or best[at] == np.inf:
            break
        _set_aside(overflow, query, best_ids[at], best[at])


@step
def _precedes(points: Floats, a: int, a_distance: float, b: int, b_distance: float) -> bool:
    if a_distance != b_distance:
        return a_distance < b_distance
    for axis in range(points.shape[1]):
        if points[a, axis] != points[b, axis]:
            return bool(points[a, axis] < points[b, axis])
    return False


@kernel
def _sort(points: Floats, index: Index, distance: Floats) -> None:
    """Shell sort by distance and then by coordinates, so that no sum depends on the row order."""
    gap = len(index) if len(index) > 64 else 2
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for item in range(gap, len(index)):
            moving, length, at = index[item], distance[item], item
            while at >= gap and _precedes(
                points, moving, length, index[at - gap], distance[at - gap]
            ):
                index[at], distance[at] = index[at - gap], distance[at - gap]
                at -= gap
            index[at], distance[at] = moving, length


def ranks_of(points: Floats) -> Floats:
    """Points of one coordinate, which are in the same order as these and quicker to compare."""
    order, ranks = np.arange(len(points), dtype=np.int32), np.empty((len(points), 1))
    _sort(points, order, np.zeros(len(points)))
    ranks[order, 0] = np.arange(len(points))
    return ranks


@kernel
def _order_equal_distances(points: Floats, k: int, lists: Lists, lo: int, hi: int) -> None:
    for query in range(lo, hi):
        first = query * k
        index = lists.neighbor[first : first + lists.length[query]]
        lengths = lists.distance[first : first + lists.length[query]]
        unordered = False
        for at in range(1, len(index)):
            unordered |= lengths[np.uint64(at)] <= lengths[np.uint64(at - 1)]
        if unordered:
            _sort(points, index, lengths)


@allocating_kernel
def settle(
    points: Floats, sizes: Floats, k: int, lists: Lists, overflow: Overflow, lo: int, hi: int
) -> tuple[Index, Floats]:
    """Finish the lists of queries lo..hi, once their squares have been turned into distances.

    A list that ties make longer than k does not fit in its k places. Such lists are returned,
    joined, and the `start` of each is set to -1 minus its offset in the returned arrays.
    """
    _order_equal_distances(points, k, lists, lo, hi)
    used = overflow.used[0]
    extra = np.zeros(hi - lo if used else 0, np.int64)
    for at in range(used):
        extra[overflow.query[at] - lo] += 1
    room = np.empty(len(extra), np.int64)
    total = 0
    for item in range(len(extra)):
        room[item] = total
        total += k + extra[item] if extra[item] else 0
    index, distance = np.empty(total, np.int32), np.empty(total)
    filled = np.zeros(len(extra), np.int64)
    for at in range(used):
        query = overflow.query[at]
        place = room[query - lo] + k + filled[query - lo]
        filled[query - lo] += 1
        index[place], distance[place] = overflow.neighbor[at], overflow.distance[at]

    kept = 0
    for item in range(len(extra)):
        if extra[item]:
            query, first, count = lo + item, room[item], k + extra[item]
            for at in range(k):
                index[first + at] = lists.neighbor[query * k + at]
                distance[first + at] = lists.distance[query * k + at]
            _sort(points, index[first : first + count], distance[first : first + count])
            limit = tie_limit(distance[first + k - 1], sizes[query])
            while distance[first + count - 1] > limit:
                count -= 1
            for at in range(count):
                index[kept + at], distance[kept + at] = index[first + at], distance[first + at]
            lists.start[query], lists.length[query] = -1 - kept, count
            kept += count
    return index[:kept].copy(), distance[:kept].copy()
