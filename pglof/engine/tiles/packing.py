"""The stored form of a tile: a value for each of its parts, made of big-endian 8-byte words.

A tile has numbered slots, and a location's address is its tile and its slot. A slot whose
location has gone holds no copies until it is used again.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.engine.metrics import LARGEST, Metric
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import spans
from pglof.engine.runtime.kernels import Floats, Ints, allocating_kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.search.shortlist import Lists

SLOT_BITS = 16
SLOT_MASK = (1 << SLOT_BITS) - 1
LAST_TILE = 2**31 - 1  # A tile's id is stored as an integer.
# No count of rows reaches this, and a whole tile of smaller counts cannot overflow their sum.
MOST_ROWS = 1 << 47


class Part(IntEnum):
    POINTS = 1
    COPIES = 2
    # First the offset, in words, of each slot's list and of the end of the last one. Then the
    # lists, in which each entry is an address and a distance.
    LISTS = 3
    RADII = 4  # See `radii`.
    K_DISTANCE = 5
    LRD = 6
    LOF = 7


_INTEGER_PARTS = (Part.COPIES, Part.LISTS)


class Named(NamedTuple):
    """k-NN lists in which an index i stands for the address names[i]."""

    lists: Lists
    names: Ints

    @property
    def nbytes(self) -> int:
        return self.names.nbytes + sum(array.nbytes for array in self.lists)


def encode(values: NDArray[Any]) -> bytes:
    return values.byteswap().tobytes()


def decode(data: bytes, part: Part, shape: tuple[int, ...]) -> NDArray[Any]:
    """Raises DamagedError unless the bytes could be this part of a tile of this shape."""
    if len(data) % 8:
        raise DamagedError
    values = np.frombuffer(data, np.int64 if part in _INTEGER_PARTS else np.float64).byteswap()
    if part == Part.LISTS:
        starts = values[: shape[0] + 1]
        if not (len(starts) > shape[0] and starts[0] == len(starts) and starts[-1] == len(values)):
            raise DamagedError
        if (starts[1:] < starts[:-1]).any():
            raise DamagedError
        return values
    if len(values) != math.prod(shape) or not _possible(values, part):
        raise DamagedError
    return values.reshape(shape)


def _possible(values: NDArray[Any], part: Part) -> bool:
    if part == Part.POINTS:
        return bool(np.abs(values).max() <= LARGEST * 1e3)
    if part == Part.COPIES:
        return bool(values.min() >= 0 and values.max() < MOST_ROWS)
    # A stage may be NaN but never negative. A blank slot's radius is negative.
    return part == Part.RADII or not np.count_nonzero(values < 0)


def read_lists(words: Ints, bases: Ints, slots: Ints, own: Ints) -> Named:
    """Unpack the lists of the locations at the addresses `own`.

    `words` holds the LISTS of their tiles, end to end. For each location, `bases` says where its
    tile begins in `words`, and `slots` gives its slot.
    """
    first = words[bases + slots]
    count = (words[bases + slots + 1] - first) // 2
    # Unpacking an entry, and then finding its place among the tiles, takes up to nine words.
    resources().plan(72 * (int(count.sum()) + len(own)), "reading the stored neighbours")
    start = np.cumsum(count) - count
    at = np.repeat(bases + first, count) + 2 * spans(np.zeros_like(count), count)
    index = np.arange(len(at) + len(own), dtype=np.int32)
    distance = words[at + 1].view(np.float64)
    lists = Lists(start, count.astype(np.int32), index[: len(at)], distance, index[len(at) :])
    return Named(lists, np.concatenate([words[at], own]))


@allocating_kernel
def write_lists(old: Ints, entries: Ints, lists: Lists, names: Ints) -> Ints:
    """A tile's new LISTS. Each slot gets list entries[slot] of `lists`, or for -1 keeps its own."""
    slots, had = len(entries), old[0] - 1 if len(old) else 0
    size = slots + 1
    for slot in range(slots):
        if entries[slot] >= 0:
            size += 2 * lists.length[entries[slot]]
        elif slot < had:
            size += old[slot + 1] - old[slot]
    words, bits, at = np.empty(size, np.int64), lists.distance.view(np.int64), slots + 1
    for slot in range(slots):
        words[slot] = at
        if entries[slot] >= 0:
            start = lists.start[entries[slot]]
            for item in range(start, start + lists.length[entries[slot]]):
                words[at], words[at + 1] = names[lists.neighbor[item]], bits[item]
                at += 2
        elif slot < had:
            for item in range(old[slot], old[slot + 1]):
                words[at] = old[item]
                at += 1
    words[slots] = at
    return words


def radii(lists: Lists, size: Floats, k: int, metric: Metric) -> Floats:
    """For each list, a squared distance between points past which no new point can enter it."""
    result = np.full(len(size), np.inf)
    full = np.flatnonzero(lists.length >= k)
    radius = metric.between_points(lists.distance[lists.start[full] + lists.length[full] - 1])
    # The slack covers a point that would only tie with the last entry.
    slack = np.minimum(3e-6 * radius, 1e-13 * (metric.sizes_between_points(size[full]) + radius))
    result[full] = (radius + slack) ** 2
    return result
