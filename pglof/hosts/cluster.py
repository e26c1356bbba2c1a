"""Run the region tasks of a large build on a Dask cluster."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import distributed
import psycopg
from psycopg.conninfo import make_conninfo

from pglof.database.building import by_regions, spill
from pglof.database.building.outcome import Outcome
from pglof.database.building.region_tasks import STEPS, Task
from pglof.database.calls.refresh import refresh
from pglof.database.stored import row_table, tables
from pglof.database.stored.catalog import Tracked
from pglof.database.stored.generation import Generation
from pglof.engine.runtime.resources import cores, resources
from pglof.hosts.psycopg.client import Client
from pglof.hosts.psycopg.columns import from_answer
from pglof.hosts.psycopg.remote import transaction
from pglof.hosts.psycopg.table import Table
from pglof.spec.calls import Refresh
from pglof.spec.errors import WRONG_STATE, LofError

Progress = Callable[[str], None]


def rebuild(
    client: Client, source: str, address: str, progress: Progress = lambda _: None
) -> Table:
    """lof_refresh(source, rebuild => true), by the cluster at `address`, or a "local" one."""
    oid = client.oid(source)
    client.settle(oid)
    info = client.connection.info
    dsn = make_conninfo(info.dsn, password=info.password or None, client_encoding="utf8")
    with connected(address) as dask, client.transaction(writing=True) as db:
        result = refresh(
            db, Refresh(oid, rebuild=True), lambda stored: _build(stored, dask, dsn, progress)
        )
    return from_answer(result, Refresh.result)


@contextmanager
def connected(address: str) -> Iterator[distributed.Client]:
    with ExitStack() as stack:
        if address == "local":
            local = distributed.LocalCluster(
                n_workers=max(2, cores()), threads_per_worker=1, dashboard_address="127.0.0.1:0"
            )
            address = stack.enter_context(local).scheduler_address
        dask = stack.enter_context(distributed.Client(address, set_as_default=False))
        if not dask.nthreads():
            raise LofError("the Dask cluster has no workers", "Start some.", WRONG_STATE)
        yield dask


@dataclass(frozen=True)
class Job:
    """What a worker needs to join a build. Dask logs a failed task's arguments, by their repr."""

    dsn: str = field(repr=False)
    snapshot: str
    tracked: Tracked
    generation: int
    dimensions: int
    is_staged: bool
    max_memory: int

    @property
    def done(self) -> str:
        return f"{self.tracked.schema}.done_{self.generation}"

    @contextmanager
    def opened(self, snapshot: bool) -> Iterator[Generation]:
        """A transaction of its own, which sees either the build's snapshot or the present."""
        with (
            psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None) as connection,
            transaction(
                connection, lambda *_: None, True, self.snapshot if snapshot else None
            ) as db,
        ):
            budget = resources()
            budget.threads, budget.max_memory = 1, self.max_memory
            source = self.tracked.open(db)
            yield Generation(
                self.tracked, source, self.generation, self.dimensions, is_staged=self.is_staged
            )


@dataclass
class ClusterRunner:
    dask: distributed.Client
    job: Job
    progress: Progress
    workers: int

    def prepare(self) -> None:
        with self.job.opened(snapshot=True) as stored:
            spill.create_scratch(stored, self.job.done, "task text PRIMARY KEY, result text")
            for name in tables.TABLES if stored.is_staged else ():
                # No task looks up a row, so that table needs none of its indexes.
                kept = "IDENTITY" if name == "rows" else "ALL"
                like = f"LIKE {stored.tracked.schema}.{name} INCLUDING {kept}"
                spill.create_scratch(stored, stored.table(name), like)
            by_regions.prepare(stored)

    def run(self, task: Task, arguments: Sequence[Any]) -> list[Any]:
        self.progress(f"{STEPS[task]} ({len(arguments)} tasks)")
        futures = [
            self.dask.submit(_work, self.job, task, number, _Opaque(argument), pure=False)
            for number, argument in enumerate(arguments)
        ]
        return list(self.dask.gather(futures))


@dataclass(frozen=True)
class _Opaque:
    """Keeps Dask from searching an argument for tasks, and the source's values out of its logs."""

    value: Any = field(repr=False)


def _work(job: Job, task: Task, number: int, argument: _Opaque) -> Any:
    """Do a task at most once. Dask runs it again if a worker dies just after its commit."""
    name = f"{task.__name__} {number}"
    with job.opened(snapshot=True) as reading, job.opened(snapshot=False) as stored:
        db = stored.db
        if db.rows(
            f"INSERT INTO {job.done} VALUES ($1::text) ON CONFLICT DO NOTHING RETURNING 1", name
        ):
            result = json.dumps(task(stored, reading.source, argument.value))
            db.rows(f"UPDATE {job.done} SET result = $2::text WHERE task = $1::text", name, result)
        row = db.rows(f"SELECT result FROM {job.done} WHERE task = $1::text", name)[0]
    return json.loads(row["result"])


def _build(stored: Generation, dask: distributed.Client, dsn: str, progress: Progress) -> Outcome:
    """Workers commit as they go, but readers see none of it until the caller commits.

    In the first build, all goes straight into the stored tables, since the views show nothing yet.
    In a later build it waits in scratch tables, and is copied over at the end.
    """
    db, tracked, budget = stored.db, stored.tracked, resources()
    is_first = tracked.generation is None and tables.are_empty(stored)
    workers = dask.scheduler_info(n_workers=-1)["workers"].values()
    # A task may use half of its thread's share, because Dask pauses a worker well before its limit.
    shares = [w["memory_limit"] // (2 * w["nthreads"]) for w in workers if w["memory_limit"]]
    budget.max_memory = min([budget.max_memory, *shares])
    snapshot = db.rows("SELECT pg_export_snapshot() AS name")[0]["name"]
    job = Job(
        dsn, snapshot, tracked, stored.number, stored.dimensions, not is_first, budget.max_memory
    )
    runner = ClusterRunner(dask, job, progress, max(2, sum(w["nthreads"] for w in workers)))
    target = replace(stored, is_staged=not is_first)
    outcome = by_regions.build_by_regions(target, runner)
    progress("Indexing and committing")
    if not is_first:
        _publish(target, stored)
    return outcome


def _publish(staged: Generation, real: Generation) -> None:
    tables.clear(real)
    for name in tables.TABLES:
        columns = row_table.row_columns(real) if name == "rows" else "*"
        target = f"{real.table(name)} ({columns})" if name == "rows" else real.table(name)
        real.db.rows(f"INSERT INTO {target} SELECT {columns} FROM {staged.table(name)}")
