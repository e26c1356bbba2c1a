"""Tuning, groups, new points and explanations."""

from __future__ import annotations

from bench import data, peers
from bench.harness import Bench, best, costs, faster, figure, timed
from bench.scoring import scores
from pglof.engine.analysis.tuning import KS


def _peer_predict(bench: Bench, table: str) -> None:
    model = peers.scikit(peers.unit_vectors(bench.fetch("sites")[1]), novelty=True)
    model.score_samples(peers.unit_vectors(bench.fetch(table)[1]))


def run(bench: Bench) -> None:
    bench.load("tenth", data.clustered(100_000, seed=1))
    points = peers.unit_vectors(bench.fetch("tenth")[1])
    peer = timed(lambda: [peers.scikit(points, k) for k in KS])
    ours = bench.time("SELECT * FROM lof_tune('tenth')")
    faster("`lof_tune`, 100,000 rows", ours, "a scikit-learn fit for each k", peer)

    bench.load("sites", data.clustered(1_000_000))
    plain = bench.time(scores("sites"))
    ranged = bench.time(scores("sites", "10, k_max => 50"), 2)
    costs("k = 10, `k_max => 50`, 1M rows", ranged, "k = 50", bench.time(scores("sites", "50"), 2))
    bench.sql(
        "CREATE TABLE kinds AS SELECT *, id % 10000 AS n, 'kind ' || id % 10000 AS t FROM sites"
    )
    bench.settle("kinds")
    for column, kind in (("n", "integer"), ("t", "text")):
        ours = bench.time(scores("kinds", f"10, partition_by => '{{{column}}}'"))
        costs(f"1M rows in 10,000 {kind} groups", ours, "one group", plain)
    bench.sql("DROP TABLE kinds")

    fitted = "fetch + scikit-learn's fit and `score_samples`"
    ours = bench.time("SELECT sum(lof) FROM lof_predict_all('sites', 'tenth', 10)")
    peer = best(lambda: _peer_predict(bench, "tenth"), 2)
    faster("`lof_predict_all`, 100,000 against 1M", ours, fitted, peer)
    bench.sql("SELECT lof_track('sites', 10)")
    bench.load("staging", data.clustered(5000, seed=2))
    ours = bench.time("SELECT sum(lof) FROM lof_predict_all('sites_lof', 'tenth')")
    faster("The same against a tracked 1M", ours, fitted, peer)
    ours = bench.time("SELECT count(*) FROM lof_check('staging', baseline => 'sites_lof')")
    peer = best(lambda: _peer_predict(bench, "staging"), 2)
    faster("`lof_check`, 5,000 against a tracked 1M", ours, fitted, peer)
    figure(
        "`lof_predict`, tracked 1M", bench.time("SELECT lof_predict('sites_lof', '{48,11}')", 30)
    )
    figure("`lof_explain`, tracked 1M", bench.time("SELECT * FROM lof_explain('sites_lof', 7)", 30))
