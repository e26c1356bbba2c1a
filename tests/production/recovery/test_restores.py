"""Partial dumps, dumps by ordinary roles, and subscribers."""

import psycopg
import pytest

from pglof.client import Client
from pglof.install.installer import install
from pglof.install.uninstaller import uninstall
from pglof.spec.errors import LofError
from tests.support.servers import administer, database
from tests.support.smoke import value
from tests.support.tracked import (
    add,
    assert_current,
    assert_refreshes,
    builds,
    leftovers,
    make_sites,
    points,
    status,
    stored,
    track_sites,
    wait_until,
)

# It needs the primary key, so pg_dump makes it only after loading every table.
LATE_VIEW = "CREATE MATERIALIZED VIEW m AS SELECT id, lat, lon, count(*) FROM sites GROUP BY id"


@pytest.mark.parametrize("options", [[], ["--jobs=3"], ["--single-transaction"]])
def test_a_materialized_view_that_is_restored_late_stays_tracked(
    server, db, connect, dump, options
):
    track_sites(db)
    db.execute(f"{LATE_VIEW}; SELECT lof_track('m', 4)")
    before = stored(db), stored(db, "m_lof")
    with database(server) as name:
        server.run("pg_restore", "--exit-on-error", *options, "-d", name, dump("custom"))
        restored = connect(server.dsn(name))
        assert (stored(restored), stored(restored, "m_lof")) == before
        assert value(restored, "SELECT count(DISTINCT view) FROM lof_refresh()") == 2
        assert (stored(restored), stored(restored, "m_lof")) == before


def test_a_schema_that_a_dump_leaves_out_loses_no_other_tracking(server, db, connect, dump):
    db.execute("CREATE SCHEMA spare")
    track_sites(db, table="spare.sites")
    track_sites(db)
    with database(server) as name:
        server.run("pg_restore", "-d", name, dump("custom", "--exclude-schema=spare"), check=False)
        restored = connect(server.dsn(name))
        restored.execute("SELECT lof_refresh()")
        assert_current(restored)
        assert "pglof_1" not in leftovers(restored)


@pytest.mark.fresh
def test_no_view_is_dropped_for_want_of_its_record_or_its_rule(dsn, db):
    track_sites(db)
    track_sites(db, table="other")
    before = stored(db)
    db.execute("DELETE FROM pglof.tracked WHERE id = 1; DROP RULE pglof_2 ON other_lof")
    db.execute("SELECT lof_refresh(); SELECT lof_track('sites', name => 'third')")
    assert "pglof install" in status(db, "problem")
    assert value(db, "SELECT to_regclass('other_lof_outliers')")
    db.execute("SELECT lof_untrack('other')")
    install(dsn)
    assert_refreshes(db)
    assert stored(db) == before


@pytest.mark.fresh
def test_a_restore_of_the_schema_alone_scores_and_install_mends_the_rest(
    server, dsn, owner, connect, dump
):
    install(dsn, schema="Tools", max_memory="1GB")
    owner.execute('SET search_path = public, "Tools"')
    make_sites(owner)
    owner.execute(
        "SELECT lof_track('sites', 4, method => 'simplified', partition_by => '{note}');"
        "CREATE VIEW mine AS TABLE sites_lof; ALTER TABLE sites RENAME lon TO lng;"
        "SELECT lof_refresh()"
    )
    with database(server) as name:
        server.run(
            "psql", "-v", "ON_ERROR_STOP=1", "-d", name, "-f", dump("plain", "--schema-only")
        )
        copy = connect(server.dsn(name, owner.info.user))
        copy.execute('SET search_path = public, "Tools"')
        add(copy, 1, 30)
        assert value(copy, "SELECT count(lof) FROM lof_scores('sites', 5)") == 30
        assert "run pglof install" in status(copy, "problem")
        for statement in ("TABLE mine", "SELECT lof_refresh('sites')"):
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="pglof install"):
                copy.execute(statement)
        copy.execute("SELECT lof_refresh(); SELECT lof_track('sites', 3, name => 'new')")
        with Client(server.dsn(name)) as client:
            assert len(client.call("scores", source="sites", k=5)) == 30

        installed = install(server.dsn(name)).installation
        assert (installed.schema, installed.max_memory) == ("Tools", 1 << 30)
        assert_refreshes(copy)
        assert status(copy, "(k, options)") == status(owner, "(k, options)")
        add(copy, 31)
        assert_refreshes(copy)
        assert (len(stored(copy, "mine")), builds(copy)) == (31, 1)


def test_a_restore_of_the_schema_alone_can_be_uninstalled(server, db, connect, dump):
    track_sites(db)
    with database(server) as name:
        server.run(
            "psql", "-v", "ON_ERROR_STOP=1", "-d", name, "-f", dump("plain", "--schema-only")
        )
        with pytest.raises(LofError, match="still tracks 1 view"):
            uninstall(server.dsn(name))
        assert uninstall(server.dsn(name), drop_tracked=True)
        left = "SELECT count(*) FROM pg_namespace WHERE nspname ~ 'pglof'"
        assert value(connect(server.dsn(name)), left) == 0


def test_the_schema_and_then_the_data_restore_in_two_steps(server, db, connect, dump):
    track_sites(db)
    with database(server) as name:
        for part in ("--schema-only", "--data-only"):
            server.run("pg_restore", "--exit-on-error", part, "-d", name, dump("custom"))
        restored = connect(server.dsn(name))
        assert stored(restored) == stored(db)
        assert_refreshes(restored)


