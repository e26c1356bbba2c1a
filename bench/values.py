"""value_column, beside plain scores and beside PySAL's local Moran."""

from __future__ import annotations

from functools import partial

import numpy as np
from esda import Moran_Local
from libpysal.weights import KNN

import pglof
from bench import data, peers
from bench.harness import Bench, best, costs, faster, timed
from bench.scoring import scores
from pglof.engine.runtime.kernels import Floats

COUNT = 1_000_000
_OF_PRICES = "10, value_column => 'price'"


def _moran(points: Floats, prices: Floats) -> None:
    weights = KNN.from_array(peers.unit_vectors(points), k=10, silence_warnings=True)
    Moran_Local(prices, weights, permutations=0)


def _load(bench: Bench, points: Floats, prices: Floats) -> None:
    bench.sql("DROP TABLE IF EXISTS homes CASCADE; SELECT pglof.sweep()")
    bench.sql("CREATE TABLE homes (id bigint, lat float8, lon float8, price float8)")
    bench.copy_in("homes", np.arange(len(points)), *points.T, prices)
    bench.sql("ALTER TABLE homes ADD PRIMARY KEY (id)")
    bench.settle("homes")


def run(bench: Bench) -> None:
    points = data.clustered(COUNT)
    prices = np.exp(12 + points[:, 0] / 50 + np.random.default_rng(0).normal(size=COUNT) / 3)
    _load(bench, points, prices)
    plain, ours = bench.time(scores("homes"), 5), bench.time(scores("homes", _OF_PRICES), 5)
    costs("SQL, 1M rows", ours, "plain `lof_scores`", plain)
    in_python = best(partial(pglof.lof, points, 10, "haversine", values=prices))
    costs(
        "`pglof.lof`",
        in_python,
        "with no values",
        best(partial(pglof.lof, points, 10, "haversine")),
    )
    moran = timed(partial(_moran, points, prices))
    faster("SQL, 1M rows", ours, "libpysal + esda, with no fetch", moran)
    check = bench.time(f"SELECT count(*) FROM lof_check('homes', {_OF_PRICES})")
    costs("`lof_check`", check, "plain `lof_scores`", plain)
    costs("`lof_track`", bench.time(f"SELECT lof_track('homes', {_OF_PRICES})", 1), "scores", ours)
    bench.sql("UPDATE homes SET price = 2 * price WHERE id = 1")
    costs("A refresh", bench.time("SELECT * FROM lof_refresh('homes')", 1), "scores", ours)

    points[: COUNT // 10] = points[0]
    _load(bench, points, prices)
    costs("With 100,000 at one location", bench.time(scores("homes", _OF_PRICES)), "scores", ours)
    bench.sql("DROP TABLE homes")
