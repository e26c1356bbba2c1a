"""track, refresh, status and untrack."""

import signal
import sys

from pglof.hosts import cluster
from tests.support.tables import assert_stored_right

STAGES = ["neighbors", "k_distance", "lrd", "lof"]


def test_from_track_to_untrack(pglof):
    assert "Nothing is tracked" in pglof("status").stderr
    assert pglof.json("refresh") == []
    assert [row["stage"] for row in pglof.json("track", "sites", "-k", 5)] == STAGES
    assert "pglof untrack" in pglof("track", "sites", code=2).stderr
    pglof.sql("INSERT INTO sites VALUES (62, 49, 12)")
    (view,) = pglof.json("status")
    assert (view["view"], view["k"], view["pending_changes"]) == ("sites_lof", 5, 1)
    assert [row["stage"] for row in pglof.csv("refresh", "sites")] == STAGES
    assert_stored_right(pglof.connection, "sites_lof", "sites", {"k": 5, "metric": "haversine"})
    assert pglof.csv("status")[0]["is_fresh"] == "true"
    assert pglof.json("refresh", "--rebuild")[-1]["rows_changed"] == 62
    pglof("untrack", "sites")
    assert "not tracked" in pglof("untrack", "sites", code=2).stderr


def test_no_build_waits_for_a_refresh_whatever_the_default_isolation(pglof, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_isolation=serializable")
    assert "pglof refresh" in pglof("track", "sites", "--name", "My view", "--no-build").stderr
    assert '"My view": it was never built' in pglof("status").stdout
    pglof("refresh")
    assert pglof.sql('SELECT count(lof) FROM "My view"') == [(61,)]


def test_a_broken_view_fails_the_command_but_not_the_others(pglof):
    pglof.sql("CREATE TABLE broken AS TABLE sites; ALTER TABLE broken ADD PRIMARY KEY (id)")
    pglof("track", "broken")
    pglof("track", "sites", "--no-build")
    pglof.sql("ALTER TABLE broken DROP CONSTRAINT broken_pkey")
    assert "no longer unique" in pglof("refresh", code=2).stderr
    assert [view["is_fresh"] for view in pglof.json("status")] == [False, True]


def test_an_interrupted_build_says_how_to_finish(pglof):
    pglof.add_endless_view()
    process = pglof.start("track", "endless")
    pglof.wait_for_sleepers(1)
    assert pglof.sql("SELECT view::text FROM lof_status") == [("endless_lof",)]
    process.send_signal(signal.SIGINT)
    told = process.communicate()[1]
    assert process.returncode == 2
    assert "has no scores yet" in told
    pglof.wait_for_sleepers(0)
    pglof.sql("TRUNCATE gate")
    pglof(*told.partition("Build it with: pglof ")[2].splitlines()[0].split())
    assert pglof.sql("SELECT count(lof) FROM endless_lof") == [(61,)]


def test_dask_does_the_build(pglof, monkeypatch):
    addresses = []

    def rebuild(client, source, address, progress):
        addresses.append(address)
        progress("On the cluster")
        return client.call("refresh", source=source, rebuild=True)

    monkeypatch.setattr(cluster, "rebuild", rebuild)
    assert "On the cluster" in pglof("track", "sites", "--dask", "local").stderr
    assert len(pglof.json("refresh", "sites", "--rebuild", "--dask", "local")) == 4
    assert addresses == ["local", "local"]


def test_without_dask_nothing_is_tracked(superuser, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pglof[dask]" in superuser("track", "sites", "--dask", "local", code=2).stderr
    assert superuser.json("status") == []
