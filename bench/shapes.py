"""Other shapes, types and sizes of data, each beside a peer or the plain case."""

from __future__ import annotations

from functools import partial

import numpy as np

import pglof
from bench import data, peers
from bench.harness import Bench, best, costs, faster
from bench.scoring import scores

_SHAPES = {"GPS tracks": data.tracks, "Street grid": data.streets, "Zipf piles": data.piles}


def _peer(bench: Bench, k: int = 10) -> None:
    peers.scipy_lof(bench.fetch("sites")[1], k)


def _scikit(points: np.ndarray) -> float:
    algorithms = ("brute", "kd_tree") if points.shape[1] < 16 else ("brute",)
    return min(best(partial(peers.scikit, points, 10, name), 1) for name in algorithms)


def run(bench: Bench) -> None:
    for name, make in _SHAPES.items():
        # On piles, the peer takes time in the square of the highest.
        for count in (1000, 100_000, 500_000 if make is data.piles else 3_000_000):
            bench.load("sites", make(count))
            ours, runs = bench.time(scores("sites")), 3 if count < 500_000 else 1
            faster(
                f"{name}, {count:,} rows", ours, "fetch + SciPy", best(lambda: _peer(bench), runs)
            )

    bench.load("sites", data.clustered(1_000_000))
    plain = bench.time(scores("sites"))
    bench.sql("CREATE TABLE other (id bigint, lat float8, lon float8, kind bigint)")
    bench.copy_in("other", np.arange(10**6), *data.clustered(10**6).T, data.zipf(10**6, 100_000))
    bench.settle("other")
    ours = bench.time(scores("other", "10, partition_by => '{kind}'"))
    costs("100,000 Zipf-sized groups, 1M rows", ours, "one group", plain)
    bench.sql("DROP TABLE other")
    edges = bench.time("SELECT sum(distance) FROM lof_neighbors('sites', 10)", 2)
    costs("`lof_neighbors`, 10M rows out", edges, "`lof_scores`", plain)
    ours = bench.time(scores("sites", "100"), 2)
    faster("k = 100, 1M rows", ours, "fetch + SciPy", best(lambda: _peer(bench, 100), 1))

    for dimensions in (5, 10, 14, 20):
        points = data.blobs(100_000, dimensions, seed=1)
        ours = best(partial(pglof.lof, points, 10), 1)
        faster(
            f"`pglof.lof`, 100,000 in {dimensions} dimensions",
            ours,
            "scikit-learn",
            _scikit(points),
        )
