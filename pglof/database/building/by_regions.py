"""Build region by region, for a source that does not fit in memory or on one machine.

Each step is a list of tasks that share nothing but the database. A Runner runs them: one after
another in the caller's transaction, or on a cluster.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from pglof.database.building import region_tasks, spill
from pglof.database.building.outcome import Outcome
from pglof.database.building.region_tasks import Task
from pglof.database.source.rows import RowReader
from pglof.database.stored import group_table, outlier_table, tile_tables
from pglof.database.stored.generation import Generation
from pglof.engine import pipeline
from pglof.engine.metrics import SCORABLE
from pglof.engine.runtime.resources import released
from pglof.engine.scoring.layout import GroupSizes
from pglof.engine.scoring.model import STAGES
from pglof.engine.search.locations import find_locations
from pglof.engine.tiles.outliers import update_cutoffs
from pglof.engine.tiles.regions import Regions, cut_regions
from pglof.spec.errors import LofError

_SAMPLES_PER_REGION = 400
WHOLE_TABLE_HINT = (
    "scale, components, value_column and the methods loop and knn need the whole table in one "
    "machine's memory. Track without them, or raise the limit with pglof install --max-memory."
)


class Runner(Protocol):
    workers: int

    def run(self, task: Task, arguments: Sequence[Any]) -> list[Any]: ...

    def prepare(self) -> None:
        """Run `prepare`, in such a way that the tasks will see what it made."""


class Serial:
    """Runs the tasks one after another, in the caller's transaction."""

    workers = 1

    def __init__(self, stored: Generation) -> None:
        self.stored = stored

    def prepare(self) -> None:
        prepare(self.stored)

    def run(self, task: Task, arguments: Sequence[Any]) -> list[Any]:
        results = []
        for argument in arguments:
            with released():
                results.append(task(self.stored, self.stored.source, argument))
        return results


def build_by_regions(stored: Generation, runner: Runner) -> Outcome:
    source, marks = stored.source, [time.perf_counter()]
    if not source.settings.is_local:
        raise LofError(f"{source.label} cannot be built on a cluster", WHOLE_TABLE_HINT)
    runner.prepare()
    regions = _plan_regions(stored, runner.workers)
    pieces = spill.pieces(source, runner.workers)
    causes = np.sum(
        runner.run(region_tasks.scatter, [(piece, regions) for piece in pieces]), axis=0
    )
    made = [
        region for region in runner.run(region_tasks.make_tiles, range(regions.total)) if region
    ]
    runner.run(region_tasks.search_region, made)
    # The search finds the k-distances too, so that stage takes no time of its own.
    marks += [time.perf_counter()] * 2
    runner.run(region_tasks.lrd_region, made)
    marks.append(time.perf_counter())
    outliers = sum(runner.run(region_tasks.lof_region, made))
    if source.settings.contamination is not None:
        outliers = _apply_contamination(stored, made)
    rows = pipeline.Dataset.whole(source.label, np.empty((0, stored.dimensions)))
    rows = rows._replace(is_partitioned=bool(source.partition), advisor=source.coordinates.advice)
    pipeline.tell(rows, causes, _group_sizes(made), source.settings, source.db)
    seconds = np.diff([*marks, time.perf_counter()]).tolist()
    return Outcome(int(causes.sum()), outliers, [int(causes[SCORABLE])] * len(STAGES), seconds)


def _apply_contamination(stored: Generation, made: list[dict[str, Any]]) -> int:
    """Find each group's cut-off, which needs all of its regions. Gives the number of outliers."""
    every_group = np.concatenate([np.empty(0, np.int64), *(region["groups"] for region in made)])
    with stored.probing():
        tiles, ids = tile_tables.open_tiles(stored, every_group, stored.source.settings)
        outliers = update_cutoffs(tiles)
        group_table.save_fitted(stored, ids, tiles.fitted)
        return outlier_table.save_outliers(stored, outliers)


def _group_sizes(made: list[dict[str, Any]]) -> GroupSizes:
    """Add up each group's sizes over the regions that it lies in."""
    ids, locations, rows = (
        np.concatenate([np.empty(0, np.int64), *(region[name] for region in made)])
        for name in ("groups", "locations", "rows")
    )
    which = np.unique(ids, return_inverse=True)[1]
    return GroupSizes(*(np.bincount(which, c).astype(np.int64) for c in (locations, rows)))


def prepare(stored: Generation) -> None:
    """Make the scratch table, and number the groups."""
    spill.create(stored)
    group_table.add_every_group(stored)


def _plan_regions(stored: Generation, workers: int) -> Regions:
    """Cut by a sample. Any cuts give the same scores, so the sample may be of any snapshot."""
    source = stored.source
    total = stored.db.rows(f"SELECT count(*) FROM {source.relation.sql}")[0]["count"]
    capacity = region_tasks.capacity(stored)
    size = capacity if workers == 1 else min(capacity, 1 + total // (2 * workers))
    share = min(1.0, _SAMPLES_PER_REGION / size, capacity / max(total, 1))
    with released():
        rows = RowReader(source).all(f"WHERE random() < {share!r}")
    points, cause = source.settings.metric.embed(rows.coordinates)
    groups = group_table.group_ids(stored, rows.labels).astype(np.int32)[rows.groups]
    first = find_locations(points, groups, cause == SCORABLE).first_row
    return cut_regions(points[first], groups[first], max(1, int(0.9 * size * share)))
