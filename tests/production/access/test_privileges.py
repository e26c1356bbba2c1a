"""Each role reads and does what it could without pglof, and no more."""

import struct

import psycopg
import pytest
from psycopg import sql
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
    leftovers,
    make_sites,
    status,
    stored,
    track_sites,
)

READS = (
    "TABLE sites_lof",
    "TABLE sites_lof_outliers",
    "TABLE sites_lof_neighbors",
    "SELECT count(*) FROM sites_lof",
    "SELECT max(lof) FROM pglof_1.shared_scores",
    "TABLE pglof_1.shared_lists",
    "SELECT lof_predict('sites_lof', ARRAY[45, 5])",
    "SELECT lof_explain('sites_lof', 1)",
    "SELECT * FROM lof_scores('sites_lof')",
)
PRIVATE = (
    *(f"TABLE pglof_1.{table}" for table in TABLES),
    "TABLE pglof.changes_1",
    "TABLE pglof.tracked",
    "INSERT INTO pglof.changes_1 VALUES (1)",
    "CREATE TABLE pglof_1.mine ()",
    "CREATE OR REPLACE VIEW pglof.installation AS SELECT 1e12 AS max_memory",
)


def assert_denied(connection, *statements):
    for statement in statements:
        with pytest.raises(InsufficientPrivilege):
            connection.execute(statement)


def assert_sees_nothing(connection):
    assert_denied(connection, *READS, *PRIVATE)
    for view in ("lof_status", "pglof.visible", "pglof.owned", "pglof.refreshable"):
        assert value(connection, f"SELECT count(*) FROM {view}") == 0
    assert stored(connection, "pglof.pending_1") == []
    assert value(connection, "SELECT count(*) FROM pg_stats WHERE schemaname = 'pglof_1'") == 0


def assert_sees_all(connection):
    for statement in READS:
        connection.execute(statement)
    assert status(connection, "rows") == len(stored(connection)) == 60


def test_an_ordinary_role_tracks_refreshes_and_untracks_what_it_owns(owner, role):
    track_sites(owner)
    writer = role()
    owner.execute(f"GRANT INSERT ON sites TO {writer.info.user}")
    add(writer, 61)
    assert_refreshes(owner)
    owner.execute("SELECT lof_untrack('sites')")
    assert leftovers(owner) == []


def test_an_owner_who_may_create_nothing_gets_views_in_the_storages_schema(db, role):
    owner = role()
    make_sites(db)
    db.execute(f"ALTER TABLE sites OWNER TO {owner.info.user}")
    assert value(owner, "SELECT lof_track('sites', 5)::text") == "pglof_1.sites_lof"
    assert_current(owner, "pglof_1.sites_lof")


def test_on_a_managed_host_the_installer_must_be_a_member_of_the_owner(
    server, kernels, managed_owner, managed_db
):
    name = create_role(server, "tenant")
    managed_db.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
    with Client(server.dsn(managed_db.info.dbname, name)) as tenant:
        make_sites(tenant.connection)
        with pytest.raises(LofError, match=f"GRANT {name} TO {managed_owner}"):
            tenant.call("track", source="sites", k=5)
        administer(server.dsn(), "GRANT {} TO {}", name, managed_owner)
        tenant.call("track", source="sites", k=5)
        add(tenant.connection, 61)
        tenant.call("refresh")
        assert len(stored(tenant.connection)) == 61
        tenant.call("untrack", source="sites")
    assert leftovers(managed_db) == []


def test_stored_scores_follow_each_grant_and_revoke_on_the_source(owner, role):
    track_sites(owner)
    add(owner, 61)
    reader = role()
    for change, check in (
        ("GRANT INSERT ON sites TO {}", assert_sees_nothing),
        ("GRANT SELECT ON sites TO {}", assert_sees_all),
        ("REVOKE SELECT ON sites FROM {}", assert_sees_nothing),
        ("GRANT SELECT (id, lat, note) ON sites TO {}", assert_sees_nothing),
        ("GRANT SELECT (lon) ON sites TO {}", assert_sees_all),
        ("ALTER TABLE sites RENAME lon TO longitude", assert_sees_all),
        ("REVOKE SELECT (longitude) ON sites FROM {}", assert_sees_nothing),
        # A readable column that takes the name does not open what was stored under it.
        (
            "ALTER TABLE sites ADD lon float8; GRANT SELECT (lon) ON sites TO {}",
            assert_sees_nothing,
        ),
    ):
        owner.execute(change.format(reader.info.user))
        check(reader)


