"""A partitioned table is logged by statement, and no way of writing to it goes unseen."""

import pytest

from tests.support.smoke import value
from tests.support.tracked import (
    COLUMNS,
    add,
    assert_refreshes,
    builds,
    leftovers,
    points,
    status,
    track_sites,
)

NESTED = """
CREATE TABLE far PARTITION OF sites FOR VALUES FROM (100000) TO (300000) PARTITION BY RANGE (id);
CREATE TABLE leaf PARTITION OF far FOR VALUES FROM (100000) TO (200000)
"""
ATTACHED = f"""
CREATE TABLE far {COLUMNS} PARTITION BY RANGE (id);
CREATE TABLE leaf PARTITION OF far FOR VALUES FROM (100000) TO (200000);
ALTER TABLE sites ATTACH PARTITION far FOR VALUES FROM (100000) TO (300000)
"""


def assert_every_way_is_followed(db):
    """Gives the rows that each write added to the log."""
    logged, before = [], builds(db)
    for at, table in enumerate(("sites", "far", "leaf"), 1):
        first = 100000 + 10 * at
        for statement in (
            f"INSERT INTO {table} {points(first, first + 4)}",
            f"UPDATE {table} SET lat = lat + 0.01 WHERE id >= {first}",
            f"DELETE FROM {table} WHERE id > {first + 1}",
        ):
            db.execute(statement)
            logged.append(value(db, "SELECT count(*) FROM pglof.changes_1"))
            assert_refreshes(db)
    assert builds(db) == before
    return logged


@pytest.mark.parametrize("growth", [NESTED, ATTACHED])
def test_a_new_partition_is_logged_by_statement_at_once(owner, growth):
    track_sites(owner, partitioned=True)
    owner.execute(growth)
    assert_refreshes(owner)
    assert assert_every_way_is_followed(owner) == [1] * 9


@pytest.mark.parametrize("growth", [NESTED, ATTACHED])
def test_without_the_event_trigger_a_new_partition_is_logged_by_row(db, growth):
    track_sites(db, partitioned=True)
    db.execute(f"ALTER EVENT TRIGGER pglof DISABLE; {growth}")
    assert_refreshes(db)
    assert min(assert_every_way_is_followed(db)) >= 3
    db.execute("SELECT pglof.follow_partitions(1); SELECT lof_refresh(); DELETE FROM leaf")
    assert_refreshes(db)
    assert assert_every_way_is_followed(db) == [1] * 9


@pytest.mark.parametrize("table", ["sites", "far", "leaf"])
def test_a_statement_trigger_that_is_gone_at_any_level_is_noticed(db, table):
    track_sites(db, partitioned=True)
    db.execute(f"{NESTED}; SELECT lof_refresh(); DROP TRIGGER pglof_1_insert ON {table}")
    add(db, 100001, table=table)
    assert "miss some kinds of write" in status(db, "problem")
    assert_refreshes(db)
    assert assert_every_way_is_followed(db) == [1] * 9


def test_writes_under_the_replica_role_are_logged(db):
    track_sites(db, partitioned=True)
    db.execute("SET session_replication_role = replica")
    add(db, 61)
    db.execute("DELETE FROM low WHERE id = 3; RESET session_replication_role")
    assert status(db, "pending_changes") == 2
    assert_refreshes(db)


def test_a_detached_partition_keeps_no_trigger(owner):
    track_sites(owner, partitioned=True)
    owner.execute("ALTER TABLE sites DETACH PARTITION low")
    assert not value(owner, "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'low'::regclass")
    assert_refreshes(owner)
    owner.execute("SELECT lof_untrack('sites')")
    assert leftovers(owner) == []


def test_a_partition_of_another_owner_is_tracked_too(db, owner, role):
    track_sites(owner, partitioned=True)
    owner.execute("SELECT lof_untrack('sites')")
    db.execute(f"ALTER TABLE high OWNER TO {role('other').info.user}")
    db.execute(f"GRANT ALL ON high TO {owner.info.user}")
    db.execute("SELECT lof_track('sites', 5)")
    add(owner, 61, table="high")
    assert_refreshes(owner)
