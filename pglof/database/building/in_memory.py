"""Build a tracked view's stages from nothing, as a new generation."""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from pglof.database.stored.store import NOWHERE, Store
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring import diagnosis
from pglof.engine.scoring.model import fit
from pglof.engine.tiles.cutting import TiledModel
from pglof.engine.tiles.directory import OUTLIERS


class Outcome(NamedTuple):
    """What a build or a refresh did. For a refresh, `rows` and `outliers` are the gain."""

    rows: int
    outliers: int
    rows_changed: list[int]
    seconds: list[float]


def clear(store: Store) -> None:
    """Empty the rows and scores by DELETE, for readers go on seeing them until the commit."""
    store.db.rows(f"DELETE FROM {store.table('rows')}; DELETE FROM {store.table('scores')}")


def report(store: Store, causes: Ints, groups: diagnosis.Groups) -> None:
    """Tell the caller which rows get no score, and which groups are too small to say much."""
    source = store.source
    diagnosis.report_build(causes, groups, source.settings, source.label, store.db)
    if source.partition:
        diagnosis.report_small_groups(groups, source.settings, store.db)


def build_in_memory(store: Store) -> Outcome:
    """Raises MemoryLimitError, before it writes anything, if the source does not fit."""
    source, started = store.source, time.perf_counter()
    rows = source.read(source.stored_fields)
    resources().plan(40 * len(rows.groups), f"storing the stages of {source.label}")
    reading = time.perf_counter() - started
    model = fit(rows.coordinates, rows.groups, rows.group_count, source.settings)
    report(store, diagnosis.count_causes(model.layout.cause), diagnosis.Groups.of(model.layout))

    tiled, ids = TiledModel(model, store.tracked.tile_size), np.arange(rows.group_count)
    store.add_groups(0, rows.labels)
    store.save_fitted(ids, model.fitted)
    store.write_parts(tiled.parts())
    store.write_directory(tiled.entries, tiled.groups, None, ids)
    store.write_rows(rows.columns, np.append(tiled.addresses, NOWHERE)[model.layout.location])
    store.write_scores(tiled.scores(), ids)
    seconds = list(model.seconds.values())
    seconds[0] += reading
    placed = int(model.layout.copies.sum())
    return Outcome(len(rows.groups), int(tiled.entries[:, OUTLIERS].sum()), [placed] * 4, seconds)
