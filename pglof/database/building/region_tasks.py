"""The tasks of a build by regions. Each does one step, for a piece of the source or a region."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pglof.database.building import spill
from pglof.database.source.rows import RowReader
from pglof.database.source.source import Source
from pglof.database.stored import group_table, outlier_table, row_table, tile_tables
from pglof.database.stored.generation import Generation
from pglof.database.stored.stored_columns import stored_fields
from pglof.database.stored.tile_tables import Writing
from pglof.engine.metrics import SCORABLE
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import cut, offsets
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.runs import Runs
from pglof.engine.scoring import diagnosis
from pglof.engine.search.locations import find_locations
from pglof.engine.search.tree import cells, plant
from pglof.engine.tiles import tile_stages
from pglof.engine.tiles.addresses import NOWHERE, Window, tiles_of
from pglof.engine.tiles.directory import entries_before_search, paged
from pglof.engine.tiles.outliers import outliers_in
from pglof.engine.tiles.parts import LISTS, Form, Part, Sheet
from pglof.engine.tiles.regions import Regions
from pglof.engine.tiles.tile_cache import Tiles

# A task takes the generation to write, the source as of the build's snapshot, and an argument.
# It gives a value that JSON can hold.
Task = Callable[[Generation, Source, Any], Any]
_LARGEST_REGION = 1 << 20


def capacity(stored: Generation) -> int:
    """How many rows one task holds. Half of the memory is left for tiles of adjoining regions."""
    source, settings = stored.source, stored.source.settings
    each = RowReader(source, stored_fields(source)).row_bytes
    each += 70 * settings.ks[-1] + 24 * len(settings.ks)
    return max(64, min(_LARGEST_REGION, resources().max_memory // (2 * each)))


def scatter(stored: Generation, source: Source, argument: tuple[str, Regions]) -> list[int]:
    """Send a piece of the source to its regions. Gives `count_causes` of its rows."""
    origin, regions = argument
    causes = diagnosis.count_causes(np.empty(0, np.int8))
    for rows in RowReader(source, stored_fields(source)).in_batches(origin, capacity(stored) // 2):
        points, cause = source.settings.metric.embed(rows.coordinates)
        groups = group_table.group_ids(stored, rows.labels, add=True).astype(np.int32)[rows.groups]
        good, bad = np.flatnonzero(cause == SCORABLE), np.flatnonzero(cause != SCORABLE)
        row_table.write_rows(stored, rows.columns, np.full(len(cause), NOWHERE), bad)
        chunk = spill.Chunk(points, groups, rows.columns).taken(good)
        spill.write(stored, chunk, regions.of(chunk.points, chunk.groups), regions.total)
        causes += diagnosis.count_causes(cause)
    return [int(count) for count in causes]


def make_tiles(stored: Generation, _: Source, region: int) -> dict[str, Any] | None:
    """Cut a region into tiles, or give None if it is empty.

    One location can have more rows than fit in memory. So the rows are streamed twice: first to
    find the locations, and then to be stored with their addresses.
    """
    batch = capacity(stored) // 2
    points, groups = np.empty((0, stored.width)), np.empty(0, np.int32)
    copies = np.empty(0, np.int64)
    for chunk in spill.read(stored, region, batch, with_columns=False):
        points, groups = np.concatenate([points, chunk.points]), np.append(groups, chunk.groups)
        found = find_locations(points, groups)
        copies = np.append(copies, np.ones(len(chunk.groups), np.int64))
        copies = np.bincount(found.of_row, copies).astype(np.int64)
        points, groups = points[found.first_row], groups[found.first_row]
        resources().require(len(points) * (40 * stored.width + 100), "one region of the build")
    if not len(points):
        return None

    ids, numbers = np.unique(groups.astype(np.int64), return_inverse=True)
    forest = plant(
        points, np.arange(len(points), dtype=np.int32), numbers.astype(np.int32), len(ids)
    )
    bounds, copies = cells(forest, stored.tracked.tile_size), copies[forest.order]
    tiles = stored.db.rows(
        "SELECT nextval($1::text) AS id FROM generate_series(1, $2::bigint)",
        f"{stored.tracked.schema}.tile_ids",
        len(bounds) - 1,
    )
    window = Window(
        np.array([tile["id"] for tile in tiles]), np.diff(bounds), forest.groups[bounds[:-1]]
    )
    _write_locations(stored, window, forest.points, copies, ids)
    addresses, count, groups = window.addresses, len(points), groups[forest.order]
    for chunk in spill.read(stored, region, batch // 2, with_columns=True):
        # The locations come first, so they are numbered as they stand.
        found = find_locations(
            np.concatenate([forest.points, chunk.points]), np.append(groups, chunk.groups)
        )
        if len(found.first_row) > count:
            raise DamagedError
        row_table.write_rows(stored, chunk.columns, addresses[found.of_row[count:]])
    return {
        "tiles": window.tiles.tolist(),
        "groups": ids.tolist(),
        "locations": np.diff(forest.bounds).tolist(),
        "rows": np.diff(offsets(copies)[forest.bounds]).tolist(),
    }


def _write_locations(
    stored: Generation, window: Window, points: Floats, copies: Ints, group_ids: Ints
) -> None:
    """The tiles get directory pages of their own, which no other task then writes to."""
    form, bounds = Form(stored.width, stored.source.settings.ks), window.bounds
    values = {Part.POINTS: points, Part.COPIES: copies}
    weights = form.slot_bytes(values) * window.slots
    for places in cut(np.arange(len(weights)), weights, tile_tables.sheet_bytes()):
        span = slice(bounds[places[0]], bounds[places[-1] + 1])
        parts = {part: Runs(each[span], window.slots[places]) for part, each in values.items()}
        sheet = Sheet(window.tiles[places], window.tile_groups[places], form.encoded(parts))
        tile_tables.write_sheet(stored, sheet, group_ids, Writing.NEW)
    entries = entries_before_search(window, points)
    tile_tables.write_sheet(stored, paged(entries), group_ids, Writing.NEW)


@contextmanager
def _opened(
    stored: Generation, region: dict[str, Any], *parts: Part
) -> Iterator[tuple[Tiles, Window]]:
    """Open a region's tiles to fill those of the parts that they have, and then save them."""
    # This is for what the threads of a search hold, and what malloc keeps of earlier tasks.
    resources().leave_unused(0.35)
    with stored.probing():
        opened = tile_tables.open_tiles(stored, np.array(region["groups"]), stored.source.settings)
        tiles, ids = opened.tiles, np.array(region["tiles"])
        tiles.begin(ids, *(part for part in parts if part in tiles.form.parts))
        yield tiles, tiles.window(ids)
        tile_tables.save_tiles(stored, opened)


