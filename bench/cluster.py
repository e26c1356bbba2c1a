"""A build on a local Dask cluster, and what would limit a larger one."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

from bench import data
from bench.harness import Bench, costs, figure, peak_megabytes, timed
from bench.large import build
from pglof.client import Client
from pglof.database.building.region_tasks import STEPS, Task
from pglof.hosts import cluster

ROWS = 5_000_000


def run(bench: Bench) -> None:
    bench.load("sites", data.clustered(ROWS, wild=20))
    alone = build(bench, "4GB")[0]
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
        peaks = [peak_megabytes(pid) for pid in dask.run(os.getpid).values()]
    costs(f"Dask, {len(peaks)} workers, {ROWS:,} rows", total, "in memory", alone)
    figure("Each worker's peak memory", ", ".join(f"{mb:.0f} MB" for mb in peaks))
    borders = steps["Finding neighbours and k-distances"][1]
    figure(f"Points read from other regions (of {len(borders)})", f"{sum(borders) / ROWS:.1%}")
    figure("Serial share of the time", f"{1 - sum(s for s, _ in steps.values()) / total:.0%}")
    bench.sql("DROP TABLE sites CASCADE")
