"""Writers, readers and refreshers at once."""

import psycopg
import pytest

from pglof.database.tracking.reasons import Reason
from tests.support.smoke import value
from tests.support.tracked import (
    add,
    assert_current,
    assert_refreshes,
    builds,
    leftovers,
    make_sites,
    status,
    stored,
    track_sites,
    wait_until,
)

LEVELS = ("read committed", "repeatable read", "serializable")
# Each client has its own keys, so any failed write but SERIALIZABLE's is pglof's doing.
WRITES = r"""
\set id random(1, 150) * 4 + :client_id
BEGIN;
INSERT INTO sites VALUES (:id, 45 + random(), 5 + random())
    ON CONFLICT (id) DO UPDATE SET lat = excluded.lat;
DELETE FROM sites WHERE id = :id + 40;
END;
"""
IS_RETRYING = "SELECT wait_event IN ('relation', 'PgSleep') FROM pg_stat_activity WHERE pid = %s"


def pgbench(server, db, directory, level, seconds):
    script = directory / "writes.sql"
    script.write_text(WRITES.replace("BEGIN", f"BEGIN ISOLATION LEVEL {level}"))
    options = ["-n", "-c2", "-R100", f"-T{seconds}", "--failures-detailed", "-f", script]
    report = server.run("pgbench", *options, db.info.dbname).stdout
    assert "deadlock failures: 0 " in report
    assert level == "serializable" or "serialization failures: 0 " in report


def repeat(connection, level, statement, writers):
    """Run a statement until the writers end, and give the results."""
    results = []
    connection.execute(f"SET default_transaction_isolation = '{level}'")
    while not (writers.done() and results):
        try:
            results.append(value(connection, statement))
        except psycopg.errors.SerializationFailure:
            assert level != "read committed"
    return results


@pytest.mark.parametrize("seconds", [1, pytest.param(30, marks=pytest.mark.soak)])
@pytest.mark.parametrize("partitioned", [False, True])
def test_writers_refreshers_and_readers_agree_at_each_isolation_level(
    server, db, connect, background, shared_path, partitioned, seconds
):
    track_sites(db, 600, partitioned=partitioned)
    db.execute("UPDATE pglof.owned SET tile_size = 16")
    first, second, reader = connect(), connect(), connect()
    warnings = []
    for refresher in (first, second):
        refresher.execute("SELECT lof_refresh('sites', true)")
        refresher.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    whole = (
        "SELECT (count(*), count(*) * 5) = ((SELECT rows FROM lof_status), "
        "(SELECT count(*) FROM sites_lof_neighbors)) FROM sites_lof WHERE lof > 0"
    )
    for level in LEVELS:
        writers = background(pgbench, server, db, shared_path, level, seconds)
        others = [
            background(repeat, first, level, "SELECT count(*) = 4 FROM lof_refresh()", writers),
            background(repeat, second, level, "SELECT count(*) = 4 FROM lof_refresh()", writers),
            background(repeat, reader, level, whole, writers),
        ]
        writers.result()
        assert all(all(other.result()) for other in others)
        db.execute("SELECT lof_refresh()")
        assert_current(db)
    # Under this load, only the number of changes may turn a refresh into a rebuild.
    assert [text for text in warnings if not text.endswith(Reason.TOO_MANY.value)] == []


def test_tracking_that_starts_during_writes_misses_none(server, db, background, shared_path):
    make_sites(db, 600)
    db.execute("SELECT count(*) FROM lof_scores('sites')")
    writers = background(pgbench, server, db, shared_path, "repeatable read", 2)
    wait_until(db, "SELECT count(*) <> 600 FROM sites")
    db.execute("SELECT lof_track('sites', 5)")
    db.execute("SELECT lof_track('sites', 3, name => 'later', build => false)")
    while not writers.done():
        db.execute("SELECT lof_refresh()")
    writers.result()
    db.execute("SELECT lof_refresh()")
    assert_current(db)
    assert_current(db, "later")


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_write_from_a_snapshot_older_than_the_tracking_is_followed(db, connect, partitioned):
    make_sites(db, partitioned=partitioned)
    writer = connect()
    writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("SELECT lof_track('sites', 5)")
    add(writer, 61)
    writer.execute("COMMIT")
    assert_refreshes(db)
    before = builds(db)
    add(writer, 62)
    assert_refreshes(db)
    assert builds(db) == before