def search_region(stored: Generation, _: Source, region: dict[str, Any]) -> int:
    """Gives the number of points that it read from other regions."""
    with _opened(stored, region, *LISTS, Part.RADII, Part.K_DISTANCE) as (tiles, window):
        named = tile_stages.update_lists(tiles, window.addresses)
        tile_stages.update_k_distance(tiles, window.addresses, named)
        return int(tiles.window(tiles_of(named.names)).slots.sum() - window.slots.sum())


def lrd_region(stored: Generation, _: Source, region: dict[str, Any]) -> None:
    with _opened(stored, region, Part.LRD) as (tiles, window):
        tile_stages.update_lrd(tiles, window.addresses)


def lof_region(stored: Generation, _: Source, region: dict[str, Any]) -> int:
    """Gives the number of outlying rows, unless that depends on the other regions."""
    with _opened(stored, region, *tile_stages.SCORE_PARTS) as (tiles, window):
        tile_stages.update_lof(tiles, window.addresses)
        if tiles.settings.contamination is not None:
            return 0
        return outlier_table.save_outliers(stored, outliers_in(tiles, window.tiles))


STEPS: dict[Task, str] = {
    scatter: "Sorting rows into regions",
    make_tiles: "Cutting tiles",
    search_region: "Finding neighbours and k-distances",
    lrd_region: "Computing lrd",
    lof_region: "Computing LOF",
}
