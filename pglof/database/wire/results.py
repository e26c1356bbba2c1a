"""The two forms in which a result leaves a call: a list of rows, or batches of whole columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pglof.database.wire.fields import Values, batch_bytes, batches

BATCH_ROWS = 1 << 15

# A short result: its rows, each with its values by column name.
Answer = list[dict[str, Any]]
# Some rows of a long result: an array for each column, by name. NULL is NULL_INT, NaN or None,
# and a boolean is 0 or 1. None in place of an array means that the call does not fill the column.
Batch = dict[str, Values | None]
Result = Answer | Iterator[Batch]


def key_columns(keys: Values, id_name: str = "id", key_name: str = "key") -> Batch:
    """An integer key fills the id column, and any other key the text column."""
    if keys.dtype == object:
        return {id_name: None, key_name: keys}
    return {id_name: keys, key_name: None}


def stretches(count: int) -> Iterator[slice]:
    """Cut a result's rows into batches."""
    return (slice(lo, lo + BATCH_ROWS) for lo in range(0, count, BATCH_ROWS))


def bounded(result: Iterator[Batch]) -> Iterator[Batch]:
    """The same rows, with batches cut smaller where their texts are long."""
    # The limit is read now, because the batches are made after the call has returned.
    most_bytes = batch_bytes()
    return (piece for batch in result for piece in _cut(batch, most_bytes))


def _cut(batch: Batch, most_bytes: int) -> Iterator[Batch]:
    texts = [column for column in batch.values() if column is not None and column.dtype == object]
    if not texts:
        yield batch
        return
    for rows in batches(texts, most_bytes):
        yield {name: None if column is None else column[rows] for name, column in batch.items()}
