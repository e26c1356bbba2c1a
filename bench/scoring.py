"""lof_scores and pglof.lof, beside their peers."""

from __future__ import annotations

from functools import partial

import numpy as np

import pglof
from bench import data, peers
from bench.harness import Bench, best, costs, faster, figure, timed


def scores(source: str, arguments: str = "10") -> str:
    """A query that takes every row of the result, as a join or an INSERT would."""
    return f"SELECT count(id), sum(lof), count(is_outlier) FROM lof_scores('{source}', {arguments})"


def run(bench: Bench) -> None:
    bench.load("places", data.geonames()[0])
    peer = timed(lambda: peers.scikit_haversine(bench.fetch("places")[1]))
    ours = bench.time(scores("places"), 5)
    faster("SQL, 235,000 GeoNames places", ours, "fetch + scikit-learn, haversine", peer)

    points = data.clustered(1_000_000)
    bench.load("sites", points)
    million = bench.time(scores("sites"), 5)
    peer = best(lambda: peers.scikit(peers.unit_vectors(bench.fetch("sites")[1])), 2)
    faster("SQL, 1M rows", million, "fetch + scikit-learn, k-d tree", peer)
    quickest = min((peers.scipy_lof, peers.pykdtree_lof), key=lambda f: timed(partial(f, points)))
    name = "SciPy + NumPy" if quickest is peers.scipy_lof else "pykdtree + NumPy"
    faster(
        "SQL, 1M rows", million, f"fetch + {name}", best(lambda: quickest(bench.fetch("sites")[1]))
    )
    ours = best(lambda: pglof.lof(points, 10, "haversine"), 5)
    faster("`pglof.lof`, 1M points", ours, name, best(lambda: quickest(points)))
    np.testing.assert_allclose(pglof.lof(points, 10, "haversine").lof, quickest(points), 1e-6)

    for dimensions in (8, 32, 128):
        blobs = data.blobs(50_000, dimensions)
        algorithms = ("brute", "kd_tree") if dimensions < 16 else ("brute",)
        peer = min(best(partial(peers.scikit, blobs, 10, name), 2) for name in algorithms)
        ours = best(partial(pglof.lof, blobs, 10), 2)
        faster(f"`pglof.lof`, 50,000 points in {dimensions} dimensions", ours, "scikit-learn", peer)

    bench.load("small", points[:1000])
    figure("SQL, 1,000 rows, warm connection", bench.time(scores("small"), 20))
    with bench.new_connection() as new:
        figure("SQL, 1,000 rows, new connection", new.time(scores("small"), 1))
        new.sql(scores("sites", "20"))
        figure("Backend's peak memory, 1M rows at k = 20", f"{new.peak_megabytes():.0f} MB")
    bench.load("large", data.clustered(10_000_000))
    costs("SQL, 10M rows", bench.time(scores("large"), 2), "1M rows", million)
    bench.sql("DROP TABLE large")
