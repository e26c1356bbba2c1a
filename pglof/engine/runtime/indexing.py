"""Array idioms that several parts of the engine share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, Index, Ints, allocating_kernel, kernel
from pglof.engine.runtime.threads import in_parallel

_Value = TypeVar("_Value", bound=np.generic)
_WORTH_THREADS = 1 << 16  # A shorter index is not worth starting threads for.
# Addresses come from the same few tiles again and again. So values are remembered, by their last
# bits, in a table of this size.
_RECENT = 256


def taken(values: NDArray[_Value], index: NDArray[Any]) -> NDArray[_Value]:
    """values[index] along the first axis, on every thread. An index of -1 takes the last."""
    if len(index) < _WORTH_THREADS or values.dtype.hasobject:
        return values.take(index, axis=0)
    result = np.empty((len(index), *values.shape[1:]), values.dtype)
    in_parallel(
        lambda lo, hi: values.take(index[lo:hi], axis=0, out=result[lo:hi], mode="wrap"), len(index)
    )
    return result


def stacked(portions: Iterable[tuple[NDArray[Any], ...]]) -> list[NDArray[Any]]:
    """Join the first array of every portion, then the second, and so on."""
    return [np.concatenate(column) for column in zip(*portions, strict=True)]


def distinct(*arrays: Ints) -> Ints:
    """The sorted values that any of the arrays holds. np.unique is several times slower."""
    values = np.concatenate(arrays)
    values = values[: _drop_recent(values)]
    values.sort()
    # Equal values are now adjacent, so none of them is missed.
    return values[: _drop_recent(values)].copy()


def places_in(known: Ints, values: Ints) -> Ints:
    """The place of each value among the `known` ones, which are sorted and distinct, or -1."""
    places = np.empty(len(values), np.int64)
    if len(values) < 4 * _WORTH_THREADS:
        _look_up(known, values, places)
    else:
        in_parallel(lambda lo, hi: _look_up(known, values[lo:hi], places[lo:hi]), len(values))
    return places


def cut(items: Ints, weights: Ints, most: int) -> list[Ints]:
    """Cut items into consecutive pieces that each weigh about `most`."""
    totals = weights.cumsum()
    if not len(totals) or totals[-1] <= most:
        return [items]
    return np.split(items, np.flatnonzero(np.diff(totals // max(most, 1))) + 1)


def offsets(counts: NDArray[Any]) -> Ints:
    """For consecutive runs of these lengths: where each run starts, then where the last ends."""
    result = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=result[1:])
    return result


def spans(starts: NDArray[Any], counts: NDArray[Any]) -> Ints:
    """Concatenate range(start, start + count) for each start and count."""
    ends = offsets(counts)
    joined: Ints = (starts - ends[:-1]).repeat(counts) + np.arange(ends[-1])
    return joined


def spread(starts: Ints, sizes: Ints, counts: Ints) -> Ints:
    """For each run of places, `count` of them at even steps from its start."""
    steps = spans(np.zeros_like(counts), counts)
    places: Ints = starts.repeat(counts) + steps * sizes.repeat(counts) // counts.repeat(counts)
    return places


def grouped(labels: Index, count: int) -> tuple[Index, Ints]:
    """A stable order that sorts labels in range(count), and the offsets of each label in it."""
    if count == 1:
        return np.arange(len(labels), dtype=np.int32), np.array([0, len(labels)])
    bounds = offsets(np.bincount(labels, minlength=count))
    order = np.empty(len(labels), np.int32)
    _scatter(labels, bounds.copy(), order)
    return order, bounds


def ranked(values: Floats, groups: Index, count: int) -> tuple[Ints, Ints]:
    """The order that sorts by group and then by value, and the offset of each group in it."""
    by_value = np.argsort(values)
    order, bounds = grouped(groups[by_value], count)
    return by_value[order], bounds


@kernel
def _scatter(labels: Index, free: Ints, order: Index) -> None:
    for item in range(len(labels)):
        order[free[labels[item]]] = item
        free[labels[item]] += 1


@allocating_kernel
def _drop_recent(values: Ints) -> int:
    """Move the values to the front, except for those just seen. Gives how many are left."""
    # At first, each place of the table has a value that does not belong there.
    recent, count = np.arange(1, _RECENT + 1), 0
    for value in values:
        values[np.uint64(count)] = value
        count += recent[np.uint64(value % _RECENT)] != value
        recent[np.uint64(value % _RECENT)] = value
    return count


@kernel
def _look_up(known: Ints, values: Ints, places: Ints) -> None:
    """A value lies no more places from the last one found than the two differ by."""
    last = 0
    for at in range(len(values)):
        value, place = values[at], -1
        if len(known) and known[0] <= value <= known[-1]:
            far = min(max(last + value - known[np.uint64(last)], 0), len(known) - 1)
            # Where no value between the two is missing, it lies exactly that far.
            count = 1 if known[np.uint64(far)] == value else abs(far - last) + 1
            last = far if count == 1 else min(far, last)
            while count > 1:
                last += count // 2 * (known[np.uint64(last + count // 2)] <= value)
                count -= count // 2
            place = last if known[np.uint64(last)] == value else -1
        places[at] = place
