"""Builds on a real Dask cluster of two processes."""

import logging
import os
import signal
import subprocess
import sys

import distributed
import numpy as np
import pytest

from pglof import LofError
from pglof.client import Client
from pglof.hosts import cluster
from tests import shapes
from tests.support.tables import assert_equals_fresh, load

LEFTOVERS = """
SELECT (SELECT count(*) FROM pg_class WHERE relpersistence = 'u'),
       (SELECT count(*) FROM pglof_1.points
        WHERE tile NOT IN (SELECT address >> 8 FROM pglof_1.rows))
"""


@pytest.fixture(scope="module")
def dask(kernels):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.WARNING,
        ) as local,
        distributed.Client(local, set_as_default=False) as connected,
    ):
        yield connected


def track(client, **options):
    rng = np.random.default_rng(3)
    points = shapes.table(rng, 6000, "haversine") + rng.integers(0, 9, (6000, 1)) * 1e-3
    load(client.connection, "sites", points, rng.choice(["a", "b", None], 6000).tolist())
    client.call("track", source="sites", k=5, build=False, **options)


@pytest.mark.parametrize("options", [{}, {"partition_by": ["kind"], "contamination": 0.02}])
def test_a_cluster_builds_and_rebuilds_what_one_machine_would(client, dask, options):
    track(client, **options)
    for _ in range(2):
        stages = cluster.rebuild(client, "sites", dask.scheduler.address)
        assert stages.columns["stage"] == ["neighbors", "k_distance", "lrd", "lof"]
        assert_equals_fresh(client, "sites_lof")
        assert client.sql(LEFTOVERS).fetchone() == (0, 0)
        client.sql("UPDATE sites SET lat = lat / 2 WHERE id % 2000 = 1")
        assert max(client.call("refresh").columns["rows_changed"]) < 3000
        assert_equals_fresh(client, "sites_lof")


def test_nulls_and_a_type_with_no_equality_pass_between_workers(client, dask):
    client.sql(
        "CREATE TABLE sites AS SELECT nullif(n, 7) AS id, point(random(), random()) AS place, "
        "nullif(n % 3, 0)::float8 AS kind FROM generate_series(1, 6000) AS n"
    )
    client.call("track", source="sites", k=5, partition_by=["kind"], build=False)
    shown = "SELECT id, place::text, kind FROM {} ORDER BY id"
    for _ in range(2):
        cluster.rebuild(client, "sites", dask.scheduler.address)
        stored, source = (client.sql(shown.format(t)).fetchall() for t in ("sites_lof", "sites"))
        assert stored == source


def test_workers_read_one_snapshot_and_readers_see_old_scores_until_the_end(client, dask):
    track(client)
    client.call("refresh")
    total = "SELECT count(*), sum(lof::numeric) FROM sites_lof"
    before, seen = client.sql(total).fetchone(), []
    with Client(client.dsn) as other:

        def meddle(step):
            other.connection.execute("INSERT INTO sites SELECT max(id) + 1, 1, 1 FROM sites")
            seen.append(other.connection.execute(total).fetchone())

        cluster.rebuild(client, "sites", dask.scheduler.address, meddle)
    assert set(seen) == {before} == {client.sql(total).fetchone()}
    assert client.status().columns["pending_changes"] == [len(seen)]
    client.call("refresh")
    assert_equals_fresh(client, "sites_lof")


def test_a_worker_that_dies_after_its_commit_costs_only_a_retry(managed_dsn, dask, tmp_path):
    work, marker = cluster._work, tmp_path / "died"

    def die_once(job, task, number, argument):
        from pglof.hosts.cluster import _work

        result = _work(job, task, number, argument)
        if task.__name__ == "make_tiles" and number == 0 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    with Client(managed_dsn) as client, pytest.MonkeyPatch.context() as patch:
        track(client)
        patch.setattr(cluster, "_work", die_once)
        cluster.rebuild(client, "sites", dask.scheduler.address)
        assert marker.exists()
        assert_equals_fresh(client, "sites_lof")
    assert cluster._work is work
    dask.wait_for_workers(2)


DYING_CLIENT = """
import os, sys
from pglof.client import Client
from pglof.hosts import cluster
cluster.rebuild(Client(sys.argv[1]), "sites", sys.argv[2],
                lambda step: step.startswith("Indexing") and os._exit(9))
"""


@pytest.mark.parametrize("built", [False, True])
def test_a_client_that_dies_leaves_the_old_scores_and_the_next_run_clears_up(client, dask, built):
    track(client)
    if built:
        client.call("refresh")
    scores = "SELECT * FROM sites_lof ORDER BY id"
    before = client.sql(scores).fetchall()
    command = [sys.executable, "-c", DYING_CLIENT, client.dsn, dask.scheduler.address]
    assert subprocess.run(command, check=False).returncode == 9
    assert client.sql(scores).fetchall() == before
    assert client.sql(LEFTOVERS).fetchone()[0] > 0
    client.call("refresh")
    assert_equals_fresh(client, "sites_lof")
    assert client.sql(LEFTOVERS).fetchone() == (0, 0)


def test_a_failed_task_logs_no_password(managed_dsn, dask, server):
    with Client(managed_dsn) as client:
        client.connection.execute(
            "CREATE TABLE docs AS SELECT n AS id, array_fill(n::real, ARRAY[2 + n / 30000]) AS v "
            "FROM generate_series(1, 30000) AS n"
        )
        client.call("track", source="docs", build=False)
        steps = []
        # Now and then the client's own sample meets the bad row, before any task is sent.
        while not steps:
            with pytest.raises(LofError, match="not all flat and 2 long"):
                cluster.rebuild(client, "docs", dask.scheduler.address, steps.append)
    told = [dask.get_worker_logs(), dask.get_scheduler_logs(), dask.get_events()]
    logs = str([*told, dask.run(lambda dask_worker: list(dask_worker.state.log))])
    assert "not all flat" in logs
    assert server.password not in logs
