"""Build region by region, for a source that does not fit in memory or on one machine.

Each step is a list of tasks that share nothing but the database. A Runner runs them: one after
another in the caller's transaction, or on a cluster.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from pglof.database.building import spill
from pglof.database.building.in_memory import Outcome, build_in_memory, clear, report
from pglof.database.source.source import Source
from pglof.database.stored.store import NOWHERE, PAGE, Store
from pglof.engine.metrics import SCORABLE, embed, sizes
from pglof.engine.runtime.indexing import offsets, spans
from pglof.engine.runtime.resources import MemoryLimitError, released, resources
from pglof.engine.scoring import diagnosis
from pglof.engine.search.locations import find_locations
from pglof.engine.search.neighbors import nearest_unsorted
from pglof.engine.search.tree import cells, plant
from pglof.engine.tiles import tile_stages
from pglof.engine.tiles.cutting import Regions, cut_regions
from pglof.engine.tiles.directory import OUTLIERS, make_entries
from pglof.engine.tiles.packing import SLOT_BITS, DamagedError, Part, encode
from pglof.engine.tiles.tile_cache import Tiles, Window
from pglof.spec.errors import LofError

# A task takes the store, the source as of the build's snapshot, and an argument; it gives JSON.
Task = Callable[[Store, Source, Any], Any]
_SAMPLES_PER_REGION = 400
_LARGEST_REGION = 1 << 20
_WHOLE_TABLE = (
    "scale, components and method loop need the whole table in one machine's memory. Track "
    "without them, or raise the limit with pglof install --max-memory."
)


class Runner(Protocol):
    workers: int

    def run(self, task: Task, arguments: Sequence[Any]) -> list[Any]: ...

    def prepare(self) -> None:
        """Run `prepare` where the tasks will see what it made."""


class Serial:
    workers = 1

    def __init__(self, store: Store) -> None:
        self.store = store

    def prepare(self) -> None:
        prepare(self.store)

    def run(self, task: Task, arguments: Sequence[Any]) -> list[Any]:
        results = []
        for argument in arguments:
            with released():
                results.append(task(self.store, self.store.source, argument))
        return results


def build(store: Store) -> Outcome:
    """Build on this machine: in memory if the source fits, and else by regions."""
    source = store.source
    clear(store)
    guess = source.relation.estimated_rows * source.row_bytes([])
    if guess < resources().max_memory or not source.settings.is_local:
        try:
            with released():
                return build_in_memory(store)
        except MemoryLimitError as error:
            if not source.settings.is_local:
                error.hint = _WHOLE_TABLE
                raise
    return build_by_regions(store, Serial(store))


def build_by_regions(store: Store, runner: Runner) -> Outcome:
    source, marks = store.source, [time.perf_counter()]
    if not source.settings.is_local:
        raise LofError(f"{source.label} cannot be built on a cluster", _WHOLE_TABLE)
    runner.prepare()
    regions = _plan_regions(store, runner.workers)
    pieces = spill.pieces(source, runner.workers)
    causes = np.sum(runner.run(_scatter, [(piece, regions) for piece in pieces]), axis=0)
    made = [region for region in runner.run(_make_tiles, range(regions.total)) if region]
    runner.run(_search_region, made)
    marks += [time.perf_counter()] * 2
    runner.run(_lrd_region, made)
    marks.append(time.perf_counter())
    outliers = sum(runner.run(_lof_region, made))
    if source.settings.contamination is not None:
        every_group = np.concatenate(
            [np.empty(0, np.int64), *(region["groups"] for region in made)]
        )
        tiles, ids = store.tiles(every_group, source.settings)
        before = tiles.directory.copy()
        tile_stages.update_cutoffs(tiles)
        store.save(tiles, before, ids)
        store.save_fitted(ids, tiles.fitted)
        outliers = int(tiles.directory.entries[:, OUTLIERS].sum())
    report(store, causes, _group_sizes(made))
    seconds = np.diff([*marks, time.perf_counter()]).tolist()
    return Outcome(int(causes.sum()), outliers, [int(causes[SCORABLE])] * 4, seconds)


def _group_sizes(made: list[dict[str, Any]]) -> diagnosis.Groups:
    """A group can lie in several regions."""
    ids, locations, rows = (
        np.concatenate([np.empty(0, np.int64), *(region[name] for region in made)])
        for name in ("groups", "locations", "rows")
    )
    which = np.unique(ids, return_inverse=True)[1]
    return diagnosis.Groups(*(np.bincount(which, c).astype(np.int64) for c in (locations, rows)))


def prepare(store: Store) -> None:
    """Make the scratch table, and number the groups."""
    source = store.source
    spill.create(store)
    if not source.partition:
        store.add_groups(0, [])
        return
    names = ", ".join(f"p{at}" for at in range(1, len(source.partition) + 1))
    values = ", ".join(column.sql for column in source.partition)
    store.db.rows(
        f"INSERT INTO {store.table('groups')} (generation, group_id, {names}) "
        f"SELECT {store.generation}, row_number() OVER () - 1, g.* "
        f"FROM (SELECT DISTINCT {values} FROM {source.relation.sql} AS s) AS g"
    )


def _capacity(store: Store) -> int:
    """How many locations, or rows, one task holds. Half of the memory is left for their borders."""
    source, settings = store.source, store.source.settings
    each = source.row_bytes(source.stored_fields) + 70 * settings.ks[-1] + 24 * len(settings.ks)
    return max(64, min(_LARGEST_REGION, resources().max_memory // (2 * each)))


def _plan_regions(store: Store, workers: int) -> Regions:
    """Cut by a sample. Any cuts give the same scores, so this need not see the same snapshot."""
    source = store.source
    total = store.db.rows(f"SELECT count(*) FROM {source.relation.sql}")[0]["count"]
    capacity = _capacity(store)
    size = capacity if workers == 1 else min(capacity, 1 + total // (2 * workers))
    share = min(1.0, _SAMPLES_PER_REGION / size, capacity / max(total, 1))
    with released():
        rows = source.read([], tail=f"WHERE random() < {share!r}")
    points, cause = embed(rows.coordinates, source.settings.spherical)
    groups = store.group_ids(rows.labels).astype(np.int32)[rows.groups]
    first = find_locations(points, groups, cause == SCORABLE).first_row
    return cut_regions(points[first], groups[first], max(1, int(0.9 * size * share)))


def _scatter(store: Store, source: Source, argument: tuple[str, Regions]) -> list[int]:
    """Send a piece of the source to its regions. Gives `count_causes` of its rows."""
    origin, regions = argument
    causes = diagnosis.count_causes(np.empty(0, np.int8))
    for rows in source.stream(source.stored_fields, max(1, _capacity(store) // 2), origin):
        points, cause = embed(rows.coordinates, source.settings.spherical)
        groups = store.group_ids(rows.labels, add=True).astype(np.int32)[rows.groups]
        good, bad = np.flatnonzero(cause == SCORABLE), np.flatnonzero(cause != SCORABLE)
        store.write_rows([column[bad] for column in rows.columns], np.full(len(bad), NOWHERE))
        chunk = spill.Chunk(points, groups, rows.columns).taken(good)
        spill.write(store, chunk, regions.of(chunk.points, chunk.groups), regions.total)
        causes += diagnosis.count_causes(cause)
    return [int(count) for count in causes]


def _make_tiles(store: Store, _: Source, region: int) -> dict[str, Any] | None:
    """Cut a region into tiles. Its rows stream past twice, for one pile may be any size."""
    spherical, capacity = store.source.settings.spherical, _capacity(store)
    points, groups = np.empty((0, store.width)), np.empty(0, np.int32)
    copies = np.empty(0, np.int64)
    for chunk in spill.read(store, region, capacity // 2, with_columns=False):
        points, groups = np.concatenate([points, chunk.points]), np.append(groups, chunk.groups)
        found = find_locations(points, groups)
        copies = np.append(copies, np.ones(len(chunk.groups), np.int64))
        copies = np.bincount(found.of_row, copies).astype(np.int64)
        points, groups = points[found.first_row], groups[found.first_row]
        resources().require(len(points) * (40 * store.width + 100), "one region of the build")
    if not len(points):
        return None

    ids, numbers = np.unique(groups.astype(np.int64), return_inverse=True)
    forest = plant(
        points, np.arange(len(points), dtype=np.int32), numbers.astype(np.int32), len(ids)
    )
    bounds, copies = cells(forest, store.tracked.tile_size), copies[forest.order]
    pages = store.db.rows(
        "SELECT nextval($1::text) AS page FROM generate_series(1, $2::bigint)",
        f"{store.tracked.schema}.pages",
        -(-(len(bounds) - 1) // PAGE),
    )
    firsts = np.array([row["page"] for row in pages]) * PAGE
    tiles = spans(firsts, np.full(len(firsts), PAGE))[: len(bounds) - 1]
    store.write_parts(
        (tile, int(part), encode(values[lo:hi]))
        for tile, lo, hi in zip(tiles.tolist(), bounds, bounds[1:], strict=False)
        for part, values in ((Part.POINTS, forest.points), (Part.COPIES, copies))
    )
    entries = make_entries(tiles, bounds, forest.points, copies, np.zeros(len(copies)))
    store.write_directory(entries, forest.groups[bounds[:-1]], None, ids)
    addresses = spans(tiles << SLOT_BITS, np.diff(bounds))
    for chunk in spill.read(store, region, capacity // 2, with_columns=True):
        numbers = np.searchsorted(ids, chunk.groups).clip(0, len(ids) - 1)
        size = sizes(chunk.points, spherical)
        own = nearest_unsorted(
            forest, chunk.points, numbers.astype(np.int32), size, 1, spherical
        ).own
        if (own < 0).any():
            raise DamagedError
        store.write_rows(chunk.columns, addresses[own])
    return {
        "tiles": tiles.tolist(),
        "groups": ids.tolist(),
        "locations": np.diff(forest.bounds).tolist(),
        "rows": np.diff(offsets(copies)[forest.bounds]).tolist(),
    }


@contextmanager
def _opened(store: Store, region: dict[str, Any]) -> Iterator[tuple[Tiles, Window, Any]]:
    """Open a region's tiles for one stage, and then save them."""
    tiles, ids = store.tiles(np.array(region["groups"]), store.source.settings)
    before, window = tiles.directory.copy(), Window(tiles.directory, np.array(region["tiles"]))
    yield tiles, window, ids
    store.save(tiles, before, ids)


