"""Interrupted work, damaged storage, a broken runtime and long-lived connections."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import psycopg
import pytest

from pglof.database.stored.tables import TABLES
from pglof.install.runtime.shipping import Runtime
from tests.support.installed import pretend
from tests.support.servers import SETTINGS
from tests.support.smoke import value
from tests.support.tracked import (
    add,
    assert_current,
    assert_refreshes,
    leftovers,
    make_sites,
    status,
    stored,
    track_sites,
    wait_until,
)

IS_BLOCKED = "SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted"


def stall(holder, refresher, background, rebuild):
    """Start a refresh that has emptied the log and deleted rows, and waits to write tiles."""
    pid = refresher.info.backend_pid
    holder.execute("BEGIN; LOCK pglof_1.lists IN SHARE MODE")
    refresh = background(refresher.execute, "SELECT lof_refresh(rebuild => %s)", [rebuild])
    wait_until(holder, IS_BLOCKED, [pid])
    return pid, refresh


@pytest.mark.parametrize(
    ("signal", "error"),
    [("cancel", psycopg.errors.QueryCanceled), ("terminate", psycopg.errors.AdminShutdown)],
)
def test_an_interrupted_refresh_leaves_the_last_good_scores(db, connect, background, signal, error):
    track_sites(db)
    for key, rebuild in ((61, False), (62, True)):
        add(db, key)
        before = stored(db)
        pid, refresh = stall(db, connect(), background, rebuild)
        db.execute(f"SELECT pg_{signal}_backend(%s)", [pid])
        with pytest.raises(error):
            refresh.result()
        db.execute("ROLLBACK")
        assert stored(db) == before
        assert_refreshes(db)


@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.soak)])
def test_terminating_a_backend_as_it_computes_restarts_no_other(
    server, db, connect, background, rounds
):
    make_sites(db, 200_000)
    for turn in range(rounds):
        victim = connect()
        pid = victim.info.backend_pid
        victim.execute("BEGIN; SELECT pglof.load_runtime()")
        building = background(victim.execute, "SELECT lof_track('sites', 30); SELECT pg_sleep(99)")
        wait_until(db, "SELECT count(*) FROM pg_locks WHERE mode = 'ShareRowExclusiveLock'")
        db.execute("SELECT pg_sleep(%s), pg_terminate_backend(%s, 60000)", [0.3 + turn / 20, pid])
        with pytest.raises(psycopg.errors.AdminShutdown):
            building.result()
        assert leftovers(db) == []
        assert f"(PID {pid})" not in server.log.read_text(errors="replace")


def test_an_immediate_shutdown_leaves_the_last_good_scores(own_server, connect, background):
    db = connect(own_server.dsn())
    track_sites(db)
    add(db, 61)
    before = stored(db)
    _, refresh = stall(connect(own_server.dsn()), db, background, rebuild=True)
    own_server.stop("immediate")
    with pytest.raises(psycopg.OperationalError):
        refresh.result()
    own_server.start(settings=SETTINGS)
    db = connect(own_server.dsn())
    assert (stored(db), status(db, "pending_changes")) == (before, 1)
    assert_refreshes(db)


def test_running_out_of_space_leaves_the_last_good_scores(db):
    track_sites(db)
    before = stored(db)
    add(db, 61)
    # A test cannot fill a disk, so the last table to be written raises the error of a full one.
    db.execute(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER t AFTER INSERT ON pglof_1.scores EXECUTE FUNCTION fail()"
    )
    for rebuild in (False, True):
        with pytest.raises(psycopg.errors.DiskFull):
            db.execute("SELECT lof_refresh('sites', %s)", [rebuild])
        assert db.execute("SELECT lof_refresh(rebuild => %s)", [rebuild]).fetchall() == []
    db.execute("DROP FUNCTION fail CASCADE")

    add(db, 62, 20_000)
    db.execute("SET work_mem = '64kB'; SET temp_file_limit = 0")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        db.execute("SET pglof.max_memory = '4MB'; SELECT lof_refresh('sites')")
    db.execute("RESET ALL")
    assert stored(db) == before
    assert_refreshes(db)


@pytest.mark.fresh
def test_a_missing_runtime_fails_no_write_and_no_read_of_stored_scores(db, connect):
    track_sites(db)
    before = stored(db), stored(db, "sites_lof_neighbors")
    pretend(db, runtime=Runtime(("/nonexistent",)), build="another")
    fresh = connect()
    for connection, key, advice in ((db, 61, "reconnect"), (fresh, 62, "pglof doctor")):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=advice):
            connection.execute("SELECT lof_refresh()")
        add(connection, key)
        assert (stored(connection), stored(connection, "sites_lof_neighbors")) == before
    assert status(fresh, "pending_changes") == 2


@pytest.mark.fresh
def test_writes_and_reads_start_no_python(db, connect):
    track_sites(db)
    plain = connect()
    add(plain, 61)
    plain.execute("TABLE sites_lof; TABLE sites_lof_outliers; TABLE sites_lof_neighbors")
    plain.execute("TABLE lof_status; SELECT lof_untrack('sites')")
    loaded = "SELECT count(*) FROM pg_backend_memory_contexts WHERE name LIKE 'PL/Python%'"
    assert (value(plain, loaded), value(db, loaded) > 0) == (0, True)


def damaged(rng, value):
    """Another value for a column of packed numbers, or of floats."""
    kind, is_packed = rng.integers(5), isinstance(value, bytes)
    if kind == 0:
        return value[: rng.integers(len(value))] or None
    if kind == 1:
        return rng.bytes(len(value)) if is_packed else [value, value]
    choices = [0, 1, 2, 7, 128, 255] if is_packed else [None, np.nan, np.inf, -1.0, 0.0, 1e300]
    values, new = list(value), choices[rng.integers(len(choices))]
    for at in rng.integers(len(values), size=len(values) if kind == 2 else 1):
        values[at] = new
    return bytes(values) if is_packed else values


@pytest.mark.parametrize("rounds", [60, pytest.param(3000, marks=pytest.mark.soak)])
def test_damaged_tiles_never_crash_the_server_and_a_rebuild_mends_them(db, rounds):
    make_sites(db)
    db.execute("SELECT lof_track('sites', 4, k_max => 5, contamination => 0.1, build => false)")
    db.execute("UPDATE pglof.owned SET tile_size = 16; SELECT lof_refresh()")
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        name = rng.choice(["points", "lists", "lists", "scores", "directory"])
        table = f"pglof_1.{name}"
        column = rng.choice(sorted({*TABLES[name].secret} - {"width", "metric", "distances"}))
        rows = db.execute(f"SELECT tile, {column} FROM {table} ORDER BY tile").fetchall()
        tile, data = rows[rng.integers(len(rows))]
        with db.transaction(force_rollback=True):
            edit = f"UPDATE {table} SET {column} = %s WHERE tile = %s"
            db.execute(edit, [damaged(rng, data), tile])
            add(db, 61, 70)
            db.execute("DELETE FROM sites WHERE id % 9 = 0")
            for statement in (
                "TABLE sites_lof_neighbors",
                "SELECT lof_predict('sites_lof', '{45,5}')",
            ):
                with suppress(psycopg.DatabaseError), db.transaction():
                    db.execute(statement)
            db.execute("SELECT lof_refresh('sites')")
    db.execute("UPDATE pglof_1.lists SET copies = ''")
    with pytest.raises(psycopg.errors.DataCorrupted, match="damaged"):
        db.execute("SELECT lof_predict('sites_lof', '{45,5}')")
    add(db, 61)
    assert_refreshes(db)


def usage(connection):
    """A backend's private memory in kB, and its threads."""
    lines = Path(f"/proc/{connection.info.backend_pid}/status").read_text().splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    return int(fields["RssAnon"].split()[0]), int(fields["Threads"])


@pytest.mark.fresh
@pytest.mark.parametrize("calls", [1000, pytest.param(20_000, marks=pytest.mark.soak)])
def test_many_calls_on_one_connection_leak_no_memory_and_no_thread(db, calls):
    track_sites(db)

    def run(count):
        for turn in range(count // 5):
            db.execute("SELECT count(*) FROM lof_scores('sites', %s)", [3 + turn % 5])
            db.execute("SELECT lof_scores('sites', 5) LIMIT 1")
            db.execute("UPDATE sites SET lat = 45 + random() WHERE id = 1; SELECT lof_refresh()")
            db.execute("SELECT lof_predict('sites_lof', '{45,5}')")
            with pytest.raises(psycopg.errors.UndefinedColumn):
                db.execute("SELECT lof_scores('sites', columns => '{none}')")

    run(max(150, calls // 2))  # Python's own caches take thousands of calls to fill.
    memory, threads = usage(db)
    run(calls)
    assert usage(db)[0] - memory < 3000
    assert usage(db)[1] == threads
    assert_current(db)
