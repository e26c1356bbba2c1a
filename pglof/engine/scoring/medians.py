"""The median of a number over the rows of each neighbourhood.

Each location's numbers are kept sorted. So a location with 100,000 rows costs a few binary searches
in each neighbourhood that it is part of, rather than a pass over them all.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints, allocating_kernel, kernel, step
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.shortlist import Lists

# Up to this many numbers, it is quicker to compare each with all the others.
_FEW = 64


class Piles(NamedTuple):
    """The numbers at each location, in rising order."""

    numbers: Floats
    bounds: Ints


class Middles(NamedTuple):
    """The two middle numbers of each neighbourhood, which may be one. NaN where it is empty."""

    lower: Floats
    upper: Floats

    @property
    def median(self) -> Floats:
        return (self.lower + self.upper) / 2


def middles_of_points(piles: Piles, lists: Lists, counts: Index) -> Middles:
    """For each list: over its first `counts` locations, and its own if it has one."""
    return _find(piles, lists, counts, len(counts), False)


def middles_of_rows(piles: Piles, lists: Lists, counts: Index) -> Middles:
    """The same for each number of the piles, given each location's list. It leaves itself out."""
    return _find(piles, lists, counts, len(piles.numbers), True)


def _find(piles: Piles, lists: Lists, counts: Index, total: int, of_rows: bool) -> Middles:
    found = Middles(np.full(total, np.nan), np.full(total, np.nan))
    grain = 1 + (1 << 17) * len(counts) // max(int(counts.sum()), 1)
    in_parallel(partial(_middles, piles, lists, counts, of_rows, found), len(counts), grain)
    return found


@allocating_kernel
def _middles(
    piles: Piles, lists: Lists, counts: Index, of_rows: bool, found: Middles, lo: int, hi: int
) -> None:
    room = (np.empty((counts[lo:hi].max() + 1, 6), np.int64), np.empty(_FEW))
    _each_middle(piles, lists, counts, of_rows, found, room, lo, hi)


@kernel
def _each_middle(
    piles: Piles,
    lists: Lists,
    counts: Index,
    of_rows: bool,
    found: Middles,
    room: tuple[Ints, Floats],
    lo: int,
    hi: int,
) -> None:
    (numbers, bounds), (runs, few) = piles, room
    for p in range(lo, hi):
        total, count, own = 0, counts[p] + (lists.own[p] >= 0), lists.own[p]
        for run in range(count):
            o = np.uint32(
                lists.neighbor[np.uint64(lists.start[p] + run)] if run < counts[p] else own
            )
            runs[run, 0], runs[run, 1] = bounds[o], bounds[o + np.uint32(1)]
            total += runs[run, 1] - runs[run, 0]
        if total <= of_rows:
            continue
        # Three numbers in a row hold the middle, whether or not any one number is left out.
        rank = max(total // 2 - 1, 0)
        if total <= _FEW:
            a, b, c = _three_of_few(numbers, runs[:count], few[:total], rank)
        else:
            a = _ranked(numbers, runs[:count], total, rank)
            b = _ranked(numbers, runs[:count], total, rank + 1)
            c = _ranked(numbers, runs[:count], total, rank + 2)
        if not of_rows:
            found.lower[p], found.upper[p] = b if total % 2 else a, b
            continue
        for row in range(bounds[own], bounds[own + 1]):
            found.lower[row] = lower = a if a < numbers[row] else b
            found.upper[row] = (b if b < numbers[row] else c) if total % 2 else lower


@step
def _three_of_few(
    numbers: Floats, runs: Ints, few: Floats, rank: int
) -> tuple[float, float, float]:
    """The numbers of this rank and the next two. Each is the largest with so few below it."""
    count = 0
    for run in range(len(runs)):
        few[np.uint64(count)] = numbers[np.uint64(runs[run, 0])]
        count += 1
        at = runs[run, 0] + 1
        while at < runs[run, 1]:
            few[np.uint64(count)] = numbers[np.uint64(at)]
            count, at = count + 1, at + 1
    a = b = c = -np.inf
    for at in range(len(few)):
        number, below = few[at], 0
        for other in range(len(few)):
            below += few[other] < number
        a = number if (below <= rank) & (number > a) else a
        b = number if (below <= rank + 1) & (number > b) else b
        c = number if (below <= rank + 2) & (number > c) else c
    return a, b, c


@kernel
def _ranked(numbers: Floats, runs: Ints, total: int, rank: int) -> float:
    """The number of this rank among sorted runs, by splitting them all at one number after another.

    A run's columns are: its start and end; those of the part that is left; and those of the numbers
    in that part that equal the one tried.
    """
    for run in range(len(runs)):
        runs[run, 2], runs[run, 3] = runs[run, 0], runs[run, 1]
    while True:
        # The constant only scrambles the place, so that no order of the numbers is slow.
        place, run = (total * 2654435761 + rank) // 7 % total, 0
        while place >= runs[run, 3] - runs[run, 2]:
            place, run = place - (runs[run, 3] - runs[run, 2]), run + 1
        tried, below, equal = numbers[runs[run, 2] + place], 0, 0
        above = np.nextafter(tried, np.inf)
        for run in range(len(runs)):
            runs[run, 4] = _first_from(numbers, runs[run, 2], runs[run, 3], tried)
            runs[run, 5] = _first_from(numbers, runs[run, 4], runs[run, 3], above)
            below, equal = below + runs[run, 4] - runs[run, 2], equal + runs[run, 5] - runs[run, 4]
        if below <= rank < below + equal:
            return float(tried)
        for run in range(len(runs)):
            if rank < below:
                runs[run, 3] = runs[run, 4]
            else:
                runs[run, 2] = runs[run, 5]
        total, rank = (
            (below, rank) if rank < below else (total - below - equal, rank - below - equal)
        )


@step
def _first_from(numbers: Floats, lo: int, hi: int, least: float) -> int:
    """The first place in lo..hi whose number is `least` or more."""
    while lo < hi:
        middle = (lo + hi) >> 1
        is_below = numbers[np.uint64(middle)] < least
        lo, hi = middle + 1 if is_below else lo, hi if is_below else middle
    return lo
