"""The two forms in which a result leaves a call: a list of rows, or batches of whole columns."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

from pglof.database.wire.fields import NULL_INT, Values, batch_bytes, batches
from pglof.database.wire.images import image
from pglof.engine.texts.column import Texts
from pglof.spec.batches import batch_fields
from pglof.spec.columns import Column, Columns

BATCH_ROWS = 1 << 15

# A short result: its rows, each with its values by column name.
Answer = list[dict[str, Any]]
# In an array, NULL is NULL_INT or NaN, and a boolean is 0 or 1.
Sent = Values | Texts


class Batch(NamedTuple):
    """Some rows of a long result. A column that the call does not fill is left out."""

    columns: dict[str, Sent]
    # What a client asked to have of each source row.
    carried: dict[Column, Sent]

    @property
    def every_column(self) -> list[Sent]:
        return [*self.columns.values(), *self.carried.values()]


Result = Answer | Iterator[Batch]


def stretches(count: int) -> Iterator[slice]:
    """Cut a result's rows into batches. Even no rows make one, which says what was carried."""
    return (slice(lo, lo + BATCH_ROWS) for lo in range(0, max(count, 1), BATCH_ROWS))


def bounded(result: Iterator[Batch]) -> Iterator[Batch]:
    """The same rows, with batches cut smaller where their texts are long."""
    # The limit is read now, because the batches are made after the call has returned.
    most_bytes = batch_bytes()
    return (piece for batch in result for piece in _cut(batch, most_bytes))


def packed(batch: Batch, result: Columns) -> dict[str, Any]:
    """The batch as fields of pglof.batch. Its `result` lists the carried columns."""
    separator, null = _unused_marks([c for c in batch.every_column if isinstance(c, Texts)])

    def as_field(values: Sent) -> bytes | None:
        if not len(values):
            return None
        return values.joined(separator, null) if isinstance(values, Texts) else image(values)

    row: dict[str, Any] = {
        "null_int": NULL_INT,
        "separator": separator.decode(),
        "null_text": null.decode(),
        "carried": list(map(as_field, batch.carried.values())),
        "result": [column._asdict() for column in batch.carried],
    }
    fields = batch_fields(result)
    for name, values in batch.columns.items():
        parts = [values] if isinstance(values, Texts) or values.ndim == 1 else values.T
        row.update(zip(fields[name], map(as_field, parts), strict=True))
    return row


def _unused_marks(columns: list[Texts]) -> tuple[bytes, bytes]:
    """A separator and a sign for NULL that no text holds. One byte each nearly always does."""
    letters, ending = b"".join(column.joined(b"") for column in columns), b""
    while b"\x1f" + ending in letters or b"\x1e" + ending in letters:
        ending += secrets.token_hex(1).encode()
    return b"\x1f" + ending, b"\x1e" + ending


def _cut(batch: Batch, most_bytes: int) -> Iterator[Batch]:
    every = batch.every_column
    for rows in batches(every, most_bytes) if len(every[0]) else [slice(0)]:
        yield Batch(
            {name: values[rows] for name, values in batch.columns.items()},
            {column: values[rows] for column, values in batch.carried.items()},
        )
