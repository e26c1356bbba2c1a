"""Build a tracked view's stages by scoring the whole source in memory and cutting it into tiles."""

from __future__ import annotations

import time

import numpy as np

from pglof.database.building.outcome import Outcome
from pglof.database.source.rows import RowReader
from pglof.database.stored import group_table, row_tables, tile_tables
from pglof.database.stored.generation import Generation
from pglof.database.stored.row_tables import NOWHERE
from pglof.database.stored.stored_columns import stored_fields
from pglof.engine import pipeline
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.model import STAGES
from pglof.engine.tiles.cutting import TiledModel
from pglof.engine.tiles.directory import OUTLIERS


def build_in_memory(stored: Generation) -> Outcome:
    """Raises MemoryLimitError, before it writes anything, if the source does not fit."""
    source, started = stored.source, time.perf_counter()
    rows = RowReader(source, stored_fields(source)).all()
    resources().plan(40 * len(rows.groups), f"storing the stages of {source.label}")
    reading = time.perf_counter() - started
    dataset = rows.named(source.label)
    model = pipeline.fit(dataset, source.settings, source.db, must_score=False)
    model.seconds[0] += reading

    tiled, ids = TiledModel(model, stored.tracked.tile_size), np.arange(dataset.group_count)
    group_table.add_groups(stored, 0, rows.labels)
    group_table.save_fitted(stored, ids, model.fitted)
    tile_tables.write_parts(stored, tiled.parts())
    tile_tables.write_directory(stored, tiled.entries, ids[tiled.groups])
    # A row with no location has -1, and so takes the last entry.
    addresses = np.append(tiled.addresses, NOWHERE)[model.layout.location]
    row_tables.write_rows(stored, rows.columns, addresses)
    row_tables.write_scores(stored, tiled.scores(), ids)
    placed, outliers = int(model.layout.copies.sum()), int(tiled.entries[:, OUTLIERS].sum())
    return Outcome(len(addresses), outliers, [placed] * len(STAGES), model.seconds)