def test_a_reader_cannot_manage_a_view(owner, role):
    track_sites(owner)
    reader = role()
    owner.execute(f"GRANT SELECT ON sites TO {reader.info.user}")
    add(owner, 61)
    assert_denied(
        reader,
        *PRIVATE,
        "SELECT lof_track('sites', name => 'mine')",
        "SELECT lof_refresh('sites')",
        "SELECT lof_untrack('sites')",
        "SELECT pglof.discard(1)",
        "DELETE FROM pglof.owned",
    )
    reader.execute(
        "SELECT lof_refresh(), pglof.untrack('sites'); SELECT pglof.settle(1), pglof.sweep();"
        "UPDATE pglof.removable SET remove = true; UPDATE pglof.refreshable SET rebuild = true"
    )
    assert status(owner, "pending_changes") == 1


def test_row_level_security_closes_stored_scores_and_narrows_fresh_ones(db, owner, role):
    make_sites(owner)
    owner.execute("ALTER TABLE sites ENABLE ROW LEVEL SECURITY")
    owner.execute("CREATE POLICY few ON sites USING (id <= 20); SELECT lof_track('sites', 5)")
    reader = role()
    db.execute(f"GRANT pg_read_all_data TO {reader.info.user}")
    assert_denied(reader, *READS[:6])
    assert stored(reader, "lof_status") == stored(reader, "pglof_1.rows") == []
    owner.execute("CREATE VIEW few AS SELECT * FROM sites WHERE id <= 20")
    assert stored(reader, "lof_scores('sites', 5)") == stored(owner, "lof_scores('few', 5)")
    add(owner, 61)
    assert_refreshes(owner)

    # A refresh must never store the scores of only the rows that a policy lets through.
    owner.execute("ALTER TABLE sites FORCE ROW LEVEL SECURITY")
    assert_denied(owner, "TABLE sites_lof", "SELECT lof_refresh('sites', true)")
    assert len(stored(db)) == 61


def test_set_role_leaves_nothing_of_the_role_before(db, role):
    track_sites(db)
    for statement in READS:
        db.execute(statement, prepare=True)
    db.execute(f"SET ROLE {role().info.user}")
    assert_sees_nothing(db)
    assert_denied(db, "SELECT * FROM lof_scores('sites', 5)")
    with pytest.raises(psycopg.errors.UndefinedObject):
        db.execute("SELECT lof_refresh('sites')")
    db.execute("RESET ROLE")
    assert_sees_all(db)


@pytest.mark.fresh
def test_default_privileges_do_not_open_the_storage(db, owner, role):
    other = role()
    for connection in (db, owner):
        for kind in ("TABLES", "SEQUENCES", "SCHEMAS", "FUNCTIONS"):
            connection.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {other.info.user}")
    track_sites(owner)
    owner.execute(f"REVOKE ALL ON sites FROM {other.info.user}")
    assert_sees_nothing(other)
    assert not value(other, "SELECT has_function_privilege('pglof_1.log()', 'EXECUTE')")


def test_the_planner_keeps_no_sample_of_stored_values(db):
    make_sites(db)
    db.execute("SELECT lof_track('sites', 5, partition_by => '{note}', contamination => 0.1)")
    db.execute("ANALYZE")
    sampled = db.execute("SELECT tablename, attname FROM pg_stats WHERE schemaname = 'pglof_1'")
    assert {column for _, column in sampled} == {"address", "group_id", "tile"}


def test_the_scores_of_a_view_are_its_owners_to_grant(owner, role):
    make_sites(owner)
    owner.execute(
        "CREATE VIEW v AS TABLE sites; GRANT SELECT ON v TO PUBLIC; SELECT lof_track('v')"
    )
    reader = role()
    assert_denied(reader, "TABLE v_lof", "TABLE pglof_1.shared_rows")
    owner.execute(f"GRANT SELECT ON v_lof TO {reader.info.user}")
    assert len(stored(reader, "v_lof")) == 60


