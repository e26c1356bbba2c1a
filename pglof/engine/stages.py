"""The stages of Breunig, Kriegel, Ng and Sander: k-distance, lrd and LOF.

Each takes the neighbourhoods of some points p, and the earlier stages of every location o that
they name. Each gives a column for every k. One list, that of the largest k, serves them all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel, step
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.distances import tie_limit
from pglof.engine.search.shortlist import Lists

# What `mean` can average over the neighbours o of a point p.
VALUE, REACH_DISTANCE, SQUARED_DISTANCE = range(3)


class Neighborhoods(NamedTuple):
    lists: Lists
    size: Floats  # For each p, the distance that its rounding errors are relative to.
    own_copies: Ints  # The other rows at each p's own location.
    copies: Ints  # The rows at each location o.
    ks: Ints
    # Unless it is empty, the one k of each p, in place of `ks`. A 0 means that p gets no score.
    lowered: Ints
    counts_rows: bool  # Whether k counts rows, as under duplicates keep, rather than locations.


def neighborhoods(
    lists: Lists,
    size: Floats,
    copies: Ints,
    ks: Sequence[int],
    lowered: Ints,
    duplicates: str,
    new: bool = False,
) -> Neighborhoods:
    """Weigh lists by rows. A `new` point is not one of the rows at its own location."""
    own, known = np.zeros(len(size), np.int64), lists.own >= 0
    itself = 0 if new else 1
    if duplicates == "collapse":
        copies = np.ones_like(copies)
    elif known.all():
        own = copies.take(lists.own) - itself
    else:
        own[known] = copies[lists.own[known]] - itself
    every_k = np.array(ks, np.int64)
    return Neighborhoods(lists, size, own, copies, every_k, lowered, duplicates == "keep")


def k_distance(near: Neighborhoods) -> Floats:
    """The distance to the k-th nearest other location, or row under `keep`. NaN if too few."""
    result = np.empty((len(near.size), len(near.ks)))
    in_parallel(lambda lo, hi: _k_distance(near, result, lo, hi), len(result), _grain(near))
    return result


def lrd(near: Neighborhoods, kd_p: Floats, kd_o: Floats) -> Floats:
    """The local reachability density: 1 / the mean over N(p) of max(k-distance(o), d(p, o))."""
    return inverted(mean(REACH_DISTANCE, near, kd_p, kd_o))


def lof(near: Neighborhoods, kd_p: Floats, lrd_p: Floats, lrd_o: Floats) -> Floats:
    """The mean of lrd(o) over N(p), divided by lrd(p)."""
    ratio = mean(VALUE, near, kd_p, lrd_o)
    with np.errstate(invalid="ignore", over="ignore"):
        np.divide(ratio, lrd_p, out=ratio)
    if near.counts_rows:
        # A pile of more than k rows is infinitely dense, and so are its neighbours.
        ratio[np.isinf(lrd_p)] = 1
    return ratio


def mean(term: int, near: Neighborhoods, kd_p: Floats, of_o: Floats) -> Floats:
    """The mean of a term over the rows of N(p). `of_o` has the term's value for each location."""
    result = np.empty_like(kd_p)
    in_parallel(
        lambda lo, hi: _means(term, near, kd_p, of_o, result, np.empty(kd_p.shape[1]), lo, hi),
        len(result),
        _grain(near),
    )
    return result


def inverted(distances: Floats) -> Floats:
    """1 / each distance, in place."""
    with np.errstate(divide="ignore"):
        return np.divide(1.0, distances, out=distances)


def neighbor_counts(near: Neighborhoods, kd_p: Floats) -> Index:
    """How many entries of each list are in N(p), given one k-distance for each p."""
    counts = np.empty(len(kd_p), np.int32)
    in_parallel(lambda lo, hi: _count(near, kd_p, counts, lo, hi), len(kd_p))
    return counts


def _grain(near: Neighborhoods) -> int:
    """How many points make one piece of work."""
    return max(16, (1 << 19) // (int(near.ks[-1]) * len(near.ks)))


@kernel
def _k_distance(near: Neighborhoods, result: Floats, lo: int, hi: int) -> None:
    lists, ks, by_row = near.lists, near.ks, near.counts_rows
    for p in range(lo, hi):
        at, end = lists.start[p], lists.start[p] + lists.length[p]
        seen, distance, k = near.own_copies[p] if by_row else 0, 0.0, 0
        for column in range(len(ks)):
            k = near.lowered[p] if len(near.lowered) else ks[column]
            while by_row and seen < k and at < end:
                seen += near.copies[lists.neighbor[at]]
                distance = lists.distance[at]
                at += 1
            if not by_row and 0 < k <= end - at:
                seen, distance = k, lists.distance[at + k - 1]
            result[p, column] = distance
        if seen < k or k == 0:
            for column in range(len(ks)):
                result[p, column] = math.nan


@step
def _term(term: int, value: float, distance: float) -> float:
    """The comparison lets a NaN k-distance, from a group that is too small, through."""
    if term == VALUE:
        return value
    if term == REACH_DISTANCE:
        return distance if value <= distance else value
    return distance * distance


@step
def _within(near: Neighborhoods, p: int, k_distance: float, count: int) -> int:
    """The length of N(p) in p's list, found by walking back from `count`."""
    limit, first = tie_limit(k_distance, near.size[p]), near.lists.start[p]
    while count and not near.lists.distance[np.uint64(first + count - 1)] <= limit:
        count -= 1
    return count


@kernel
def _means(
    term: int,
    near: Neighborhoods,
    kd_p: Floats,
    of_o: Floats,
    result: Floats,
    rows: Floats,
    lo: int,
    hi: int,
) -> None:
    """The mean of a term over the rows of N(p), summed nearest first."""
    lists, columns = near.lists, kd_p.shape[1]
    for p in range(lo, hi):
        first, own = lists.start[p], near.own_copies[p]
        if columns == 1:
            total = own * _term(term, of_o[lists.own[p], 0], 0.0) if own else 0.0
            for at in range(first, first + _within(near, p, kd_p[p, 0], lists.length[p])):
                o = np.uint32(lists.neighbor[np.uint64(at)])
                total += near.copies[o] * _term(term, of_o[o, 0], lists.distance[np.uint64(at)])
                own += near.copies[o]
            result[p, 0] = total / own if kd_p[p, 0] >= 0 else math.nan
            continue

        # The same sums for many k at once: an entry belongs to every column from `column` on.
        totals, column, seen = result[p], 0, own
        for each in range(columns):
            totals[each] = own * _term(term, of_o[lists.own[p], each], 0.0) if own else 0.0
        for at in range(first, first + lists.length[p]):
            distance, o = lists.distance[at], np.uint32(lists.neighbor[at])
            while column < columns and not distance <= tie_limit(kd_p[p, column], near.size[p]):
                rows[column] = seen
                column += 1
            sums, values, copies = totals[column:], of_o[o, column:], float(near.copies[o])
            for each in range(len(sums)):
                sums[each] += copies * _term(term, values[each], distance)
            seen += near.copies[o]
        for each in range(columns):
            count = rows[each] if each < column else seen
            totals[each] = totals[each] / count if kd_p[p, each] >= 0 else math.nan


@kernel
def _count(near: Neighborhoods, kd_p: Floats, counts: Index, lo: int, hi: int) -> None:
    for p in range(lo, hi):
        counts[p] = _within(near, p, kd_p[p], near.lists.length[p])
