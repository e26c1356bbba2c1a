"""The worker: as a process, and one poll at a time."""

import signal

import psycopg

from pglof.cli.commands import worker
from pglof.cli.commands.worker import Worker
from pglof.client import Client


def test_it_refreshes_reconnects_and_stops_in_mid_query(pglof):
    pglof("track", "sites", "--no-build")
    process = pglof.start("worker", "--interval", 0.05)
    pglof.wait_for("is_fresh FROM lof_status")
    pglof.sql(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = user "
        "AND datname = current_database() AND pid <> pg_backend_pid()"
    )
    pglof.sql("INSERT INTO sites VALUES (62, 49, 12)")
    pglof.wait_for("count(lof) = 62 FROM sites_lof")

    pglof.add_endless_view()
    pglof("track", "endless", "--no-build")
    pglof.wait_for_sleepers(1)
    process.send_signal(signal.SIGTERM)
    log = process.communicate()[1]
    assert process.returncode == 0
    assert log.count("connected, with 1 view") == 2
    assert log.endswith("LOG:  stopped\n")
    pglof.wait_for_sleepers(0)


def test_one_error_is_logged_once_and_holds_up_nothing(pglof, capsys):
    pglof.sql("CREATE TABLE broken AS TABLE sites; ALTER TABLE broken ADD PRIMARY KEY (id)")
    pglof("track", "broken")
    pglof("track", "sites", "--no-build")
    pglof.sql("ALTER TABLE broken DROP CONSTRAINT broken_pkey")
    eager = Worker(pglof.dsn, 0, 600)
    with Client(pglof.dsn) as client:
        assert [eager.poll(client) for _ in range(3)] == [False] * 3
        patient = Worker(pglof.dsn, 300, 600)
        log = capsys.readouterr().err
        assert [patient.poll(client) for _ in range(2)] == [False, True]
        pglof.sql("DROP TABLE broken CASCADE")
        assert eager.poll(client)
    assert (log.count("ERROR:  broken_lof"), log.count("sites_lof: refreshed 61 scores")) == (1, 1)
    assert pglof.sql("SELECT view::text, is_fresh FROM lof_status") == [("sites_lof", True)]


def test_a_locked_view_is_passed_over(pglof, monkeypatch):
    monkeypatch.setattr("pglof.hosts.psycopg.client.LOCK_TIMEOUT", "20ms")
    pglof("track", "sites", "--no-build")
    pglof("track", "sites", "--no-build", "--name", "second")
    with psycopg.connect(pglof.dsn) as other, Client(pglof.dsn) as client:
        other.execute("SELECT pglof.claim(1)")
        assert not Worker(pglof.dsn, 0, 600).poll(client)
    assert pglof.sql("SELECT view::text FROM lof_status WHERE is_fresh") == [("second",)]


def test_a_view_that_needs_rebuilds_has_its_own_interval(pglof):
    pglof.sql("CREATE VIEW blind AS TABLE sites")
    pglof("track", "blind")
    pglof.sql("DELETE FROM sites WHERE id = 61")
    with Client(pglof.dsn) as client:
        for rebuild_interval, rows in [(3600, 61), (0, 60)]:
            Worker(pglof.dsn, 0, rebuild_interval).poll(client)
            assert pglof.sql("SELECT rows FROM lof_status") == [(rows,)]


def test_it_refreshes_only_what_its_role_was_granted(superuser, role, server):
    superuser("track", "sites", "--no-build")
    superuser("track", "sites", "--no-build", "--name", "granted")
    info = role().info
    superuser.sql(f"GRANT SELECT ON sites TO {info.user}; GRANT UPDATE ON granted TO {info.user}")
    with Client(server.dsn(info.dbname, info.user)) as client:
        assert Worker(client.dsn, 0, 600).poll(client)
    assert superuser.sql("SELECT view::text FROM lof_status WHERE is_fresh") == [("granted",)]


def test_it_waits_longer_and_longer_for_a_database(tmp_path, monkeypatch, capsys):
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(worker.time, "sleep", sleep)
    worker.worker.callback(f"host={tmp_path}", 5, 600)
    assert waits == [5, 10, 20, 30, 30]
    assert capsys.readouterr().err.count("ERROR") == 1
