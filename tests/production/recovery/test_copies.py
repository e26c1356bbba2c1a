"""Restores, pg_upgrade, standbys and upgrades of pglof keep what is tracked."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pglof.install import state
from pglof.install.installer import install
from tests.support.installed import pretend
from tests.support.servers import SETTINGS, database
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

VIEWS = ("sites_lof", "sites_lof_neighbors", "parted_lof", "mine")


def populate(connection):
    """Tracked tables with pending changes and a user's view. A dropped column shifts numbers."""
    connection.execute("CREATE TABLE sites (gone int, id int PRIMARY KEY, lat float8, lon float8)")
    connection.execute("ALTER TABLE sites DROP gone")
    add(connection, 1, 60)
    make_sites(connection, table="parted", partitioned=True)
    connection.execute("SELECT lof_track('sites', 5), lof_track('parted', 4)")
    connection.execute("CREATE VIEW mine AS SELECT id, lof FROM sites_lof")
    add(connection, 61)
    add(connection, 61, table="parted")
    return contents(connection)


def contents(connection):
    pending = connection.execute("SELECT view::text, pending_changes FROM lof_status ORDER BY 1")
    return pending.fetchall(), [sorted(stored(connection, view)) for view in VIEWS]


def assert_carries_on(connection):
    for table in ("sites", "parted"):
        view = f"{table}_lof"
        assert_refreshes(connection, view)
        before = builds(connection, view)
        add(connection, 62, table=table)
        assert_refreshes(connection, view)
        assert builds(connection, view) == before
    connection.execute("SELECT lof_track('sites', name => 'another')")


@pytest.mark.parametrize(
    ("form", "options"),
    [("plain", []), ("custom", []), ("directory", ["--jobs=3"]), ("custom", ["--no-owner"])],
)
def test_a_restore_keeps_scores_and_pending_changes(server, owner, connect, dump, form, options):
    before = populate(owner)
    with database(server) as name:
        if form == "plain":
            server.run("psql", "-v", "ON_ERROR_STOP=1", "-d", name, "-f", dump(form))
        else:
            server.run("pg_restore", "--exit-on-error", *options, "-d", name, dump(form))
        user = server.user if "--no-owner" in options else owner.info.user
        restored = connect(server.dsn(name, user))
        assert contents(restored) == before
        assert_carries_on(restored)


def test_a_restore_without_grants_fails_no_write_and_install_mends_it(server, owner, connect, dump):
    before = populate(owner)
    with database(server) as name:
        server.run("pg_restore", "--exit-on-error", "--no-acl", "-d", name, dump("custom"))
        restored, admin = connect(server.dsn(name, owner.info.user)), connect(server.dsn(name))
        add(restored, 99)
        add(restored, 99, table="parted")
        assert "run pglof install" in status(admin, "problem")
        install(server.dsn(name))
        assert contents(restored) == before
        assert_carries_on(restored)
        admin.execute("SET ROLE pg_monitor")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            stored(admin)
        restored.execute("GRANT SELECT ON sites TO pg_monitor")
        assert stored(admin) == stored(restored)


def test_a_sweep_in_mid_restore_takes_nothing(server, owner, connect, dump):
    before, path = populate(owner), dump("custom")
    with database(server) as name:
        restored = connect(server.dsn(name))
        for section in ("pre-data", "data", "post-data"):
            server.run("pg_restore", "--exit-on-error", f"--section={section}", "-d", name, path)
            restored.execute("SELECT pglof.sweep()")
        assert contents(restored) == before


def test_pg_upgrade_keeps_scores_and_pending_changes(own_server, new_server, connect, shared_path):
    old, new = own_server, new_server()
    with psycopg.connect(old.dsn(), autocommit=True) as connection:
        before = populate(connection)
    old.stop()
    new.create(18, postgis=True)
    # The two clusters have different passwords, and pg_upgrade takes one.
    (old.pgdata / "pg_hba.conf").write_text("local all all trust\n")
    (new.pgdata / "pg_hba.conf").write_text("local all all trust\n")
    if old.version < 18:
        new.run("pg_checksums", "--disable", "--no-sync")
    new.account.make_directory(shared_path / "sockets")
    new.run(
        *("pg_upgrade", "--no-sync", "--socketdir", shared_path / "sockets"),
        *("-b", old.bin_dir, "-d", old.pgdata, "-D", new.pgdata),
    )
    new.start(settings=SETTINGS)
    upgraded = connect(new.dsn())
    assert contents(upgraded) == before
    assert_carries_on(upgraded)


def test_a_standby_serves_the_views_and_the_calls_that_write_nothing(
    own_server, new_server, connect
):
    primary, server = connect(own_server.dsn()), new_server()
    track_sites(primary)
    server.start(standby_of=own_server)
    standby = connect(server.dsn())
    assert_current(standby)
    for call in (
        "sites_lof_neighbors",
        "lof_neighbors('sites', 5)",
        "lof_tune('sites', '{3,4}', '{0.1}')",
        "lof_predict('sites_lof', '{45,5}')",
        "lof_predict_all('sites_lof', 'sites')",
        "lof_explain('sites_lof', 7)",
        "lof_check('sites', baseline => 'sites_lof')",
        "lof_assert('sites', 5)",
    ):
        assert sorted(stored(standby, f"(SELECT r::text FROM {call} AS r) AS s")) == sorted(
            stored(primary, f"(SELECT r::text FROM {call} AS r) AS s")
        )
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        standby.execute("SELECT lof_refresh('sites')")
    add(primary, 61)
    wait_until(standby, "SELECT NOT is_fresh FROM lof_status")
    primary.execute("SELECT lof_refresh()")
    wait_until(standby, "SELECT is_fresh FROM lof_status")
    assert_current(standby)


@pytest.mark.fresh
def test_an_upgrade_keeps_views_and_grants_and_equals_a_fresh_install(server, dsn, db, owner, role):
    def schema():
        text = server.run("pg_dump", "--schema-only", db.info.dbname).stdout
        return [line for line in text.splitlines() if "restrict " not in line]

    before = populate(owner)
    worker = role("worker").info.user
    owner.execute(f"GRANT UPDATE ON sites_lof TO {worker}; REVOKE ALL ON parted_lof FROM PUBLIC")
    fresh = schema()
    pretend(db, version="0.0.1")
    db.execute(
        "CREATE OR REPLACE FUNCTION pglof.word(data bytea, index bigint) RETURNS bigint RETURN 0;"
        "DROP VIEW pglof.refreshable"
    )
    install(dsn)
    assert value(db, "SELECT version FROM pglof.installation") == state.VERSION
    assert (schema(), contents(owner)) == (fresh, before)
    with psycopg.connect(make_conninfo(dsn, user=worker), autocommit=True) as connection:
        connection.execute("SELECT lof_refresh()")
    assert_current(owner)
    assert builds(owner) == 1
    db.execute("DROP VIEW mine; SELECT lof_untrack('sites'), lof_untrack('parted')")
    assert leftovers(db) == []
