"""Building and refreshing stored stages, and what tracking costs writers and readers."""

from __future__ import annotations

import time
from statistics import median

import numpy as np

from bench import data, peers
from bench.harness import Bench, best, costs, faster, figure

_SIZE = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r'
           AND (relnamespace::regnamespace::text ~ '^pglof_' OR relname ~ '^changes_')"""


def time_track(bench: Bench, table: str, runs: int = 2) -> float:
    """Leaves the table tracked."""
    times = []
    for run in range(runs):
        if run:
            bench.sql(f"SELECT lof_untrack('{table}')")
        times.append(bench.time(f"SELECT lof_track('{table}', 10)", 1))
        bench.settle()
    return min(times)


def _peer_track(bench: Bench) -> None:
    ids, points = bench.fetch("sites")
    model = peers.scikit(peers.unit_vectors(points))
    stages = (-model.negative_outlier_factor_, model._distances_fit_X_[:, -1], model._lrd)
    with bench.db.transaction():
        bench.sql("DROP TABLE IF EXISTS peer")
        bench.sql("CREATE TABLE peer (LIKE sites, lof float8, kd float8, lrd float8)")
        bench.copy_in("peer", ids, *points.T, *stages)
        bench.sql("CREATE UNIQUE INDEX ON peer (id); CREATE INDEX ON peer (lof)")


def _one_insert(bench: Bench, table: str, count: int, seed: int = 1) -> float:
    times = []
    for lat, lon in data.clustered(count, seed):
        bench.sql(f"INSERT INTO {table} SELECT max(id) + 1, {lat}, {lon} FROM {table}")
        times.append(bench.time(f"SELECT * FROM lof_refresh('{table}')", 1))
    return median(times)


def _moved(bench: Bench, every: int) -> float:
    bench.sql(f"UPDATE sites SET lat = lat + 0.01 WHERE id % {every} = 0")
    bench.settle()
    return bench.time("SELECT * FROM lof_refresh('sites')", 1)


def run(bench: Bench) -> None:
    bench.load("tenth", data.clustered(100_000, wild=20))
    time_track(bench, "tenth", 1)
    at_tenth = _one_insert(bench, "tenth", 50)
    bench.sql("DROP TABLE tenth CASCADE")
    bench.load("sites", data.clustered(1_000_000, wild=20))
    peer = best(lambda: _peer_track(bench), 2)
    bench.sql("DROP TABLE peer")
    bench.settle()
    track = time_track(bench, "sites")
    faster("`lof_track`, 1M rows", track, "fetch + scikit-learn + COPY back + indexes", peer)
    fresh = bench.sql(_SIZE)[0][0]
    top = "SELECT * FROM sites_lof_outliers LIMIT 100"
    figure("Top 100 outliers", bench.time(top, 10))
    figure("One key's neighbours", bench.time("SELECT * FROM sites_lof_neighbors WHERE id = 7", 10))
    one = _one_insert(bench, "sites", 50)
    faster("Refresh after one insert", one, "`lof_track`", track)
    costs("Refresh after one insert", one, "the same at 100,000 rows", at_tenth)
    _one_insert(bench, "sites", 950, seed=2)
    figure(
        "Storage after 1,000 refreshes",
        f"{bench.sql(_SIZE)[0][0] / fresh:.2f}x {fresh / 2**20:.0f} MB",
    )
    faster("Refresh after 1,000 scattered changes", _moved(bench, 1000), "`lof_track`", track)
    slowest = max(_moved(bench, every) for every in (200, 101, 50, 1))
    bench.settle()
    rebuild = bench.time("SELECT * FROM lof_refresh('sites', rebuild => true)", 1)
    costs("Slowest refresh, 5,000 to 1M changes", slowest, "a rebuild", rebuild)
    bench.sql("DROP TABLE sites CASCADE")
    for partitioned in (False, True):
        _writes(bench, partitioned)


def _writes(bench: Bench, partitioned: bool) -> None:
    """Single rows go in one transaction, so that no wait for the disk hides the trigger."""
    bulk = {
        "bulk INSERT": "INSERT INTO w SELECT generate_series(1, 200000), random(), random()",
        "bulk UPDATE": "UPDATE w SET lat = lat + 1",
        "bulk DELETE": "DELETE FROM w",
    }
    single = {
        "single INSERT": "INSERT INTO w VALUES (%s, 1, 2)",
        "single UPDATE": "UPDATE w SET lat = 3 WHERE id = %s",
    }
    times: dict[tuple[str, bool], float] = {}
    for tracked in (False, True) * 3:
        bench.sql("DROP TABLE IF EXISTS w CASCADE")
        layout = "PARTITION BY HASH (id)" if partitioned else ""
        bench.sql(f"CREATE TABLE w (id int PRIMARY KEY, lat float8, lon float8) {layout}")
        for part in range(4 * partitioned):
            bench.sql(
                f"CREATE TABLE w{part} PARTITION OF w FOR VALUES WITH (MODULUS 4, REMAINDER {part})"
            )
        if tracked:
            bench.sql("SELECT lof_track('w', 10)")
        for name, statement in {**single, **bulk}.items():
            started = time.perf_counter()
            with bench.db.transaction():
                for key in range(-3000, 0) if name in single else ():
                    bench.db.execute(statement.encode(), [key])
                if name in bulk:
                    bench.sql(statement)
            seconds = (time.perf_counter() - started) / (3000 if name in single else 1)
            times[name, tracked] = min(seconds, times.get((name, tracked), np.inf))
    for name in (*single, *bulk):
        kind = "partitioned table" if partitioned else "table"
        costs(f"Tracked {kind}, {name}", times[name, True], "untracked", times[name, False])
    bench.sql("DROP TABLE w CASCADE")
