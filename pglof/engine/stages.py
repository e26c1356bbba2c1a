"""The stages of Breunig, Kriegel, Ng and Sander: k-distance, lrd and LOF.

Each takes the neighbourhoods of some points p, and the earlier stages of every location o that
they name. Each gives a column for every k, all from the one list of the largest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import tie_limit
from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel, step
from pglof.engine.runtime.resources import in_parallel
from pglof.engine.search.shortlist import Lists
from pglof.spec.options import Settings


class Neighborhoods(NamedTuple):
    lists: Lists
    size: Floats
    own_copies: Ints  # The other rows at each p's own location.
    copies: Ints  # The rows at each location o.


def neighborhoods(
    lists: Lists, size: Floats, copies: Ints, settings: Settings, new: bool = False
) -> Neighborhoods:
    """Weigh lists by rows. A `new` point is not one of the rows at its own location."""
    if settings.duplicates == "collapse":
        return Neighborhoods(lists, size, np.zeros(len(size), np.int64), np.ones_like(copies))
    own = np.zeros(len(size), np.int64)
    known = lists.own >= 0
    if known.all():
        own = copies.take(lists.own) - (0 if new else 1)
    else:
        own[known] = copies[lists.own[known]] - (0 if new else 1)
    return Neighborhoods(lists, size, own, copies)


def k_distance(near: Neighborhoods, settings: Settings) -> Floats:
    """The distance to the k-th nearest other location, or row under `keep`. NaN if too few."""
    ks, by_row = np.array(settings.ks, np.int64), settings.duplicates == "keep"
    result = np.empty((len(near.size), len(ks)))
    in_parallel(
        lambda lo, hi: _k_distance(near, ks, by_row, result, lo, hi), *_work(settings, near)
    )
    return result


def lrd(near: Neighborhoods, kd_p: Floats, kd_o: Floats, settings: Settings) -> Floats:
    """The local reachability density: 1 / the mean over N(p) of max(k-distance(o), d(p, o))."""
    if settings.method == "simplified":
        spread = kd_p.copy()
    elif settings.method == "loop":
        spread = np.sqrt(_mean(_SQUARED_DISTANCE, near, kd_p, kd_o, settings))
    else:
        spread = _mean(_REACH_DISTANCE, near, kd_p, kd_o, settings)
    with np.errstate(divide="ignore"):
        return np.divide(1.0, spread, out=spread)


def lof(
    near: Neighborhoods, kd_p: Floats, lrd_p: Floats, lrd_o: Floats, settings: Settings
) -> Floats:
    """The mean of lrd(o) over N(p), divided by lrd(p). Under `loop`, the excess e(p)."""
    if settings.method == "loop":
        usual = _mean(_VALUE, near, kd_p, 1 / lrd_o, settings)
        excess: Floats = np.maximum(0, (1 / lrd_p) / usual - 1)
        return excess
    ratio = _mean(_VALUE, near, kd_p, lrd_o, settings)
    with np.errstate(invalid="ignore", over="ignore"):
        np.divide(ratio, lrd_p, out=ratio)
    if settings.duplicates == "keep":
        ratio[np.isinf(lrd_p)] = 1
    return ratio


def neighbor_counts(near: Neighborhoods, kd_p: Floats) -> Index:
    """How many entries of each list are in N(p), given one k-distance for each p."""
    counts = np.empty(len(kd_p), np.int32)
    in_parallel(lambda lo, hi: _count(near, kd_p, counts, lo, hi), len(kd_p))
    return counts


_VALUE, _REACH_DISTANCE, _SQUARED_DISTANCE = range(3)


def _work(settings: Settings, near: Neighborhoods) -> tuple[int, int]:
    return len(near.size), max(16, (1 << 19) // (settings.ks[-1] * len(settings.ks)))


def _mean(term: int, near: Neighborhoods, kd_p: Floats, of_o: Floats, settings: Settings) -> Floats:
    result = np.empty_like(kd_p)
    in_parallel(
        lambda lo, hi: _means(term, near, kd_p, of_o, result, np.empty(kd_p.shape[1]), lo, hi),
        *_work(settings, near),
    )
    return result


@kernel
def _k_distance(
    near: Neighborhoods, ks: Ints, by_row: bool, result: Floats, lo: int, hi: int
) -> None:
    lists = near.lists
    for p in range(lo, hi):
        at, end = lists.start[p], lists.start[p] + lists.length[p]
        seen, distance = near.own_copies[p] if by_row else 0, 0.0
        for column in range(len(ks)):
            while by_row and seen < ks[column] and at < end:
                seen += near.copies[lists.neighbor[at]]
                distance = lists.distance[at]
                at += 1
            if not by_row and at + ks[column] <= end:
                seen, distance = ks[column], lists.distance[at + ks[column] - 1]
            result[p, column] = distance
        if seen < ks[-1]:
            for column in range(len(ks)):
                result[p, column] = math.nan


@step
def _term(term: int, value: float, distance: float) -> float:
    """A NaN value, from a group that is too small, always comes through."""
    if term == _VALUE:
        return value
    if term == _REACH_DISTANCE:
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