def _search_region(store: Store, _: Source, region: dict[str, Any]) -> int:
    """Gives the number of points that it read from other regions."""
    with _opened(store, region) as (tiles, window, _ids):
        tiles.begin(window, Part.LISTS, Part.RADII, Part.K_DISTANCE)
        named = tile_stages.update_lists(tiles, window.addresses)
        tile_stages.update_k_distance(tiles, window.addresses, named)
        return int(tiles.window(named.names).bounds[-1] - window.bounds[-1])


def _lrd_region(store: Store, _: Source, region: dict[str, Any]) -> None:
    with _opened(store, region) as (tiles, window, _ids):
        tiles.begin(window, Part.LRD)
        tile_stages.update_lrd(tiles, window.addresses)


def _lof_region(store: Store, _: Source, region: dict[str, Any]) -> int:
    with _opened(store, region) as (tiles, window, ids):
        tiles.begin(window, Part.LOF)
        scores = tile_stages.update_lof(tiles, window.addresses)[1]
        store.write_scores(scores, ids)
        tile_stages.count_outliers(tiles, window.tiles)
    return int(scores.copies[scores.lof > store.source.settings.threshold].sum())


STEPS: dict[Task, str] = {
    _scatter: "Sorting rows into regions",
    _make_tiles: "Cutting tiles",
    _search_region: "Finding neighbours and k-distances",
    _lrd_region: "Computing lrd",
    _lof_region: "Computing LOF",
}
