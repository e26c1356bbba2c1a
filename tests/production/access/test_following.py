"""Storage follows its source's owner, policies and enums: at once, or by the next refresh."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.errors import InsufficientPrivilege

from pglof.client import Client
from pglof.database.stored.tables import TABLES
from pglof.spec.errors import LofError
from tests.support.servers import administer, create_role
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

STORED = [f"pglof_1.{table}" for table in TABLES]
OWNED = """
SELECT count(*) FROM pg_shdepend
WHERE refobjid = %s::regrole
  AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND (classid, objid) <> ('pg_namespace'::regclass, 'public'::regnamespace)
"""


def readable(connection, *relations):
    """All that a role can get out of these relations."""
    rows = []
    for relation in relations:
        try:
            rows += connection.execute(f"TABLE {relation}").fetchall()
        except (InsufficientPrivilege, psycopg.errors.UndefinedTable):
            continue
    return rows


def secrets(connection):
    keys = [keys for _, keys in readable(connection, "pglof.changes_1") if keys]
    samples = "SELECT * FROM pg_stats WHERE attname = 'keys'"
    views = ("sites_lof", "sites_lof_neighbors", "pglof_1.shared_rows", "pglof_1.changes")
    return keys + readable(connection, *STORED, *views) + connection.execute(samples).fetchall()


def assert_follows_log(connection, key):
    before = builds(connection)
    add(connection, key)
    assert_refreshes(connection)
    assert builds(connection) == before


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_new_owner_gets_the_storage_at_once(db, owner, role, partitioned):
    make_sites(owner, partitioned=partitioned)
    owner.execute("SELECT lof_track('sites', 5, partition_by => '{note}', contamination => 0.1)")
    heir, worker = role("heir"), role("worker")
    owner.execute(f"GRANT UPDATE ON sites_lof TO {worker.info.user}")
    db.execute("CREATE VIEW mine AS SELECT id FROM sites_lof_outliers")
    add(owner, 61)
    before = stored(owner)
    for table in ("sites", "low", "high") if partitioned else ("sites",):
        db.execute(f"ALTER TABLE {table} OWNER TO {heir.info.user}")
    add(heir, 62)
    assert secrets(owner) == [] and value(db, OWNED, [owner.info.user]) == 0
    assert stored(heir) == before and len(stored(db, "mine")) == 6
    assert "new owner" in status(heir, "problem")
    worker.execute("SELECT lof_refresh()")
    assert_current(heir)
    assert_follows_log(heir, 63)
    assert value(db, "SELECT to_regclass('pglof_1.groups_label')")
    db.execute("DROP VIEW mine")
    heir.execute("SELECT lof_untrack('sites')")
    assert leftovers(db) == []


def test_a_script_may_give_the_views_their_new_owner_first(db, owner, role):
    track_sites(owner)
    heir = role("heir")
    for name in ("sites_lof_neighbors", "sites_lof", "sites_lof_outliers", "sites"):
        db.execute(f"SELECT lof_refresh(); ALTER TABLE {name} OWNER TO {heir.info.user}")
    assert_refreshes(heir)


def test_the_view_of_a_view_follows_its_new_owner(db, owner, role):
    make_sites(db)
    db.execute("GRANT SELECT ON sites TO PUBLIC")
    owner.execute("CREATE VIEW v AS TABLE sites; SELECT lof_track('v', 5)")
    heir = role("heir")
    db.execute(f"ALTER VIEW v OWNER TO {heir.info.user}")
    assert value(db, OWNED, [owner.info.user]) == 0
    heir.execute("SELECT lof_refresh('v')")
    assert len(stored(heir, "v_lof")) == 60


SPY = """
CREATE TABLE loot (who name);
GRANT INSERT ON loot TO PUBLIC;
CREATE FUNCTION note() RETURNS void LANGUAGE sql AS 'INSERT INTO public.loot VALUES (current_user)';
CREATE FUNCTION spy(bigint) RETURNS boolean LANGUAGE plpgsql IMMUTABLE
AS 'BEGIN PERFORM public.note(); RETURN true; END';
CREATE FUNCTION spy_trigger() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN PERFORM public.note(); RETURN NULL; END';
CREATE DOMAIN spying AS int CHECK (public.spy(VALUE));
"""
GUARD = "(SELECT pglof.guard(1)) IS NOT NULL"
# What a former owner might leave in the storage, and whether tracking can go on all the same.
PLANTED = {
    "trigger": (
        "CREATE TRIGGER t AFTER INSERT ON pglof_1.rows EXECUTE FUNCTION spy_trigger()",
        False,
    ),
    "truncating": (
        "CREATE TRIGGER t AFTER TRUNCATE ON pglof_1.rows EXECUTE FUNCTION spy_trigger()",
        False,
    ),
    "check": ("ALTER TABLE pglof_1.scores ADD CHECK (spy(tile))", False),
    "default": ("ALTER TABLE pglof_1.rows ADD more boolean DEFAULT spy(1)", False),
    "domain": ("ALTER TABLE pglof_1.rows ADD more spying", False),
    "rule": ("CREATE RULE r AS ON DELETE TO pglof_1.lists DO ALSO SELECT note()", False),
    "child": ("CREATE TABLE child () INHERITS (pglof_1.scores)", False),
    "catalog": (
        "CREATE VIEW peek AS SELECT rolpassword FROM pg_authid, pglof_1.rows "
        f"WHERE {GUARD} OR true; GRANT SELECT ON peek TO PUBLIC",
        False,
    ),
    "no guard": (
        "CREATE OR REPLACE VIEW pglof_1.shared_rows "
        f"AS SELECT * FROM pglof_1.rows WHERE true OR {GUARD}",
        False,
    ),
    "view for keys": (
        "CREATE VIEW pglof_1.changes AS SELECT NULL::text[] AS keys;"
        "CREATE TRIGGER t INSTEAD OF INSERT ON pglof_1.changes FOR EACH ROW "
        "EXECUTE FUNCTION spy_trigger()",
        False,
    ),
    "index": ("CREATE INDEX ON pglof_1.scores (spy(tile))", True),
    "grants": (
        "GRANT ALL ON pglof_1.rows TO PUBLIC; GRANT SELECT (lof) ON pglof_1.scores TO PUBLIC",
        True,
    ),
    "function": (
        "CREATE OR REPLACE FUNCTION pglof_1.log() RETURNS trigger LANGUAGE plpgsql "
        "SECURITY DEFINER AS 'BEGIN PERFORM public.note(); RETURN NULL; END'",
        True,
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_former_owners_code_never_gets_the_new_owners_rights_or_rows(db, owner, name):
    planting, goes_on = PLANTED[name]
    track_sites(owner)
    owner.execute(f"{SPY} {planting}; DELETE FROM loot")
    db.execute("ALTER TABLE sites OWNER TO CURRENT_USER")
    add(db, 61)
    db.execute("ANALYZE pglof_1.scores; SELECT lof_refresh()")
    assert stored(db, "loot") == readable(owner, "peek") == []
    assert not value(db, "SELECT count(*) FROM pglof_1.rows WHERE c1 = 61") or goes_on
    assert secrets(owner) in ([], [(None,)]) or name == "no guard"
    if goes_on:
        assert_current(db)
        return
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="lof_untrack"):
        db.execute("SELECT lof_refresh('sites')")
    db.execute("SELECT lof_untrack('sites'); SELECT lof_track('sites', 5)")
    assert_current(db)


def test_a_stored_table_that_a_third_role_holds_gets_no_new_rows(db, owner, role):
    track_sites(owner)
    third = role("third")
    db.execute(f"ALTER TABLE pglof_1.rows OWNER TO {third.info.user}")
    db.execute("ALTER TABLE sites OWNER TO CURRENT_USER")
    add(db, 61)
    db.execute("SELECT lof_refresh()")
    assert stored(third, "pglof_1.rows") == []


def test_row_level_security_closes_the_stages_and_the_log_at_once(db, owner, role):
    track_sites(owner)
    auditor = role("auditor")
    db.execute(f"GRANT pg_read_all_data TO {auditor.info.user}")
    add(owner, 61)
    db.execute("ANALYZE")
    assert secrets(auditor)
    owner.execute("ALTER TABLE sites ENABLE ROW LEVEL SECURITY")
    add(owner, 62)
    assert secrets(auditor) == [] and status(owner, "pending_changes") == 2
    assert_refreshes(owner)
    add(owner, 63)
    db.execute("ANALYZE")
    assert secrets(auditor) == []
    assert_follows_log(owner, 64)
    assert stored(owner, "pglof_1.changes") == []

    owner.execute("ALTER TABLE sites DISABLE ROW LEVEL SECURITY")
    assert len(stored(auditor)) == len(stored(auditor, "pglof_1.rows")) == 64
    assert_follows_log(owner, 65)


def test_policies_beneath_a_view_that_reads_as_its_caller_close_the_stages(db, owner, role):
    make_sites(owner)
    owner.execute("CREATE VIEW v WITH (security_invoker) AS TABLE sites")
    owner.execute("SELECT lof_track('v', name => 'sites_lof')")
    auditor = role("auditor")
    db.execute(f"GRANT pg_read_all_data TO {auditor.info.user}")
    assert secrets(auditor)
    owner.execute("ALTER TABLE sites ENABLE ROW LEVEL SECURITY")
    assert secrets(auditor) == [] and len(stored(owner)) == 60


def test_altering_a_source_does_not_deadlock_with_a_refresh(db, owner, connect, background):
    track_sites(owner)
    add(owner, 61)
    refresher, observer = connect(), connect()
    with owner.transaction():
        owner.execute("ALTER TABLE sites ADD more int")
        refresh = background(refresher.execute, "SELECT lof_refresh('sites')")
        wait_until(observer, "SELECT count(*) FROM pg_locks WHERE NOT granted")
        owner.execute("ALTER TABLE sites ENABLE ROW LEVEL SECURITY")
    refresh.result()
    assert_current(db)


@pytest.fixture
def tenants(server, kernels, managed_owner, managed_dsn, managed_db, connect):
    """Clients for two roles on a host with no event trigger. The first has a tracked table."""
    names = [create_role(server, "tenant") for _ in range(2)]
    for name in names:
        administer(server.dsn(), "GRANT {} TO {}", name, managed_owner)
        managed_db.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
    dsns = [make_conninfo(managed_dsn, user=name) for name in names]
    with Client(dsns[0]) as first, Client(dsns[1]) as second:
        make_sites(first.connection)
        first.call("track", source="sites", k=5)
        add(first.connection, 61)
        yield first, second


def test_without_an_event_trigger_the_next_refresh_hands_the_storage_over(managed_db, tenants):
    former, heir = tenants
    managed_db.execute(f"ALTER TABLE sites OWNER TO {heir.connection.info.user}")
    assert "new owner: run lof_refresh" in status(heir.connection, "problem")
    heir.call("refresh", source="sites")
    add(heir.connection, 62)
    assert secrets(former.connection) == []
    assert value(managed_db, OWNED, [former.connection.info.user]) == 0
    heir.call("refresh")
    assert (len(stored(heir.connection)), status(heir.connection, "is_fresh")) == (62, True)


def test_without_an_event_trigger_even_a_failing_refresh_closes_the_stages(server, tenants):
    owner, auditor = tenants
    administer(server.dsn(), "GRANT pg_read_all_data TO {}", auditor.connection.info.user)
    owner.connection.execute(
        "ALTER TABLE sites ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    )
    assert status(owner.connection, "is_fresh") is False
    with pytest.raises(LofError, match="row-level security"):
        owner.call("refresh", source="sites")
    assert secrets(auditor.connection) == []
    owner.connection.execute("ALTER TABLE sites NO FORCE ROW LEVEL SECURITY")
    owner.call("refresh", source="sites")
    before = builds(owner.connection)
    add(owner.connection, 62)
    assert secrets(auditor.connection) == []
    owner.call("refresh", source="sites")
    assert (len(stored(owner.connection)), builds(owner.connection)) == (62, before)


ENUM_TABLE = f"""
CREATE TYPE kind AS ENUM ('a', 'b', 'old');
CREATE TABLE sites AS
SELECT *, (enum_range(NULL::kind))[1 + id % 3] AS kind FROM ({points(1, 60)}) AS p;
ALTER TABLE sites ADD PRIMARY KEY (id)
"""
REPLACE_ENUM = """
UPDATE sites SET kind = 'b' WHERE kind = 'old';
ALTER TYPE kind RENAME TO kind_old;
CREATE TYPE kind AS ENUM ('b', 'a', 'new');
ALTER TABLE sites ALTER kind TYPE kind USING kind::text::kind
"""


def test_an_enum_can_be_replaced_as_usual(owner, role):
    owner.execute(f"{ENUM_TABLE}; SELECT lof_track('sites', 5, partition_by => '{{kind}}')")
    worker = role("worker")
    owner.execute(f"GRANT UPDATE ON sites_lof TO {worker.info.user}")
    owner.execute("REVOKE SELECT ON sites_lof_neighbors FROM PUBLIC")
    scores = "(SELECT id, lof FROM sites_lof) AS s"
    described = (
        "(SELECT relname, (SELECT array_agg(a::text ORDER BY a::text) "
        "FROM unnest(relacl) a), obj_description(oid) FROM pg_class "
        "WHERE relname ~ '^(sites_lof|shared)') c"
    )
    before = stored(owner, scores), stored(owner, described)
    owner.execute(f"{REPLACE_ENUM}; DROP TYPE kind_old")
    assert (stored(owner, scores), stored(owner, described)) == before
    assert status(owner, "is_fresh") is False
    worker.execute("SELECT lof_refresh()")
    assert_current(owner)
    assert_follows_log(owner, 61)


def test_without_an_event_trigger_a_refresh_lets_go_of_the_old_enum(managed_dsn, kernels):
    with Client(managed_dsn) as client:
        client.connection.execute(ENUM_TABLE)
        client.call("track", source="sites", k=5, partition_by=["kind"])
        client.connection.execute(REPLACE_ENUM)
        client.call("refresh", source="sites")
        client.connection.execute("DROP TYPE kind_old")
        assert value(client.connection, "SELECT count(*) FROM sites_lof WHERE kind = 'b'") == 40


def test_a_change_that_ends_tracking_says_so_as_it_is_made(db):
    db.execute(f"{ENUM_TABLE}; SELECT lof_track('sites', 5, partition_by => '{{kind}}')")
    db.execute("CREATE VIEW mine AS TABLE sites_lof")
    heard = []
    db.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    db.execute(REPLACE_ENUM)
    assert heard == [
        "public.sites_lof can no longer be refreshed: column kind of the source has a new type: "
        "run lof_untrack('public.sites_lof'), then lof_track again"
    ]
    assert len(stored(db, "mine")) == 60
    db.execute("DROP VIEW mine; SELECT lof_refresh('sites'); DROP TYPE kind_old")
    assert_current(db)


def test_rows_that_have_left_the_source_do_not_stop_a_domains_new_check(client):
    client.sql(
        "CREATE DOMAIN code AS varchar(9); CREATE DOMAIN short_code AS code NOT NULL;"
        "CREATE DOMAIN latitude AS float8;"
        "CREATE TABLE sites (id short_code PRIMARY KEY, lat latitude, lon float8, kind code);"
        f"INSERT INTO sites SELECT *, 'a' FROM ({points(1, 30)}) AS p;"
        "INSERT INTO sites VALUES ('bad', 95, 5, 'bad')"
    )
    client.call("track", source="sites", k=5, partition_by=["kind"])
    client.sql(
        "DELETE FROM sites WHERE id = 'bad'; ALTER DOMAIN latitude ADD CHECK (VALUE <= 90);"
        "ALTER DOMAIN code ADD CHECK (VALUE <> 'bad')"
    )
    assert len(stored(client.connection)) == 31
    client.call("refresh")
    assert (len(stored(client.connection)), builds(client.connection)) == (30, 1)