def test_a_late_commit_is_kept_and_a_rolled_back_savepoint_is_not(db, connect):
    track_sites(db)
    late = connect()
    for first, rebuild in ((100, False), (200, True)):
        with late.transaction():
            add(late, first)
            with late.transaction(force_rollback=True):
                add(late, first + 1)
            add(db, first + 2)
            db.execute("SELECT lof_refresh('sites', %s)", [rebuild])
            assert_current(db)
        assert status(db, "pending_changes") == 1
        assert_refreshes(db)


def test_nobody_waits_for_a_refresh_and_readers_see_the_old_scores(db, connect):
    track_sites(db)
    other = connect()
    other.execute("SET lock_timeout = 1")
    for first, rebuild in ((100, False), (200, True)):
        add(db, first)
        before = stored(other), stored(other, "sites_lof_neighbors")
        with db.transaction():
            db.execute("SELECT lof_refresh('sites', %s)", [rebuild])
            add(other, first + 1)
            other.execute("UPDATE sites SET lat = lat + 0.1 WHERE id = %s", [first])
            assert (stored(other), stored(other, "sites_lof_neighbors")) == before
            assert status(other, "is_fresh") is False
        assert_refreshes(db)


def test_tracking_refuses_an_old_snapshot(db):
    make_sites(db)
    db.execute("SET default_transaction_isolation = 'repeatable read'")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="could miss a write"):
        db.execute("SELECT lof_track('sites')")


def test_tracking_and_untracking_queue_no_writer_behind_a_long_transaction(db, connect, background):
    make_sites(db)
    long, writer = connect(), connect()
    writer.execute("SET lock_timeout = '30s'")
    with long.transaction():
        add(long, 61)
        tracking = background(db.execute, "SELECT lof_track('sites', 5)")
        wait_until(writer, IS_RETRYING, [db.info.backend_pid])
        add(writer, 62)
    tracking.result()
    assert len(stored(db)) == 62

    with long.transaction():
        add(long, 63)
        untracking = background(db.execute, "SELECT lof_untrack('sites')")
        wait_until(writer, IS_RETRYING, [db.info.backend_pid])
        add(writer, 64)
        # This needs the lock that lof_untrack takes first.
        long.execute("SELECT lof_refresh('sites')")
    untracking.result()
    assert leftovers(db) == []


def test_a_refresh_and_a_status_that_wait_for_untracking_end_quietly(db, connect, background):
    track_sites(db)
    refresher, watcher, observer = connect(), connect(), connect()
    with db.transaction():
        db.execute("SELECT lof_untrack('sites')")
        refreshed = background(value, refresher, "SELECT count(*) FROM lof_refresh()")
        watched = background(value, watcher, "SELECT is_fresh FROM lof_status")
        wait_until(observer, "SELECT count(*) = 2 FROM pg_locks WHERE NOT granted")
    assert (refreshed.result(), watched.result()) == (0, False)


def test_sweeping_leaves_what_is_in_use_for_next_time(db, connect):
    track_sites(db)
    db.execute("DROP VIEW sites_lof")
    writer = connect()
    with writer.transaction():
        add(writer, 61)
        db.execute("SELECT lof_refresh()")
        assert "was dropped" in value(db, "SELECT problem FROM lof_status")
    db.execute("CREATE VIEW mine AS TABLE sites_lof_outliers; SELECT lof_refresh(); DROP VIEW mine")
    with db.transaction():
        db.execute("SELECT lof_refresh()")
        writer.execute("SELECT pglof.sweep()")
    assert leftovers(db) == []
