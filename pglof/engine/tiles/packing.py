"""Whole numbers in as few bytes as they need.

A packed run starts with one byte, its width. Each number then takes that many bytes, highest
first. pglof.number() reads the same form in SQL.
"""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.kernels import Bytes, Ints, kernel, step
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.runs import Runs

# No number of this many bytes is negative.
_WIDEST = 7


def packed(numbers: Runs) -> Runs:
    """Runs of bytes, for runs of numbers that are not negative."""
    values = numbers.values.astype(np.int64, copy=False)
    widths = np.empty(len(numbers.sizes), np.int64)
    _measure(values, numbers.sizes, widths)
    sizes = 1 + widths * numbers.sizes
    data = np.empty(sizes.sum(), np.uint8)
    _pack(values, numbers.sizes, widths, data)
    return Runs(data, sizes)


def unpacked(data: Runs) -> Runs:
    counts = counted(data)
    total = int(counts.sum())
    resources().require(8 * total, "reading the tiles", at_least=True)
    values = np.empty(total, np.int64)
    _unpack(data.values, counts, values)
    return Runs(values, counts)


def counted(data: Runs) -> Ints:
    """How many numbers each run has. Raises DamagedError unless it could be from `packed`."""
    counts = np.empty(len(data.sizes), np.int64)
    if not _count(data.values, data.sizes, counts):
        raise DamagedError
    return counts


@step
def number(run: Bytes, at: int) -> int:
    """One number of a packed run."""
    width, value = np.int64(run[0]), 0
    for byte in range(1 + at * width, 1 + (at + 1) * width):
        value = value << 8 | run[np.uint64(byte)]
    return value


@kernel
def _measure(values: Ints, sizes: Ints, widths: Ints) -> None:
    first = 0
    for run in range(len(sizes)):
        bits, width = 0, 1
        for at in range(first, first + sizes[run]):
            bits |= values[np.uint64(at)]
        while width < _WIDEST and bits >> (8 * width):
            width += 1
        widths[run] = width
        first += sizes[run]


@kernel
def _pack(values: Ints, sizes: Ints, widths: Ints, data: Bytes) -> None:
    first = written = 0
    for run in range(len(sizes)):
        numbers, width = values[first : first + sizes[run]], widths[run]
        data[written] = width
        for byte in range(width):
            target, shift = data[written + 1 + byte :], 8 * (width - 1 - byte)
            for at in range(len(numbers)):
                target[np.uint64(at * width)] = numbers[at] >> shift
        first += len(numbers)
        written += 1 + width * len(numbers)


@kernel
def _count(data: Bytes, sizes: Ints, counts: Ints) -> bool:
    """Gives whether every run is well formed."""
    first = 0
    for run in range(len(sizes)):
        if not 0 < sizes[run] <= len(data) - first:
            return False
        width = np.int64(data[first])
        if not 0 < width <= _WIDEST or (sizes[run] - 1) % width:
            return False
        counts[run] = (sizes[run] - 1) // width
        first += sizes[run]
    return True


@kernel
def _unpack(data: Bytes, counts: Ints, values: Ints) -> None:
    first = read = 0
    for run in range(len(counts)):
        numbers, width = values[first : first + counts[run]], np.int64(data[read])
        for at in range(len(numbers)):
            numbers[at] = 0
        for byte in range(width):
            source = data[read + 1 + byte :]
            for at in range(len(numbers)):
                numbers[at] = numbers[at] << 8 | source[np.uint64(at * width)]
        first += len(numbers)
        read += 1 + int(width) * len(numbers)
