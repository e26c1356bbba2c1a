"""Build a tracked view's stages by scoring the whole source in memory and cutting it into tiles."""

from __future__ import annotations

import time

import numpy as np

from pglof.database.building.former_rows import former_rows
from pglof.database.building.outcome import Outcome
from pglof.database.source.rows import RowReader
from pglof.database.stored import group_table, outlier_table, row_table, tables, tile_tables
from pglof.database.stored.generation import Generation
from pglof.database.stored.stored_columns import stored_fields
from pglof.database.stored.tile_tables import Writing
from pglof.engine import pipeline
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.model import STAGES
from pglof.engine.scoring.values import ValueModel
from pglof.engine.tiles.addresses import NOWHERE
from pglof.engine.tiles.cutting import TiledModel, addresses_for
from pglof.engine.tiles.value_slots import by_value


def build_in_memory(stored: Generation) -> Outcome:
    """Write only what differs from what is stored.

    Nothing that is stored is trusted: every stage is computed from the source. Raises
    MemoryLimitError if the source is too large.
    """
    source, started = stored.source, time.perf_counter()
    # A location is named by its lowest key, and `by_value` takes that to be its first row's.
    clause = f"ORDER BY {source.key.order}" if source.values else ""
    rows = RowReader(source, stored_fields(source)).all(clause)
    resources().plan(80 * len(rows.groups), f"storing the stages of {source.label}")
    former = former_rows(stored, rows.columns)
    reading = time.perf_counter() - started
    model = pipeline.fit(rows.named(source.label), source.settings, source.db, must_score=False)
    model.seconds[0] += reading
    if isinstance(model, ValueModel):
        model = by_value(model)

    layout = model.layout
    addresses = addresses_for(layout, stored.tracked.tile_size, former and former.addresses)
    # A row with no location has -1, and so takes the last entry.
    row_addresses = taken(np.append(addresses, NOWHERE), layout.location)
    emptied, written = former.differences(row_addresses) if former else (addresses[:0], None)
    if written is None or 2 * len(written) > len(row_addresses):
        tables.clear(stored)
        emptied, written = addresses[:0], None
    with stored.probing():
        ids = group_table.replace_groups(stored, rows.labels)
        group_table.save_fitted(stored, ids, model.fitted)
        writing = Writing.NEW if written is None else Writing.WHOLE
        outliers = _write_tiles(stored, TiledModel(model, addresses), ids, writing)
        stored.delete("rows", "address", emptied)
        row_table.write_rows(stored, rows.columns, row_addresses, written)
    placed = int(np.count_nonzero(layout.location >= 0))
    return Outcome(len(row_addresses), outliers, [placed] * len(STAGES), model.seconds)


def _write_tiles(stored: Generation, tiled: TiledModel, group_ids: Ints, writing: Writing) -> int:
    """Gives the number of outlying rows."""
    for table in tile_tables.OF_TILES:
        tile_tables.delete_others(stored, table, tiled.window.tiles)
    for sheet in tiled.sheets(tile_tables.sheet_bytes()):
        tile_tables.write_sheet(stored, sheet, group_ids, writing)
    pages = tiled.directory()
    tile_tables.delete_others(stored, "directory", pages.tiles if pages else tiled.window.tiles)
    if pages:
        tile_tables.write_sheet(stored, pages, group_ids, writing)
    outliers = tiled.outliers()
    outlier_table.save_outliers(stored, outliers, is_whole=True)
    return int(outliers.copies.sum())
