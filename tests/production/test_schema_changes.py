"""After a change to the schema, tracking carries on, or lof_status says how to mend it."""

import psycopg
import pytest

from pglof.install.installer import install
from tests.support.servers import database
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


def assert_follows_log(db, key, table="sites"):
    before = builds(db)
    add(db, key, table=table)
    assert_refreshes(db)
    assert builds(db) == before


def test_renaming_the_table_its_schema_or_its_columns_is_followed(db):
    track_sites(db)
    db.execute("ALTER TABLE sites RENAME TO places; CREATE SCHEMA a")
    assert_follows_log(db, 61, "places")
    db.execute("ALTER TABLE places SET SCHEMA a; ALTER SCHEMA a RENAME TO b")
    assert_follows_log(db, 62, "b.places")
    for key, renaming in ((70, "lat TO north"), (80, "id TO number")):
        db.execute(f"ALTER TABLE b.places RENAME {renaming}")
        add(db, key, table="b.places")
        db.execute("UPDATE b.places SET north = north + 0.1 WHERE lon > 5.9")
        assert_refreshes(db)
        assert_follows_log(db, key + 1, "b.places")
    db.execute("ALTER VIEW sites_lof_outliers RENAME TO odd; SELECT lof_untrack('b.places')")
    assert leftovers(db) == [] and value(db, "SELECT to_regclass('odd')") is None


def test_changes_that_no_trigger_sees_make_the_next_refresh_a_rebuild(db):
    track_sites(db, partitioned=True)
    for key, change in enumerate(
        (
            "ALTER TABLE sites ALTER lat TYPE float8 USING lat / 2",
            "ALTER TABLE sites DETACH PARTITION low",
            "ALTER TABLE sites ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (30)",
            "ALTER TABLE low DISABLE TRIGGER ALL; DELETE FROM low WHERE id = 1;"
            "ALTER TABLE low ENABLE TRIGGER ALL",
            "TRUNCATE low",
            "DROP TABLE low",
            "TRUNCATE sites; INSERT INTO sites SELECT i, i / 9.0, 1 FROM generate_series(30, 50) i",
        ),
        100,
    ):
        db.execute(change)
        assert "lof_refresh" in status(db, "problem"), change
        assert_refreshes(db)
        assert_follows_log(db, key)


def test_a_table_that_becomes_a_partition_is_still_followed(db):
    track_sites(db)
    db.execute("CREATE TABLE parent (LIKE sites) PARTITION BY RANGE (id)")
    attach = "ALTER TABLE parent ATTACH PARTITION sites DEFAULT"
    try:
        db.execute(attach)
    except psycopg.errors.FeatureNotSupported:
        # Older servers refuse a table whose triggers have transition tables.
        db.execute(f"SELECT lof_untrack('sites'); {attach}; SELECT lof_track('sites', 5)")
    else:
        assert_refreshes(db)
    assert_follows_log(db, 61, "parent")


def test_a_table_that_gains_a_child_is_no_longer_called_fresh(db):
    track_sites(db, 61)
    db.execute("CREATE TABLE child () INHERITS (sites)")
    add(db, 62, table="child")
    db.execute("SELECT lof_refresh()")
    assert (len(stored(db)), status(db, "is_fresh")) == (62, None)


def test_disabled_triggers_are_reported_until_they_are_enabled(db):
    track_sites(db)
    db.execute("ALTER TABLE sites DISABLE TRIGGER USER")
    add(db, 61)
    assert status(db, "is_fresh") is False
    db.execute("SELECT lof_refresh()")
    assert (len(stored(db)), status(db, "is_fresh")) == (61, None)
    assert "ENABLE TRIGGER USER" in status(db, "problem")
    db.execute("ALTER TABLE sites ENABLE TRIGGER USER")
    assert_refreshes(db)
    db.execute("SET session_replication_role = replica")
    assert_follows_log(db, 62)


def test_a_change_that_ends_tracking_fails_no_write_and_says_how_to_mend_it(db):
    for change, problem in (
        ("ALTER lat TYPE numeric", "lat of the source has a new type"),
        ("ALTER id TYPE bigint", "id of the source has a new type"),
        ("DROP lon", "lon of the source is gone"),
        ("DROP CONSTRAINT sites_pkey", "no longer unique"),
    ):
        track_sites(db)
        add(db, 61)
        before = stored(db)
        db.execute(f"ALTER TABLE sites {change}")
        db.execute("INSERT INTO sites VALUES (62, 1); UPDATE sites SET lat = 2; DELETE FROM sites")
        assert (stored(db), status(db, "is_fresh")) == (before, False)
        assert problem in status(db, "problem") and "lof_untrack" in status(db, "problem")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=problem):
            db.execute("SELECT lof_refresh('sites')")
        db.execute("SELECT lof_untrack('sites_lof'); DROP TABLE sites")
        assert leftovers(db) == []


@pytest.mark.fresh
def test_reassigned_ownership_fails_no_write_and_install_mends_it(dsn, db, owner, role):
    track_sites(owner)
    heir = role("heir")
    db.execute(f"REASSIGN OWNED BY {owner.info.user} TO {heir.info.user}")
    db.execute(f"DROP OWNED BY {owner.info.user}")
    add(heir, 61)
    assert "run pglof install" in status(heir, "problem")
    install(dsn)
    assert_refreshes(db)
    assert_follows_log(db, 62)


def test_a_dropped_or_swapped_table_leaves_no_orphan(db):
    track_sites(db)
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        db.execute("DROP TABLE sites")
    # As dbt rebuilds a model, with lof_track in its post-hook.
    make_sites(db, 70, "sites__dbt_tmp")
    db.execute(
        "ALTER TABLE sites RENAME TO sites__dbt_backup; ALTER TABLE sites__dbt_tmp RENAME TO sites;"
        "DROP TABLE sites__dbt_backup CASCADE"
    )
    assert "was dropped" in value(db, "SELECT problem FROM lof_status")
    db.execute("SELECT lof_track('sites', 5)")
    assert_current(db)
    assert "pglof_1" not in leftovers(db)
    db.execute("DROP TABLE sites CASCADE; SELECT lof_refresh()")
    assert leftovers(db) == []


@pytest.mark.fresh
def test_a_publication_of_all_tables_stops_nothing(dsn, db):
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    track_sites(db)
    db.execute("DELETE FROM sites WHERE id < 9")
    assert_refreshes(db)
    install(dsn)
    db.execute("SELECT lof_refresh(rebuild => true); SELECT lof_untrack('sites')")
    assert leftovers(db) == []


def test_a_subscriber_follows_logical_replication(server, db, connect):
    track_sites(db, 0)
    with database(server) as name:
        publisher = connect(server.dsn(name))
        make_sites(publisher)
        publisher.execute("CREATE PUBLICATION feed FOR TABLE sites")
        publisher.execute("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
        db.execute(
            f"CREATE SUBSCRIPTION feed CONNECTION '{server.dsn(name)}' PUBLICATION feed "
            "WITH (create_slot = false)"
        )
        try:
            for change, count in (
                ("SELECT", 60),
                ("UPDATE sites SET lat = 0 WHERE id = 9; DELETE FROM sites WHERE id < 3", 58),
                (
                    "TRUNCATE sites; INSERT INTO sites SELECT i, i, i FROM generate_series(1, 9) i",
                    9,
                ),
            ):
                publisher.execute(change)
                wait_until(db, "SELECT count(*) = %s FROM sites", [count])
                assert_refreshes(db)
        finally:
            db.execute("DROP SUBSCRIPTION feed")
