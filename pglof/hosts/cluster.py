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
from pglof.database.building.in_memory import Outcome, clear
from pglof.database.stored.catalog import Tracked
from pglof.database.stored.store import NOWHERE, Store
from pglof.database.tracking.refresh import refresh
from pglof.engine.runtime.resources import cores, resources
from pglof.hosts.psycopg.client import Client, Table
from pglof.hosts.psycopg.columns import as_columns
from pglof.hosts.psycopg.remote import transaction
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
        result = refresh(db, oid, True, lambda store: _build(store, dask, dsn, progress))
    return Table(next(as_columns(result, ("view", "stage", "rows_changed", "duration"))))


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
    staging: str
    max_memory: int

    @property
    def done(self) -> str:
        return f"{self.tracked.schema}.done_{self.generation}"

    @contextmanager
    def store(self, snapshot: bool) -> Iterator[Store]:
        """A transaction of its own, which sees either the build's snapshot or the present."""
        with (
            psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None) as connection,
            transaction(connection, lambda *_: None, True, self.snapshot * snapshot) as db,
        ):
            budget = resources()
            budget.threads, budget.max_memory = 1, self.max_memory
            source = self.tracked.open(db)
            yield Store(
                db, self.tracked, source, self.generation, self.dimensions, False, self.staging
            )


@dataclass
class ClusterRunner:
    dask: distributed.Client
    job: Job
    progress: Progress
    workers: int

    def prepare(self) -> None:
        with self.job.store(snapshot=True) as store:
            by_regions.prepare(store)
            tables = {self.job.done: "task text PRIMARY KEY, result text"}
            if store.staging:
                schema = store.tracked.schema
                tables |= {
                    store.table(name): f"LIKE {schema}.{name} INCLUDING IDENTITY"
                    for name in ("rows", "scores")
                }
            for name, columns in tables.items():
                spill.create_scratch(store, name, columns)

    def run(self, task: by_regions.Task, arguments: Sequence[Any]) -> list[Any]:
        self.progress(f"{by_regions.STEPS[task]} ({len(arguments)} tasks)")
        futures = [
            self.dask.submit(_work, self.job, task, number, _Opaque(argument), pure=False)
            for number, argument in enumerate(arguments)
        ]
        return list(self.dask.gather(futures))


@dataclass(frozen=True)
class _Opaque:
    """Keeps Dask from searching an argument for tasks, and the source's values out of its logs."""

    value: Any = field(repr=False)


def _work(job: Job, task: by_regions.Task, number: int, argument: _Opaque) -> Any:
    """Do a task at most once, though a worker that dies after its commit has it run again."""
    name = f"{task.__name__} {number}"
    with job.store(snapshot=True) as reading, job.store(snapshot=False) as store:
        db = store.db
        if db.rows(
            f"INSERT INTO {job.done} VALUES ($1::text) ON CONFLICT DO NOTHING RETURNING 1", name
        ):
            result = json.dumps(task(store, reading.source, argument.value))
            db.rows(f"UPDATE {job.done} SET result = $2::text WHERE task = $1::text", name, result)
        row = db.rows(f"SELECT result FROM {job.done} WHERE task = $1::text", name)[0]
    return json.loads(row["result"])


def _build(store: Store, dask: distributed.Client, dsn: str, progress: Progress) -> Outcome:
    """Workers commit as they go, where no reader looks; the caller's commit then shows it all.

    Tiles go in under the new generation. Rows and scores go straight into their tables while the
    views show nothing, before the first build; after it, they wait in scratch tables.
    """
    db, tracked, budget = store.db, store.tracked, resources()
    is_first = tracked.generation is None and not db.rows(
        f"SELECT 1 FROM {store.table('scores')} WHERE location = {NOWHERE}"
    )
    staging = "" if is_first else f"_{store.generation}"
    if is_first:
        clear(store)
    workers = dask.scheduler_info(n_workers=-1)["workers"].values()
    # Half of a thread's share, for Dask pauses a worker well before its limit.
    shares = [w["memory_limit"] // (2 * w["nthreads"]) for w in workers if w["memory_limit"]]
    budget.max_memory = min([budget.max_memory, *shares])
    snapshot = db.rows("SELECT pg_export_snapshot() AS name")[0]["name"]
    job = Job(
        dsn, snapshot, tracked, store.generation, store.dimensions, staging, budget.max_memory
    )
    runner = ClusterRunner(dask, job, progress, max(2, sum(w["nthreads"] for w in workers)))
    staged = replace(store, staging=staging)
    outcome = by_regions.build_by_regions(staged, runner)
    progress("Indexing and committing")
    if staging:
        clear(store)
        columns = store.row_columns
        db.rows(
            f"INSERT INTO {store.table('rows')} ({columns}) "
            f"SELECT {columns} FROM {staged.table('rows')};"
            f"INSERT INTO {store.table('scores')} SELECT * FROM {staged.table('scores')}"
        )
    return outcome