def test_a_worker_may_refresh_and_nothing_else(owner, role):
    track_sites(owner)
    worker = role("worker")
    owner.execute(f"GRANT UPDATE ON sites_lof TO {worker.info.user}")
    add(owner, 61)
    assert value(worker, "SELECT count(*) FROM lof_refresh()") == 4
    assert_current(owner)
    assert status(worker, "rows") is None
    assert_denied(worker, *READS, *PRIVATE, "SELECT lof_untrack('sites')")
    owner.execute(f"REVOKE UPDATE ON sites_lof FROM {worker.info.user}")
    assert_sees_nothing(worker)


def test_an_owners_code_runs_only_as_that_owner_in_a_superusers_refresh(db, owner):
    owner.execute(
        """
        CREATE FUNCTION report(place text) RETURNS boolean LANGUAGE plpgsql AS $$
        BEGIN RAISE NOTICE '% as %', place, current_user; RETURN true; END $$;
        CREATE FUNCTION on_write() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM public.report('trigger'); RETURN NULL; END $$;
        CREATE DOMAIN checked AS int CHECK (public.report('domain'));
        CREATE TABLE sites (id checked PRIMARY KEY, lat float8, lon float8);
        CREATE VIEW v AS SELECT id::int, lat, lon FROM sites WHERE report('view')
        """
    )
    add(owner, 1, 9)
    heard = set()
    db.add_notice_handler(lambda notice: heard.add(notice.message_primary))
    db.execute("SELECT lof_track('sites', 3), lof_track('v', 3)")
    owner.execute("CREATE TRIGGER t AFTER INSERT ON pglof_1.scores EXECUTE FUNCTION on_write()")
    owner.execute("ALTER TABLE pglof_1.rows ADD CHECK (c1::checked > 0)")
    add(owner, 10)
    db.execute("SELECT lof_refresh(); TABLE lof_status")
    assert {line for line in heard if " as " in line} == {
        f"{place} as {owner.info.user}" for place in ("domain", "view", "trigger")
    }
    assert_current(owner)


def test_an_owners_code_cannot_get_back_the_rights_of_the_refresher(db, owner):
    track_sites(db, table="private")
    track_sites(owner)
    add(db, 61, table="private")

    def on_write(body, kind="TRIGGER t AFTER INSERT ON pglof_2.scores"):
        owner.execute(
            "DROP FUNCTION IF EXISTS f CASCADE; CREATE FUNCTION f() RETURNS trigger "
            f"LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NULL; END $$;"
            f"CREATE {kind} EXECUTE FUNCTION f()"
        )

    on_write("RESET ROLE")
    assert_denied(db, "SELECT lof_refresh('sites', true)")
    on_write(
        "NULL",
        "CONSTRAINT TRIGGER t AFTER INSERT ON pglof_2.rows INITIALLY DEFERRED FOR EACH ROW",
    )
    add(owner, 61)
    assert_denied(db, "SELECT lof_refresh('sites', true)")
    on_write("UPDATE pglof.refreshable SET rebuild = true WHERE id = 1; SET work_mem = '99kB'")
    db.execute("SELECT lof_refresh('sites', true)")
    assert status(db, "pending_changes", "private_lof") == 1
    assert value(db, "SHOW work_mem") != "99kB"


def test_one_owners_damaged_catalog_row_does_not_stop_the_others(db, owner):
    track_sites(owner, table="broken")
    track_sites(db)
    add(db, 61)
    with pytest.raises(psycopg.errors.CheckViolation):
        owner.execute("""UPDATE pglof.owned SET options = '{"k": "x"}'""")
    owner.execute("""UPDATE pglof.owned SET options = '{"k": 5, "unknown": 1}'""")
    db.execute("SELECT lof_refresh()")
    assert_current(db)


