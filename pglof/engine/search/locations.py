"""Find the rows that share a location."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.simd import prefetch
from pglof.engine.runtime.threads import in_parallel, rows_at_once

_ROWS_PER_CHECK = 1 << 18  # A cancel is noticed after at most this many rows.
_PREFETCH_AHEAD = 24  # A row's hash bucket starts loading this many rows before it is needed.


class Locations(NamedTuple):
    """Locations are numbered in the order of their first rows."""

    of_row: Index
    first_row: Index
    copies: Ints


def find_locations(points: Floats, groups: Index, usable: Mask | None = None) -> Locations:
    """Points with equal bits in one group share a location. A row that is not usable gets -1."""
    count = len(points)
    found = Locations(
        np.zeros(count, np.int32), np.empty(count, np.int32), np.empty(count, np.int64)
    )
    if usable is not None and not usable.all():
        found.of_row[~usable] = -1
    codes = digests(points, groups)
    # The hash table's size is a power of two, and it is never more than two thirds full.
    table = np.zeros(1 << (count + count // 2).bit_length(), np.int64)
    total = 0
    for lo in range(0, count, _ROWS_PER_CHECK):
        resources().check()
        hi = min(lo + _ROWS_PER_CHECK, count)
        total = _number(points.view(np.int64), groups, codes, table, *found, total, lo, hi)
    return Locations(found.of_row, found.first_row[:total], found.copies[:total])


def digests(points: Floats, groups: Index) -> Ints:
    """A hash of each point with its group."""
    codes = np.empty(len(points), np.uint64)
    bits = points.view(np.uint64)
    grain = rows_at_once(points.shape[1])
    in_parallel(lambda lo, hi: _digest(bits, groups, codes, lo, hi), len(points), grain)
    return codes.view(np.int64)


@kernel
def _digest(
    bits: NDArray[np.uint64], groups: Index, codes: NDArray[np.uint64], lo: int, hi: int
) -> None:
    """Mix by xor-shifts and multiplications. The multipliers are odd, with well-spread bits."""
    half = np.uint64(32)
    for row in range(lo, hi):
        code = np.uint64(groups[row]) * np.uint64(0xD6E8FEB86659FD93)
        for axis in range(bits.shape[1]):
            code ^= bits[row, axis]
            code = (code ^ (code >> half)) * np.uint64(0x9E3779B97F4A7C15)
        code = (code ^ (code >> half)) * np.uint64(0xD6E8FEB86659FD93)
        codes[row] = code ^ (code >> half)


@kernel
def _number(
    bits: Ints,
    groups: Index,
    codes: Ints,
    table: Ints,
    of_row: Index,
    first_row: Index,
    copies: Ints,
    total: int,
    lo: int,
    hi: int,
) -> int:
    """Give rows lo..hi their location numbers, and return the number of locations so far.

    `table` is a hash table with linear probing, in which 0 is an empty bucket. A bucket's low 32
    bits hold the location's number plus one. Its high 32 bits hold half of the hash, so that a
    collision seldom has to read a point.
    """
    last = len(table) - 1
    for row in range(lo, hi):
        prefetch(table, codes[min(row + _PREFETCH_AHEAD, hi - 1)] & last)
        if of_row[row] < 0:
            continue
        slot, tag = codes[row] & last, codes[row] >> 32
        while table[slot] != 0:
            if table[slot] >> 32 == tag:
                location = (table[slot] & 0xFFFFFFFF) - 1
                other = first_row[location]
                same = groups[other] == groups[row]
                for axis in range(bits.shape[1]):
                    same &= bits[other, axis] == bits[row, axis]
                if same:
                    of_row[row] = location
                    copies[location] += 1
                    break
            slot = (slot + 1) & last
        else:
            table[slot] = (tag << 32) | (total + 1)
            of_row[row], first_row[total], copies[total] = total, row, 1
            total += 1
    return total
