"""Array idioms that several parts of the engine share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel
from pglof.engine.runtime.threads import in_parallel

_Value = TypeVar("_Value", bound=np.generic)
_WORTH_THREADS = 1 << 16  # A shorter index is not worth starting threads for.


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


def offsets(counts: NDArray[Any]) -> Ints:
    """For consecutive runs of these lengths: where each run starts, then where the last ends."""
    result = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=result[1:])
    return result


def spans(starts: NDArray[Any], counts: NDArray[Any]) -> Ints:
    """Concatenate range(start, start + count) for each start and count."""
    ends = offsets(counts)
    joined: Ints = np.repeat(starts - ends[:-1], counts) + np.arange(ends[-1])
    return joined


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
