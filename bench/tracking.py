"""Building and refreshing stored stages, and what tracking costs writers and readers."""

from __future__ import annotations

import itertools
import time
from statistics import median

import numpy as np

from bench import data
from bench.harness import Bench, costs, faster, figure

_SIZE = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r'
           AND (relnamespace::regnamespace::text ~ '^pglof_' OR relname ~ '^changes_')"""

# What a user would do without tracking: make a new indexed table of the scores.
_SNAPSHOT = """
CREATE TABLE snapshot AS SELECT sites.*, lof, is_outlier, k_distance, lrd
FROM lof_scores('sites', 10) JOIN sites USING (id);
ALTER TABLE snapshot ADD PRIMARY KEY (id); CREATE INDEX ON snapshot (lof)
"""
_REFRESH = "SELECT * FROM lof_refresh('sites')"
_LOOKUPS = {
    "One key's score": "sites_lof WHERE id = 7",
    "One key's neighbours": "sites_lof_neighbors WHERE id = 7",
    "Top 100 outliers": "sites_lof_outliers LIMIT 100",
    "`lof_predict`": "lof_predict('sites_lof', '{48.1,11.6}')",
    "`lof_explain`": "lof_explain('sites_lof', 7)",
}
_AGGREGATES = {
    "Aggregating `lof` and `is_outlier`": "avg(lof), count(*) FILTER (WHERE is_outlier)",
    "Aggregating all three stages": "avg(lof), avg(k_distance), avg(lrd)",
}
_seeds = itertools.count(1)


def time_track(bench: Bench, table: str, runs: int = 2) -> float:
    """Leaves the table tracked."""
    times = []
    for run in range(runs):
        if run:
            bench.sql(f"SELECT lof_untrack('{table}')")
        times.append(bench.time(f"SELECT lof_track('{table}', 10)", 1))
        bench.settle()
    return min(times)


def run(bench: Bench) -> None:
    bench.load("sites", data.clustered(1_000_000, wild=20))
    bench.sql("SELECT count(*) FROM lof_scores('sites', 10)")
    snapshots, tracks = [], []
    for run in range(3):
        bench.sql("DROP TABLE snapshot; SELECT lof_untrack('sites')" if run else "SELECT")
        snapshots.append(_measured(bench, _SNAPSHOT))
        tracks.append(_measured(bench, "SELECT lof_track('sites', 10)"))
    snapshot = min(snapshots)[0]

    def report(work: str, seconds: float, wal: float) -> None:
        faster(f"{work} ({wal:.0f} MB of WAL)", seconds, "the snapshot", snapshot)

    figure("The snapshot's WAL", f"{min(snapshots)[1]:.0f} MB")
    report("`lof_track`", *min(tracks))
    figure("On disk, fresh", _size(bench))
    _reads(bench)
    rebuild = "SELECT * FROM lof_refresh('sites', rebuild => true)"
    report("A rebuild, with nothing changed", *min(_measured(bench, rebuild) for _ in range(3)))
    faster("Refresh after 1 insert (median)", _small_loads(bench, 1, 50), "the snapshot", snapshot)
    for count in (100, 1000, 5000):
        report(f"After {count:,} inserts", *min(_loaded(bench, count) for _ in range(3)))
    for count in (10_000, 20_000, 100_000):
        _track_afresh(bench)
        report(f"After {count:,} inserts", *_loaded(bench, count))
    for count in (1000, 5000, 100_000):
        _track_afresh(bench)
        bench.sql(f"UPDATE sites SET lat = lat + 0.01 WHERE id % {1_000_000 // count} = 0")
        report(f"After {count:,} rows moved", *_measured(bench, _REFRESH))
    _nightly_loads(bench)
    _growth(bench)
    for partitioned in (False, True):
        _writes(bench, partitioned)


def _measured(bench: Bench, statement: str) -> tuple[float, float]:
    """Seconds, and MB of WAL. After a checkpoint, each page that is touched is logged whole."""
    bench.settle()
    before = bench.sql("SELECT pg_current_wal_insert_lsn()")[0][0]
    seconds = bench.time(statement, 1)
    written = bench.sql(f"SELECT pg_current_wal_insert_lsn() - '{before}'")[0][0]
    return seconds, float(written) / 2**20


def _size(bench: Bench) -> str:
    return f"{bench.sql(_SIZE)[0][0] / 2**20:.0f} MB"


def _insert(bench: Bench, count: int) -> None:
    first = bench.sql("SELECT coalesce(max(id), 0) + 1 FROM sites")[0][0]
    bench.copy_in("sites", first + np.arange(count), *data.clustered(count, next(_seeds)).T)


def _loaded(bench: Bench, count: int) -> tuple[float, float]:
    _insert(bench, count)
    return _measured(bench, _REFRESH)


def _small_loads(bench: Bench, count: int, times: int) -> float:
    """The median time of a refresh after each."""
    seconds = []
    for _ in range(times):
        _insert(bench, count)
        seconds.append(bench.time(_REFRESH, 1))
    return median(seconds)


def _track_afresh(bench: Bench, count: int = 1_000_000) -> None:
    bench.load("sites", data.clustered(count, wild=20 if count else 0))
    bench.sql("SELECT lof_track('sites', 10)")


def _reads(bench: Bench) -> None:
    bench.settle()
    for work, origin in _LOOKUPS.items():
        figure(work, bench.time(f"SELECT * FROM {origin}", 30))
    for work, values in _AGGREGATES.items():
        ours, plain = (
            bench.time(f"SELECT {values} FROM {t}", 7) for t in ("sites_lof", "snapshot")
        )
        costs(work, ours, "the snapshot's table", plain)
    top = "SELECT id, lof FROM sites_lof WHERE lof IS NOT NULL ORDER BY lof DESC LIMIT 100"
    figure("Top 100 of the first view", bench.time(top))
    bench.sql("DROP TABLE snapshot")


def _nightly_loads(bench: Bench) -> None:
    """Autovacuum is woken every second, so that a night passes in less than a minute."""
    _track_afresh(bench)
    for statement in ("ALTER SYSTEM SET autovacuum_naptime = 1", "SELECT pg_reload_conf()"):
        bench.sql(statement)
    is_due = """SELECT bool_or(n_dead_tup > 1000) FROM pg_stat_user_tables
                WHERE schemaname ~ '^pglof_' AND relname IN ('points', 'lists', 'scores')"""
    for _ in range(30):
        _small_loads(bench, 5000, 1)
        bench.sql("SELECT pg_stat_force_next_flush()")
        while bench.sql(is_due)[0][0]:
            time.sleep(0.2)
    figure("On disk, after 30 loads of 0.5%", _size(bench))
    for statement in ("ALTER SYSTEM RESET autovacuum_naptime", "SELECT pg_reload_conf()"):
        bench.sql(statement)


def _growth(bench: Bench) -> None:
    """One session tracks an empty table and fills it, in loads too small to cause a rebuild."""
    _track_afresh(bench, 0)
    rows, times = 0, {}
    for goal in (1000, 60_000, 1_000_000):
        while rows < goal:
            _small_loads(bench, count := max(rows // 110, 50), 1)
            rows += count
        times[goal] = _small_loads(bench, 1, 50)
    for goal in (60_000, 1_000_000):
        work = f"Refresh after 1 insert, grown from nothing to {goal:,} rows"
        costs(work, times[goal], "at 1,000 rows", times[1000])
    bench.sql("DROP TABLE sites CASCADE")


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
