"""Sort rows into the groups of `partition_by`, by the equality of the columns' own types."""

from __future__ import annotations

from collections.abc import Sequence
from operator import length_hint

import numpy as np

from pglof.database.source.columns import Column
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import NULL_FLOAT, NULL_INT, Values, unnested
from pglof.engine.runtime.kernels import Index
from pglof.engine.runtime.resources import resources
from pglof.engine.search.locations import find_locations

# For each partition column, the text of its value in each group. With no columns, one group.
Labels = list[Values]


def label_count(labels: Labels) -> int:
    return len(labels[0]) if labels else 1


def group_rows(
    db: Connection, columns: Sequence[Column], values: Sequence[Values], count: int
) -> tuple[Index, Labels]:
    """Each row's group, given the `verbatim` fields of the partition columns."""
    everyone = np.zeros(count, np.int32)
    if not columns:
        return everyone, []
    found = find_locations(np.column_stack([_codes(column) for column in values]), everyone)
    labels = [_texts(column[found.first_row]) for column in values]
    ranks = _ranks(db, columns, labels)
    firsts = np.unique(ranks, return_index=True)[1]
    return ranks[found.of_row], [column[firsts] for column in labels]


def match(db: Connection, columns: Sequence[Column], known: Labels, asked: Labels) -> Index:
    """The place of each asked label among the known ones, or -1."""
    if not columns:
        return np.zeros(1, np.int32)
    count = label_count(known)
    ranks = _ranks(db, columns, [np.concatenate(pair) for pair in zip(known, asked, strict=True)])
    places = np.full(len(ranks), -1, np.int32)
    places[ranks[:count]] = np.arange(count)
    return places[ranks[count:]]


def typed_labels(columns: Sequence[Column], labels: Labels) -> tuple[str, list[object]]:
    """A subquery with each label's `place`, and its values p1, p2... in the columns' types."""
    arrays = {f"p{at}": texts for at, texts in enumerate(labels, 1)}
    source, parameters = unnested({"place": np.arange(label_count(labels)), **arrays})
    casts = "".join(
        f", p{at}::{column.any_length}{column.collate} AS p{at}"
        for at, column in enumerate(columns, 1)
    )
    return f"(SELECT place{casts} FROM {source} AS u)", parameters


def _ranks(db: Connection, columns: Sequence[Column], labels: Labels) -> Index:
    """A number for each label, the same for equal labels.

    The server decides, because texts that differ can be equal values, as 1.0 and 1.00 are.
    """
    if not label_count(labels):
        return np.empty(0, np.int32)
    # All the labels cross at once, and are copied several times.
    letters = sum(sum(map(length_hint, texts.tolist())) for texts in labels)
    resources().require(8 * letters, "comparing the values of partition_by")
    source, parameters = typed_labels(columns, labels)
    order = ", ".join(f"p{at}" for at in range(1, len(columns) + 1))
    row = db.rows(
        f"SELECT {db.packed('array_agg(rank - 1 ORDER BY place)')} AS ranks FROM "
        f"(SELECT place, dense_rank() OVER (ORDER BY {order}) AS rank FROM {source} AS l) AS r",
        *parameters,
    )[0]
    ranks: Index = db.unpacked(row["ranks"], "i8").astype(np.int32)
    return ranks


def _codes(values: Values) -> Values:
    """The values as floats that are equal if, and only if, the values are."""
    if values.dtype == object:
        texts = values.tolist()
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        return np.fromiter(map(numbers.__getitem__, texts), float, len(texts))
    # A float cannot hold all 64 bits, so each half gets its own.
    return values.view(np.int32).reshape(-1, 2).astype(float)


def _texts(values: Values) -> Values:
    if values.dtype == object:
        return values
    nulls = (NULL_INT, NULL_FLOAT)
    return np.array([None if x in nulls else repr(x) for x in values.tolist()], object)
