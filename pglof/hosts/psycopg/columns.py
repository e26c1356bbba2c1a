"""Give the result of a call made in the client the columns and values that SQL would give it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pglof.database.wire.fields import NULL_INT, Values
from pglof.database.wire.results import Batch, Result
from pglof.spec.columns import Column, Columns


def as_columns(result: Result, columns: Columns) -> Iterator[dict[str, list[Any]]]:
    """One piece or more, so that even an empty result names its columns."""
    if isinstance(result, list):
        yield {column.name: [_value(row[column.name]) for row in result] for column in columns}
        return
    pieces = (_lists(batch, columns) for batch in result)
    yield next(pieces, {column.name: [] for column in columns})
    yield from pieces


def _value(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _lists(batch: Batch, columns: Columns) -> dict[str, list[Any]]:
    count = max(len(values) for values in batch.values() if values is not None)
    lists: dict[str, list[Any]] = {}
    for column in columns:
        if (values := batch[column.name]) is not None:
            lists[column.name] = _list(values, column)
        elif column.text_of:
            lists[column.name] = [None if n is None else str(n) for n in lists[column.text_of]]
        else:
            lists[column.name] = [None] * count
    return lists


def _list(values: Values, column: Column) -> list[Any]:
    items: list[Any] = (values == 1 if column.sql_type == "boolean" else values).tolist()
    if column.choices:
        return [column.choices[at] for at in items]
    if values.dtype != object:
        nulls = np.isnan(values) if values.dtype.kind == "f" else values == NULL_INT
        for at in np.flatnonzero(nulls[:, 0] if column.length else nulls).tolist():
            items[at] = None
    return items
