"""The form in which long results leave a call: batches of whole columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pglof.database.wire.fields import NULL_INT, Values, batch_bytes, batches
from pglof.engine.runtime.indexing import taken
from pglof.engine.scoring.baseline import RowScores
from pglof.engine.scoring.ranking import most_outlying_first

BATCH = 1 << 15


class Batch(NamedTuple):
    """Columns by name, in the order that sql/ reads them. NULL is NULL_INT, NaN or None.

    A column of None is all NULL; a missing `key` is the text of `id`.
    """

    ints: dict[str, Values | None]
    floats: dict[str, Values]
    texts: dict[str, Values | None]


def bounded(result: Iterator[Batch]) -> Iterator[Batch]:
    """The same rows, with batches cut smaller where their texts are long."""
    # Taken now, for the batches are made after the call has returned.
    most_bytes = batch_bytes()
    return (piece for batch in result for piece in _cut(batch, most_bytes))


def _cut(batch: Batch, most_bytes: int) -> Iterator[Batch]:
    texts = [column for column in batch.texts.values() if column is not None]
    if not texts:
        yield batch
        return
    for rows in batches(texts, most_bytes):
        ints, words = (
            {name: None if column is None else column[rows] for name, column in columns.items()}
            for columns in (batch.ints, batch.texts)
        )
        yield Batch(ints, {name: column[rows] for name, column in batch.floats.items()}, words)


def id_and_key(keys: Values) -> tuple[Values | None, Values | None]:
    return (None, keys) if keys.dtype == object else (keys, None)


def scored_rows(keys: Values, scores: RowScores, top: int | None) -> Iterator[Batch]:
    """The columns of lof_scores. All the work is done at once, and only the cutting is lazy."""
    order = most_outlying_first(scores.lof, None if keys.dtype == object else keys, top)
    keys, lof, k_distance, lrd, flags = (taken(column, order) for column in (keys, *scores[:4]))

    def batch(rows: slice) -> Batch:
        ids, texts = id_and_key(keys[rows])
        flagged = np.where(np.isnan(lof[rows]), NULL_INT, flags[rows])
        floats = {"lof": lof[rows], "k_distance": k_distance[rows], "lrd": lrd[rows]}
        return Batch({"id": ids, "is_outlier": flagged}, floats, {"key": texts})

    return (batch(slice(lo, lo + BATCH)) for lo in range(0, len(order), BATCH))
