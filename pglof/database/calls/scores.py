"""lof_scores and lof_neighbors: read a source, score it in memory, and store nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pglof.database.calls.carrying import Carried
from pglof.database.source.key_values import Keys
from pglof.database.source.rows import read_keyed
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import NULL_INT, Values
from pglof.database.wire.results import BATCH_ROWS, Batch, Sent, stretches
from pglof.engine import pipeline
from pglof.engine.runtime.indexing import offsets, spans, taken
from pglof.engine.runtime.kernels import Ints
from pglof.engine.scoring.baseline import RowScores
from pglof.engine.scoring.model import Model
from pglof.engine.scoring.ranking import most_outlying_first
from pglof.engine.stages import neighbor_counts
from pglof.spec.calls import Neighbors, Scores
from pglof.spec.columns import Column


def scores(db: Connection, call: Scores) -> Iterator[Batch]:
    source = open_source(db, call.origin, call.options)
    carried = Carried(source, call)
    keys, rows = read_keyed(source, carried.fields)
    found = pipeline.fit(rows.named(source.label), source.settings, db, lean=True).row_scores()
    return score_batches(keys, found, partial(carried.of, rows), call.top)


def score_batches(
    keys: Keys,
    found: RowScores,
    carried: Callable[[Ints], dict[Column, Sent]],
    top: int | None = None,
) -> Iterator[Batch]:
    """The columns of lof_scores. The rows are sorted now, and cut into batches as they are read."""
    order = most_outlying_first(found.lof, keys.integers, top)
    lof, k_distance, lrd, flags = (taken(column, order) for column in found[:4])
    keys = keys[order]
    return (
        Batch(
            {
                **keys[rows].as_columns(),
                "lof": lof[rows],
                "is_outlier": np.where(np.isnan(lof[rows]), NULL_INT, flags[rows]),
                "k_distance": k_distance[rows],
                "lrd": lrd[rows],
            },
            carried(order[rows]),
        )
        for rows in stretches(len(order))
    )


def neighbors(db: Connection, call: Neighbors) -> Iterator[Batch]:
    source = open_source(db, call.origin, call.options)
    carried = Carried(source, call)
    keys, rows = read_keyed(source, carried.fields, ordered=True)
    model = pipeline.fit(rows.named(source.label), source.settings, db, lean=True)
    scored, firsts = np.flatnonzero(~np.isnan(model.row_scores().lof)), model.layout.first_rows()
    counts = neighbor_counts(model.near, model.scores.k_distance)
    locations = model.layout.location[scored]
    cuts = np.flatnonzero(np.diff(offsets(counts[locations] + 1)[:-1] // BATCH_ROWS)) + 1

    def batch(piece: Ints, at: Values) -> Batch:
        row, other, columns = _edges(model, at, counts[at])
        # A location is named by its first row, which has the lowest key.
        here, there = piece[row], firsts[other]
        return Batch(
            keys[here].as_columns() | keys[there].as_columns("neighbor_") | columns,
            carried.of(rows, here) | carried.of(rows, there, "neighbor_"),
        )

    return map(batch, np.split(scored, cuts), np.split(locations, cuts))


def _edges(model: Model, locations: Values, counts: Values) -> tuple[Ints, Values, dict[str, Sent]]:
    """The edges of rows at these locations, which have so many neighbouring locations.

    Gives each edge's place among the rows, its other location, and its columns. If other rows share
    a row's own location, that location is its first neighbour.
    """
    near, lists = model.near, model.near.lists
    shared = (near.own_copies[locations] > 0).astype(np.int64)
    row = np.repeat(np.arange(len(locations)), counts + shared)
    rank = spans(np.ones_like(shared), counts + shared)
    home, at = locations[row], rank - 1 - shared[row]
    is_own, entry = at < 0, lists.start[home] + np.maximum(at, 0)
    other = np.where(is_own, home, lists.neighbor[entry])
    distance = np.where(is_own, 0.0, lists.distance[entry])
    reach = np.maximum(distance, model.k_distance[other, model.scores.k_index[home]])
    copies = np.where(is_own, near.own_copies[home], near.copies[other])
    columns = {"rank": rank, "distance": distance, "reach_distance": reach, "copies": copies}
    return row, other, dict(columns)
