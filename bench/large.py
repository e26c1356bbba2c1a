"""Builds past the memory limit, and on a Dask cluster. These take minutes and 30 GB of disk."""

from __future__ import annotations

import resource
import time
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

from bench import data
from bench.harness import Bench, costs, figure, timed
from pglof import cluster
from pglof.client import Client
from pglof.database.large_build import STEPS, Task
from pglof.install.installer import install

ROWS, CLUSTER_ROWS = 20_000_000, 5_000_000


def _build(bench: Bench, limit: str) -> tuple[float, float]:
    with bench.new_connection() as new:
        new.sql(f"SET pglof.max_memory = '{limit}'")
        seconds = new.time("SELECT lof_track('sites', 10)", 1)
        new.sql("SELECT lof_untrack('sites')")
        new.settle()
        return seconds, new.peak_megabytes()


def run(bench: Bench) -> None:
    install(bench.dsn, max_memory="16GB")
    bench.load("sites", data.clustered(ROWS, wild=20))
    whole, (limited, peak) = _build(bench, "16GB")[0], _build(bench, "1GB")
    costs(f"`lof_track`, {ROWS:,} rows under 1 GB", limited, "in memory", whole)
    figure("The backend's peak memory meanwhile", f"{peak:.0f} MB")

    bench.load("sites", data.clustered(CLUSTER_ROWS, wild=20))
    alone = _build(bench, "16GB")[0]
    steps: dict[str, tuple[float, list[Any]]] = {}
    run_tasks = cluster.ClusterRunner.run

    def recorded(runner: cluster.ClusterRunner, task: Task, arguments: Sequence[Any]) -> list[Any]:
        started = time.perf_counter()
        results = run_tasks(runner, task, arguments)
        steps[STEPS[task]] = (time.perf_counter() - started, results)
        return results

    with (
        Client(bench.dsn) as client,
        cluster.connected("local") as dask,
        patch.object(cluster.ClusterRunner, "run", recorded),
    ):
        client.call("track", source="sites", k=10, build=False)
        total = timed(lambda: cluster.rebuild(client, "sites", dask.scheduler_info()["address"]))
        peaks = dask.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    costs(f"Dask, {len(peaks)} workers, {CLUSTER_ROWS:,} rows", total, "in memory", alone)
    figure("Each worker's peak memory", ", ".join(f"{mb:.0f} MB" for mb in peaks.values()))
    borders = steps["Finding neighbours and k-distances"][1]
    figure(
        f"Points read from other regions (of {len(borders)})", f"{sum(borders) / CLUSTER_ROWS:.1%}"
    )
    figure("Serial share of the time", f"{1 - sum(s for s, _ in steps.values()) / total:.0%}")
    bench.sql("DROP TABLE sites CASCADE")
