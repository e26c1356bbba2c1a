"""Runs of values of differing lengths, which lie end to end in one array."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Index, Ints, allocating_kernel, kernel
from pglof.engine.runtime.threads import in_parallel

# About how many bytes make one piece of work.
_PIECE = 4 << 20


class Runs(NamedTuple):
    values: NDArray[Any]
    sizes: Ints  # How many of the values, along their first axis, each run has.

    @property
    def bounds(self) -> Ints:
        return offsets(self.sizes)

    @property
    def grain(self) -> int:
        """How many runs make one piece of work."""
        return 1 + _PIECE * len(self.sizes) // max(self.values.nbytes, 1)

    @property
    def stretches(self) -> Stretches:
        return Stretches(self.values, self.bounds[:-1], self.sizes)


class Stretches(NamedTuple):
    """Runs that lie anywhere in an array."""

    values: NDArray[Any]
    starts: Ints
    sizes: Ints


def picked(values: NDArray[Any], starts: Ints, sizes: Ints) -> Runs:
    """Copy stretches, so that they lie end to end."""
    result = Runs(np.empty((sizes.sum(), *values.shape[1:]), values.dtype), sizes)
    fill(result, starts, values, values)
    return result


def fill(runs: Runs, starts: Ints, values: NDArray[Any], others: NDArray[Any]) -> None:
    """Copy each run from its start in `values`. A start of -1 - i is the place i of `others`."""
    bounds, width = runs.bounds, math.prod(values.shape[1:])
    bits = f"i{values.itemsize}"
    source, other, target = (a.reshape(-1).view(bits) for a in (values, others, runs.values))
    in_parallel(
        lambda lo, hi: _copy(source, other, starts, bounds, width, target, lo, hi),
        len(runs.sizes),
        runs.grain,
    )


def sums(values: NDArray[Any], sizes: Ints) -> Ints:
    """The sum of each run of integers."""
    totals = offsets(values)[offsets(sizes)]
    return totals[1:] - totals[:-1]


def numbered(runs: Runs) -> tuple[Runs, Index]:
    """The distinct integers of each run, and the place of each integer among those of its run."""
    bounds, counts = runs.bounds, np.empty(len(runs.sizes), np.int64)
    distinct, places = np.empty_like(runs.values), np.empty(len(runs.values), np.int32)
    in_parallel(
        lambda lo, hi: _number(runs.values, bounds, distinct, counts, places, lo, hi),
        len(counts),
        runs.grain,
    )
    return picked(distinct, bounds[:-1], counts), places


@kernel
def _copy(
    source: Ints,
    other: Ints,
    starts: Ints,
    bounds: Ints,
    width: int,
    target: Ints,
    lo: int,
    hi: int,
) -> None:
    for run in range(lo, hi):
        start, written = starts[run], target[bounds[run] * width :]
        read = source[start * width :] if start >= 0 else other[(-1 - start) * width :]
        for at in range((bounds[run + 1] - bounds[run]) * width):
            written[np.uint64(at)] = read[np.uint64(at)]


@allocating_kernel
def _number(
    values: Ints, bounds: Ints, distinct: Ints, counts: Ints, places: Index, lo: int, hi: int
) -> None:
    for run in range(lo, hi):
        span, bits = slice(bounds[run], bounds[run + 1]), 1
        while 1 << bits < 2 * (bounds[run + 1] - bounds[run]):
            bits += 1
        table = np.zeros(1 << bits, np.int32)
        counts[run] = _number_run(values[span], distinct[span], places[span], table, bits)


@kernel
def _number_run(values: Ints, distinct: Ints, places: Index, table: Index, bits: int) -> int:
    """`table` is a hash table with linear probing. A bucket holds a place plus one, or 0."""
    count, last = 0, np.uint64(len(table) - 1)
    for at in range(len(values)):
        bucket = (np.uint64(values[at]) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits)
        while table[bucket] and distinct[np.uint32(table[bucket] - 1)] != values[at]:
            bucket = (bucket + np.uint64(1)) & last
        if not table[bucket]:
            distinct[count] = values[at]
            count += 1
            table[bucket] = count
        places[at] = table[bucket] - 1
    return count