def test_odd_names_stay_names(db):
    odd = """a "b".c'; %s $$ \\ {0}"""
    names = {name: sql.Identifier(odd + name) for name in ("s", "t", "id", "x", "y", "g")}

    def run(statement):
        return db.execute(sql.SQL(statement).format(**names))

    run("CREATE SCHEMA {s}")
    run("CREATE TABLE {s}.{t} ({id} int PRIMARY KEY, {x} float8, {y} float8, {g} text)")
    table = sql.SQL("{s}.{t}").format(**names).as_string(db)
    add(db, 1, 30, table)
    view = value(
        db,
        "SELECT lof_track(%s, 4, columns => %s, partition_by => %s)::text",
        [table, [odd + "x", odd + "y"], [odd + "g"]],
    )
    add(db, 31, table=table)
    run("UPDATE {s}.{t} SET {x} = 0 WHERE {id} = 7")
    assert status(db, "pending_changes", view) == 2
    db.execute("SELECT lof_refresh()")
    assert value(db, f"SELECT * FROM {view} ORDER BY lof DESC") == 7
    db.execute("SELECT lof_untrack(%s)", [table])
    assert leftovers(db) == []


@pytest.mark.fresh
def test_a_callers_search_path_and_temporary_objects_change_nothing(db):
    make_sites(db)
    failing = "LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END'"
    db.execute(
        f"""
        CREATE SCHEMA mine;
        CREATE FUNCTION mine.never(int, int) RETURNS boolean {failing};
        CREATE FUNCTION mine.never(bigint, int) RETURNS boolean {failing};
        CREATE FUNCTION mine.record_send(record) RETURNS bytea {failing};
        CREATE FUNCTION mine.to_jsonb(int) RETURNS jsonb {failing};
        CREATE FUNCTION mine.unnest(bigint[]) RETURNS SETOF bigint {failing};
        CREATE OPERATOR mine.= (FUNCTION = mine.never, LEFTARG = int, RIGHTARG = int);
        CREATE OPERATOR mine.> (FUNCTION = mine.never, LEFTARG = bigint, RIGHTARG = int);
        CREATE DOMAIN pg_temp.text AS int; CREATE DOMAIN pg_temp.regclass AS int;
        CREATE DOMAIN pg_temp.oid AS date; CREATE DOMAIN pg_temp.jsonb AS date
        """
    )
    for name in (
        "sites",
        "sites_lof",
        "pg_class",
        "pg_attribute",
        "new_rows",
        "changed",
        "tracked",
    ):
        db.execute(f"CREATE TEMPORARY TABLE {name} ()")
    db.execute("SET search_path = pg_temp, mine, pg_catalog")
    db.execute("SELECT public.lof_track('public.sites', 5)")
    db.execute("INSERT INTO public.sites VALUES (61, 0, 0); UPDATE public.sites SET note = 'x'")
    assert value(db, "SELECT pending_changes FROM public.lof_status") == 1
    db.execute("SELECT public.lof_refresh()")
    assert value(db, "SELECT id FROM public.lof_scores('public.sites', 5)") == 61
    assert value(db, "SELECT id FROM public.sites_lof_outliers") == 61
    assert value(db, "SELECT count(*) FROM public.sites_lof_neighbors") == 61 * 5
    db.execute("SELECT public.lof_untrack('public.sites')")


def test_only_a_well_formed_image_becomes_an_array(role):
    def image(dimensions=1, nulls=0, element=20, length=2, lower=1, words=2):
        return struct.pack("<5i", dimensions, nulls, element, length, lower) + bytes(8 * words)

    connection, unpack = role(), "SELECT pglof.unpack(%s::bytea::pglof.packed_int8)"
    assert value(connection, unpack, [image()]) == [0, 0]
    for malformed in (
        *(b"", image()[:12], image()[:-1], image() + b"\0", image(length=0, words=0)),
        *(image(dimensions=2), image(nulls=24), image(element=25), image(element=701)),
        *(image(length=3), image(length=-1), image(length=2 + (1 << 29)), image(lower=2**31 - 1)),
    ):
        with pytest.raises(psycopg.errors.CheckViolation):
            connection.execute(unpack, [malformed])
    with pytest.raises(psycopg.errors.CheckViolation):
        connection.execute("SELECT pglof.unpack(%s::bytea::pglof.packed_float8)", [image()])
