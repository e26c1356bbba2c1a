"""Give the result of a call made in the client the columns and values that SQL would give it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import timedelta
from itertools import chain
from typing import Any

import numpy as np

from pglof.database.calls.dispatch import Result
from pglof.database.wire.fields import NULL_INT
from pglof.database.wire.results import Batch
from pglof.spec.options import PROBLEMS


def as_columns(result: Result, names: tuple[str, ...]) -> Iterator[dict[str, list[Any]]]:
    """One piece or more, so that even an empty result names its columns."""
    if isinstance(result, list):
        yield {name: [_value(name, row[name]) for row in result] for name in names}
        return
    pieces = map(_lists, result)
    first: dict[str, list[Any]] = next(pieces, {name: [] for name in names})
    for piece in chain([first], pieces):
        yield {name: piece[name] for name in names}


def _value(name: str, value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    return timedelta(seconds=value) if name == "duration" else value


def _lists(batch: Batch) -> dict[str, list[Any]]:
    lists = {name: _nulled(values, np.isnan(values)) for name, values in batch.floats.items()}
    count = len(next(iter(lists.values())))
    for name, numbers in batch.ints.items():
        if numbers is None:
            lists[name] = [None] * count
        elif name == "problem":
            lists[name] = [PROBLEMS[at] for at in numbers.tolist()]
        else:
            shown = numbers == 1 if name == "is_outlier" else numbers
            lists[name] = _nulled(shown, numbers == NULL_INT)
    for name, texts in batch.texts.items():
        if texts is None:
            lists[name] = [None if n is None else str(n) for n in lists[name.replace("key", "id")]]
        else:
            lists[name] = texts.tolist()
    return lists


def _nulled(values: Any, nulls: Any) -> list[Any]:
    items: list[Any] = values.tolist()
    for at in np.flatnonzero(nulls).tolist():
        items[at] = None
    return items
