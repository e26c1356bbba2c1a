"""lof_scores and lof_neighbors: read a source, score it in memory, and store nothing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pglof.database.source.source import Rows, Source
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Values
from pglof.database.wire.results import BATCH, Batch, id_and_key, scored_rows
from pglof.engine.runtime.indexing import offsets, spans
from pglof.engine.runtime.kernels import Ints
from pglof.engine.scoring import diagnosis
from pglof.engine.scoring.baseline import RowScores
from pglof.engine.scoring.model import Model, fit
from pglof.engine.stages import neighbor_counts
from pglof.spec.errors import LofError
from pglof.spec.options import Options


def scores(
    db: Connection, options: Options, source: int | None, top: int | None = None
) -> Iterator[Batch]:
    if top is not None and top < 0:
        raise LofError(f"top must be 0 or more, not {top}")
    opened = open_source(db, source, options)
    rows = opened.read_keyed()
    return scored_rows(rows.columns[0], score_rows(opened, rows)[1], top)


def score_rows(source: Source, rows: Rows) -> tuple[Model, RowScores]:
    """Score, and tell the caller about whatever could not be."""
    diagnosis.refuse_swapped(rows.coordinates, source.settings, source.label)
    model = fit(rows.coordinates, rows.groups, rows.group_count, source.settings, lean=True)
    diagnosis.refuse_unscorable(model, source.label, bool(source.partition))
    found = diagnosis.row_scores(model)
    diagnosis.report_unscored(found, source.label, source.db)
    if source.partition:
        diagnosis.report_small_groups(diagnosis.Groups.of(model.layout), source.settings, source.db)
    return model, found


def first_rows(model: Model) -> Ints:
    """The first row at each location: that of its lowest key, where rows were read in order."""
    location = model.layout.location
    first = np.full(len(model.layout.copies) + 1, len(location))
    np.minimum.at(first, location, np.arange(len(location)))
    return first[:-1]


def neighbors(db: Connection, options: Options, source: int | None) -> Iterator[Batch]:
    opened = open_source(db, source, options)
    rows = opened.read_keyed(ordered=True)
    model, found = score_rows(opened, rows)
    keys, scored = rows.columns[0], np.flatnonzero(~np.isnan(found.lof))
    names = keys[first_rows(model)]
    counts = neighbor_counts(model.near, model.scores.k_distance)
    locations = model.layout.location[scored]
    cuts = np.flatnonzero(np.diff(offsets(counts[locations] + 1)[:-1] // BATCH)) + 1
    return (
        _edges(model, names, keys[piece], at, counts[at])
        for piece, at in zip(np.split(scored, cuts), np.split(locations, cuts), strict=True)
        if len(piece)
    )


def _edges(model: Model, names: Values, keys: Values, locations: Values, counts: Values) -> Batch:
    """A row's own location comes first, where other rows share it."""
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
    (ids, texts), (other_ids, other_texts) = id_and_key(keys[row]), id_and_key(names[other])
    return Batch(
        {"id": ids, "neighbor_id": other_ids, "rank": rank, "copies": copies},
        {"distance": distance, "reach_distance": reach},
        {"key": texts, "neighbor_key": other_texts},
    )
