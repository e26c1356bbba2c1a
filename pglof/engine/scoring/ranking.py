"""Choose one score for each location among those of every k, rank the scores, and flag them."""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import grouped, offsets, ranked, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.settings import Settings


class Scores(NamedTuple):
    """The largest score, and the stages at the k that gave it. All NaN where there is none."""

    lof: Floats
    k_distance: Floats
    lrd: Floats
    k_index: Index


def largest(by_k: Floats, k_distance: Floats, lrd: Floats) -> Scores:
    """Take each location's largest score. Of several that are equal, take the smallest k's."""
    count = len(by_k)
    found = Scores(np.empty(count), np.empty(count), np.empty(count), np.empty(count, np.int32))
    in_parallel(lambda lo, hi: _largest(by_k, k_distance, lrd, found, lo, hi), count)
    return found


def most_outlying_first(lof: Floats, keys: Ints | None, top: int | None) -> Ints:
    """The order of rows by falling score, with NaN last. Equal scores go by key, or by row."""
    rising, rows = np.negative(lof), None
    # NumPy's fastest sort takes no NaN. No negated score is over 0, so a 1 sorts last instead.
    rising[np.isnan(rising)] = 1
    if top is not None and top < len(lof) // 2:
        rows = np.flatnonzero(rising <= np.partition(rising, top)[top])
        rising = rising[rows]
    order = np.argsort(rising)
    rising, order = taken(rising, order), order if rows is None else rows[order]
    equal = np.append(False, rising[1:] == rising[:-1])
    tied = np.flatnonzero(equal | np.append(equal[1:], False))
    members, runs = order[tied], np.cumsum(~equal[tied], dtype=np.int32)
    if len(tied):
        by_key = np.argsort(members if keys is None else keys[members])
        order[tied] = members[by_key[grouped(runs[by_key], int(runs[-1]) + 1)[0]]]
    return order[:top]


def share_of(contamination: float, rows: int) -> int:
    """floor(c * n) in decimal, so that 0.29 of 100 is 29."""
    return math.floor(Fraction(repr(float(contamination))) * rows)


def cutoffs(lof: Floats, copies: Ints, groups: Index, rows: Ints, settings: Settings) -> Floats:
    """For each group, the score above which a row is an outlier. `rows` are the groups' sizes."""
    count = len(rows)
    if settings.contamination is None:
        return np.full(count, settings.threshold)
    ordinary = settings.method.ordinary
    totals, which = np.unique(rows, return_inverse=True)
    wanted = np.array([share_of(settings.contamination, n) for n in totals.tolist()], int)[which]

    # Walk down each group's scores until they cover the rows that are wanted.
    high = np.flatnonzero(lof > ordinary)
    order, bounds = ranked(-lof[high], groups[high], count)
    high = high[order]
    rows_before = offsets(copies[high])
    last = np.searchsorted(rows_before, rows_before[bounds[:-1]] + wanted) - 1
    result = np.where(wanted > 0, ordinary, np.inf)
    enough = (wanted > 0) & (last < bounds[1:])
    # The cut-off lies just below the last score that is wanted, so that its ties are flagged too.
    tied = np.nextafter(lof[high[last[enough]]] * (1 - 1e-12), 0)
    result[enough] = np.clip(tied, ordinary, sys.float_info.max)
    return result


@kernel
def _largest(
    by_k: Floats, k_distance: Floats, lrd: Floats, found: Scores, lo: int, hi: int
) -> None:
    for p in range(lo, hi):
        top = 0.0
        for column in range(by_k.shape[1]):
            top = top if by_k[p, column] <= top or math.isnan(top) else by_k[p, column]
        column = 0
        while column + 1 < by_k.shape[1] and by_k[p, column] < top * (1 - 1e-12):
            column += 1
        unscored = math.isnan(top)
        found.lof[p], found.k_index[p] = top, column
        found.k_distance[p] = math.nan if unscored else k_distance[p, column]
        found.lrd[p] = math.nan if unscored else lrd[p, column]
