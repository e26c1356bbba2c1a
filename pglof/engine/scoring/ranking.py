"""From a column of scores for each k to one score and one flag for each location."""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import grouped, offsets, ranked, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel
from pglof.engine.runtime.resources import in_parallel, resources
from pglof.spec.options import Settings


class Scores(NamedTuple):
    """The largest score, and the stages at the k that gave it. All NaN where there is none."""

    lof: Floats
    k_distance: Floats
    lrd: Floats
    k_index: Index


def loop_norms(excess: Floats, copies: Ints, groups: Index, group_count: int) -> Floats:
    """The root mean square of LoOP's e over each group's rows, for each k."""
    norms = np.zeros((group_count, excess.shape[1]))
    rows = np.bincount(groups, copies, group_count)
    for column in range(excess.shape[1]):
        resources().check()
        # Summed in order of size, so that the order of the rows cannot change a bit.
        roots = excess[:, column] * np.sqrt(copies)
        order, bounds = ranked(roots, groups, group_count)
        filled = np.flatnonzero(rows)
        norms[filled, column] = np.hypot.reduceat(roots[order], bounds[filled])
    return norms / np.sqrt(np.maximum(rows, 1))[:, None]


def largest(
    by_k: Floats, k_distance: Floats, lrd: Floats, norms: Floats, groups: Index, settings: Settings
) -> Scores:
    """Choose among the values of k. Under `loop`, `norms` first turns e into a probability."""
    count = len(by_k)
    found = Scores(np.empty(count), np.empty(count), np.empty(count), np.empty(count, np.int32))
    loop = settings.method == "loop"
    in_parallel(
        lambda lo, hi: _largest(by_k, k_distance, lrd, norms, groups, loop, found, lo, hi), count
    )
    return found


def most_outlying_first(lof: Floats, keys: Ints | None, top: int | None) -> Ints:
    """The order of rows by falling score, with NaN last. Equal scores go by key, or by row."""
    rising, rows = np.negative(lof), None
    # NumPy's vectorised sort takes no NaN. No score is negative, so these come last.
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
    """For each group, which has so many `rows`, the score above which a row is an outlier."""
    count = len(rows)
    if settings.contamination is None:
        return np.full(count, settings.threshold)
    ordinary = 0.0 if settings.method == "loop" else 1 + 1e-9
    totals, which = np.unique(rows, return_inverse=True)
    wanted = np.array([share_of(settings.contamination, n) for n in totals.tolist()], int)[which]

    high = np.flatnonzero(lof > ordinary)
    order, bounds = ranked(-lof[high], groups[high], count)
    high = high[order]
    rows_before = offsets(copies[high])
    last = np.searchsorted(rows_before, rows_before[bounds[:-1]] + wanted) - 1
    result = np.where(wanted > 0, ordinary, np.inf)
    enough = (wanted > 0) & (last < bounds[1:])
    tied = np.nextafter(lof[high[last[enough]]] * (1 - 1e-12), 0)
    result[enough] = np.clip(tied, ordinary, sys.float_info.max)
    return result


@kernel
def _largest(
    by_k: Floats,
    k_distance: Floats,
    lrd: Floats,
    norms: Floats,
    groups: Index,
    loop: bool,
    found: Scores,
    lo: int,
    hi: int,
) -> None:
    for p in range(lo, hi):
        top = 0.0
        for column in range(by_k.shape[1]):
            if loop and by_k[p, column] > 0:
                spread = 2 * norms[groups[p], column] * math.sqrt(2)
                by_k[p, column] = math.erf(by_k[p, column] / spread)
            top = top if by_k[p, column] <= top or math.isnan(top) else by_k[p, column]
        column = 0
        while column + 1 < by_k.shape[1] and by_k[p, column] < top * (1 - 1e-12):
            column += 1
        unscored = math.isnan(top)
        found.lof[p], found.k_index[p] = top, column
        found.k_distance[p] = math.nan if unscored else k_distance[p, column]
        found.lrd[p] = math.nan if unscored else lrd[p, column]
