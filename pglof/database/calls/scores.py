"""lof_scores and lof_neighbors: read a source, score it in memory, and store nothing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pglof.database.source.rows import read_keyed
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import NULL_INT, Values
from pglof.database.wire.results import BATCH_ROWS, Batch, key_columns, stretches
from pglof.engine import pipeline
from pglof.engine.runtime.indexing import offsets, spans, taken
from pglof.engine.scoring.baseline import RowScores
from pglof.engine.scoring.model import Model
from pglof.engine.scoring.ranking import most_outlying_first
from pglof.engine.stages import neighbor_counts
from pglof.spec.calls import Neighbors, Scores


def scores(db: Connection, call: Scores) -> Iterator[Batch]:
    source = open_source(db, call.source, call.options)
    rows = read_keyed(source)
    found = pipeline.fit(rows.named(source.label), source.settings, db, lean=True).row_scores()
    return score_batches(rows.columns[0], found, call.top)


def score_batches(keys: Values, found: RowScores, top: int | None = None) -> Iterator[Batch]:
    """The columns of lof_scores. The rows are sorted now, and cut into batches as they are read."""
    order = most_outlying_first(found.lof, None if keys.dtype == object else keys, top)
    keys, lof, k_distance, lrd, flags = (taken(column, order) for column in (keys, *found[:4]))
    return (
        {
            **key_columns(keys[rows]),
            "lof": lof[rows],
            "is_outlier": np.where(np.isnan(lof[rows]), NULL_INT, flags[rows]),
            "k_distance": k_distance[rows],
            "lrd": lrd[rows],
        }
        for rows in stretches(len(order))
    )


def neighbors(db: Connection, call: Neighbors) -> Iterator[Batch]:
    source = open_source(db, call.source, call.options)
    rows = read_keyed(source, ordered=True)
    model = pipeline.fit(rows.named(source.label), source.settings, db, lean=True)
    keys, scored = rows.columns[0], np.flatnonzero(~np.isnan(model.row_scores().lof))
    names = keys[model.layout.first_rows()]
    counts = neighbor_counts(model.near, model.scores.k_distance)
    locations = model.layout.location[scored]
    cuts = np.flatnonzero(np.diff(offsets(counts[locations] + 1)[:-1] // BATCH_ROWS)) + 1
    return (
        _edges(model, names, keys[piece], at, counts[at])
        for piece, at in zip(np.split(scored, cuts), np.split(locations, cuts), strict=True)
        if len(piece)
    )


def _edges(model: Model, names: Values, keys: Values, locations: Values, counts: Values) -> Batch:
    """The result for the rows with these keys, locations and counts of neighbouring locations.

    `names` has the lowest key of every location. If other rows share a row's own location, that
    location is its first neighbour.
    """
    near, lists = model.near, model.near.lists
    shared = (near.own_copies[locations] > 0).astype(np.int64)
    row = np.repeat(np.arange(len(keys)), counts + shared)
    rank = spans(np.ones_like(shared), counts + shared)
    home, at = locations[row], rank - 1 - shared[row]
    is_own, entry = at < 0, lists.start[home] + np.maximum(at, 0)
    other = np.where(is_own, home, lists.neighbor[entry])
    distance = np.where(is_own, 0.0, lists.distance[entry])
    reach = np.maximum(distance, model.k_distance[other, model.scores.k_index[home]])
    copies = np.where(is_own, near.own_copies[home], near.copies[other])
    return {
        **key_columns(keys[row]),
        **key_columns(names[other], "neighbor_id", "neighbor_key"),
        "rank": rank,
        "distance": distance,
        "reach_distance": reach,
        "copies": copies,
    }