@pytest.mark.parametrize("secured", [False, True])
def test_the_databases_owner_can_still_dump(server, db, owner, connect, dump, secured):
    administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", db.info.dbname, owner.info.user)
    as_owner = f"--username={owner.info.user}"
    dump("custom", as_owner)
    track_sites(owner)
    owner.execute(f"CREATE TABLE spots AS SELECT id, point(lat, lon) FROM ({points(1, 30)}) AS p")
    owner.execute("SELECT lof_track('spots', 5)")
    if secured:
        owner.execute("ALTER TABLE sites ENABLE ROW LEVEL SECURITY; SELECT lof_refresh()")
    add(owner, 61)
    with database(server) as name:
        server.run("pg_restore", "--exit-on-error", "-d", name, dump("custom", as_owner))
        restored = connect(server.dsn(name, owner.info.user))
        assert stored(restored) == stored(owner)
        assert_refreshes(restored)


@pytest.mark.parametrize("through", ["owner", "group", "PUBLIC"])
def test_he_can_dump_what_he_may_read_of_others_and_no_longer(
    server, db, owner, role, dump, through
):
    name, group = owner.info.user, role("group").info.user
    administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", db.info.dbname, name)
    db.execute(f"GRANT {group} TO {name}")
    grantee = {"owner": name, "group": group}.get(through, through)
    track_sites(db)
    make_sites(db, table="later")
    db.execute(f"GRANT SELECT ON sites, later TO {grantee}; SELECT lof_track('later', 5)")
    dump("custom", f"--username={name}")
    db.execute(
        f"REVOKE {group} FROM {name}"
        if through == "group"
        else f"REVOKE ALL ON sites FROM {grantee}"
    )
    for table in ("pglof_1.rows", "pglof.changes_1"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            stored(owner, table)


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_table_restored_alone_writes_to_no_other_tables_log(
    server, template, db, connect, dump, partitioned
):
    track_sites(db, partitioned=partitioned)
    path = dump("custom", "--table=(sites|low|high)")
    with database(server, template) as name:
        other = connect(server.dsn(name))
        track_sites(other, table="theirs")
        server.run("pg_restore", "--exit-on-error", "-d", name, path)
        add(other, 61)
        other.execute("UPDATE sites SET lat = 0; DELETE FROM sites WHERE id = 1; TRUNCATE sites")
        assert stored(other, "pglof.changes_1") == []
        add(other, 1, 30)
        other.execute("SELECT lof_track('sites', 5); SELECT lof_untrack('theirs')")
        add(other, 31)
        assert_refreshes(other)


def test_a_partition_that_is_made_later_is_logged(db):
    track_sites(db, partitioned=True)
    add(db, 61)
    db.execute("CREATE TABLE later PARTITION OF sites DEFAULT; SELECT lof_refresh()")
    add(db, 200_000, table="later")
    assert_refreshes(db)
    assert builds(db) == 2


def test_the_documented_steps_restore_one_tracked_table(server, db, dump):
    track_sites(db)
    before, path = stored(db), dump("custom")
    db.execute("DELETE FROM sites WHERE id > 30; SELECT lof_refresh(); TRUNCATE sites")
    server.run(
        "pg_restore", "--exit-on-error", "--data-only", "-t", "sites", "-d", db.info.dbname, path
    )
    assert_refreshes(db)
    assert stored(db) == before


@pytest.mark.fresh
def test_a_whole_database_can_be_restored_over_itself(server, db, connect, dump):
    track_sites(db)
    before, path = stored(db), dump("custom")
    db.execute("DELETE FROM sites WHERE id > 30; SELECT lof_refresh()")
    server.run("pg_restore", "--exit-on-error", "--clean", "-d", db.info.dbname, path)
    restored = connect()
    assert stored(restored) == before
    assert_refreshes(restored)


def test_a_subscriber_to_all_tables_follows_a_tracked_point(server, db, connect, dump):
    db.execute(f"CREATE TABLE sites AS SELECT id, point(lat, lon) FROM ({points(1, 60)}) AS p")
    db.execute("ALTER TABLE sites ADD PRIMARY KEY (id); SELECT lof_track('sites', 5)")
    shown = "(SELECT id, point::text, lof FROM sites_lof) AS r"
    with database(server) as name:
        server.run(
            "psql", "-v", "ON_ERROR_STOP=1", "-d", name, "-f", dump("plain", "--schema-only")
        )
        db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        db.execute("SELECT pg_create_logical_replication_slot('everything', 'pgoutput')")
        subscriber = connect(server.dsn(name))
        subscriber.execute(
            f"CREATE SUBSCRIPTION everything CONNECTION '{server.dsn(db.info.dbname)}' "
            "PUBLICATION everything WITH (create_slot = false)"
        )
        try:
            wait_until(
                subscriber, "SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel"
            )
            for key, rebuild in ((1, False), (2, True)):
                db.execute("DELETE FROM sites WHERE id = %s", [key])
                db.execute("SELECT lof_refresh('sites', %s)", [rebuild])
                wait_until(subscriber, "SELECT rows = 60 - %s FROM lof_status", [key])
                assert stored(subscriber, shown) == stored(db, shown)
        finally:
            subscriber.execute("DROP SUBSCRIPTION everything")
