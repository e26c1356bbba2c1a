"""Give the result of a call made in the client the columns and values that SQL would give it."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import Any

import numpy as np

from pglof.database.calls import Result
from pglof.database.fields import NULL_INT
from pglof.database.results import Batch
from pglof.options import PROBLEMS


def as_columns(result: Result, names: tuple[str, ...]) -> dict[str, list[Any]]:
    if isinstance(result, list):
        return {name: [_value(name, row[name]) for row in result] for name in names}
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for batch in result:
        for name, values in _lists(batch).items():
            columns[name] += values
    return columns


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
