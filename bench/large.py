"""A build past the memory limit. It takes minutes, 12 GB of memory and 20 GB of disk."""

from __future__ import annotations

from bench import data
from bench.harness import Bench, costs, figure
from pglof.install.installer import install

ROWS = 20_000_000


def build(bench: Bench, limit: str) -> tuple[float, float]:
    with bench.new_connection() as new:
        new.sql(f"SET pglof.max_memory = '{limit}'")
        seconds = new.time("SELECT lof_track('sites', 10)", 1)
        new.sql("SELECT lof_untrack('sites')")
        new.settle()
        return seconds, new.peak_megabytes()


def run(bench: Bench) -> None:
    install(bench.dsn, max_memory="16GB")
    bench.load("sites", data.clustered(ROWS, wild=20))
    whole, (limited, peak) = build(bench, "16GB")[0], build(bench, "1GB")
    costs(f"`lof_track`, {ROWS:,} rows under 1 GB", limited, "in memory", whole)
    figure("The backend's peak memory meanwhile", f"{peak:.0f} MB")
    bench.sql("DROP TABLE sites")
