"""Nothing that one role can write changes what pglof does for another."""

import psycopg
import pytest
from psycopg.errors import CheckViolation, InsufficientPrivilege

from pglof.client import Client
from pglof.install.installer import install
from tests.support.smoke import value
from tests.support.tracked import (
    add,
    assert_current,
    assert_refreshes,
    make_sites,
    status,
    stored,
    track_sites,
)

WRITABLE = """
SELECT c.relname::text, a.attname::text, format_type(a.atttypid, -1)
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relnamespace = 'pglof'::regnamespace AND c.relkind IN ('r', 'v') AND a.attnum > 0
  AND has_column_privilege(c.oid, a.attnum, 'INSERT, UPDATE') ORDER BY 1, a.attnum
"""
# For each type of column that an owner can write, values that might trip up whoever reads it.
ODD_VALUES = {
    "jsonb": [
        *(
            "5",
            "[]",
            "null",
            "{}",
            '{"k": 5, "metric": {"a": [1]}}',
            '{"k": 5, "threshold": 1e5000}',
        ),
        *('{"k": 5, "columns": 7}', '{"k": 5, "columns": [null]}', '{"k": 5, "id_column": 3}'),
        *('{"k": 999999999}', '{"k": 5, "partition_by": ["none"]}', '{"k": 5, "metric": 1}'),
    ],
    "text[]": ["{}", "{NULL,lat,lon}", "{{id,lat,lon}}", "[0:2]={id,lat,lon}", "{a,b,c}"],
    "integer[]": ["{}", "{NULL,2,3}", "{{1,2,3}}", "{-1,99999,2147483647}"],
    "bigint[]": ["{}", "{NULL,1,1,1}", "{-9223372036854775808,1,1,1}"],
    "double precision[]": ["{}", "{NULL,1,1,1}", "{NaN,1,1,1}", "{1e300,1,1,1}"],
    "integer": ["-1", "0", "2147483647"],
    "bigint": ["-1", "9223372036854775807"],
    "boolean": ["true"],
    "text": [""],
    "timestamp with time zone": ["infinity", "0001-01-01 BC", "200000-01-01"],
}


def answers(db):
    return [
        stored(db, call)
        for call in ("lof_scores('sites', 5)", "lof_check('sites')", "lof_explain('sites', 1)")
    ]


def test_no_role_can_make_anothers_table_stand_for_its_own(db, owner):
    make_sites(db)
    db.execute("INSERT INTO sites VALUES (99, -40, 170)")
    before = answers(db)
    track_sites(owner, table="mine")
    for column in ("view", "source"):
        with pytest.raises(psycopg.errors.UndefinedColumn):
            owner.execute(f"UPDATE pglof.owned SET {column} = 'sites'::regclass")
    for statement in (
        "SELECT pglof.mark_first_view(1, 'sites')",
        "SELECT pglof.write_link(pglof.add_record(9, '{}', 0), 'sites')",
        "CREATE OR REPLACE VIEW pglof.source_1 AS SELECT 'sites'::regclass IS NULL AS has_source",
    ):
        with pytest.raises(InsufficientPrivilege):
            owner.execute(statement)
    tracking = "UPDATE pglof.trackable SET definition = '{}' WHERE source = 'sites'::regclass"
    assert owner.execute(tracking).rowcount == 0
    assert answers(db) == before
    with pytest.raises(CheckViolation, match="failed on 1 row"):
        db.execute("SELECT lof_assert('sites')")


def test_no_role_can_pass_its_view_off_as_anothers(db, owner):
    track_sites(db)
    owner.execute(
        "CREATE VIEW forged AS SELECT 'sites'::regclass AS lof;"
        "CREATE VIEW source_1 AS SELECT 'forged'::regclass;"
        "SELECT pglof.mark_first_view(1, 'forged')"
    )
    assert db.execute("SELECT view::text FROM lof_status").fetchall() == [("sites_lof",)]
    db.execute("DROP VIEW sites_lof")
    assert db.execute("SELECT view::text FROM lof_status").fetchall() == [(None,)]


def test_a_schema_made_in_advance_gives_nothing_and_stops_nobody(db, owner):
    db.execute(f"GRANT CREATE ON DATABASE {db.info.dbname} TO {owner.info.user}")
    owner.execute("CREATE SCHEMA pglof_1; CREATE SCHEMA pglof_2")
    track_sites(db)
    assert_current(db)
    assert stored(owner, "pglof.owned") == stored(owner, "pglof.removable") == []


def test_no_role_can_lock_what_the_others_read(db, owner):
    track_sites(owner)
    names = db.execute(
        "SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'v') AND "
        "(relnamespace = 'pglof'::regnamespace AND relname <> 'changes_1' "
        "OR relname = 'lof_status')"
    )
    for (name,) in names.fetchall():
        with pytest.raises(InsufficientPrivilege), owner.transaction():
            owner.execute(f"LOCK {name} IN ROW EXCLUSIVE MODE")


def test_the_triggers_that_act_as_the_installer_cannot_be_borrowed(owner):
    owner.execute("CREATE VIEW mine AS SELECT 1 AS id")
    functions = owner.execute(
        "SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'pglof'::regnamespace "
        "AND prosecdef AND prorettype = 'trigger'::regtype"
    ).fetchall()
    assert len(functions) == 4
    for (function,) in functions:
        with pytest.raises(InsufficientPrivilege):
            owner.execute(
                "CREATE TRIGGER t INSTEAD OF UPDATE ON mine "
                f"FOR EACH ROW EXECUTE FUNCTION {function}"
            )


def test_whatever_an_owner_writes_in_its_record_harms_no_other_view(dsn, db, owner):
    track_sites(owner, table="mine")
    track_sites(db)
    writable = owner.execute(WRITABLE).fetchall()
    assert {table for table, *_ in writable} == {
        *("owned", "changes_1", "trackable", "refreshable", "removable")
    }
    changes = [
        f"UPDATE pglof.owned SET {column} = '{odd}'"
        for table, column, kind in writable
        if table == "owned"
        for odd in ODD_VALUES[kind]
    ]
    changes += [
        "INSERT INTO pglof.changes_1 VALUES (9223372036854775807), (9223372036854775807)",
        "INSERT INTO pglof.changes_1 VALUES (-5, '{{a},{b}}')",
        "CREATE FUNCTION pglof_1.log(int) RETURNS int RETURN 1",
        "DROP TABLE pglof_1.rows CASCADE",
        "DROP SCHEMA pglof_1 CASCADE",
        "CREATE TYPE pglof_1.changes AS ENUM (); REVOKE ALL ON SCHEMA pglof_1 FROM PUBLIC",
        "SELECT setval('pglof.failure_1', 9223372036854775807)",
    ]
    with Client(dsn) as client:
        admin = client.connection
        for change in changes:
            with admin.transaction(force_rollback=True):
                admin.execute(f"SET LOCAL ROLE {owner.info.user}")
                try:
                    with admin.transaction():
                        admin.execute(change)
                except CheckViolation:
                    continue
                add(admin, 61, table="mine")
                admin.execute("RESET ROLE")
                add(admin, 61)
                assert "sites_lof" in client.status().columns["view"], change
                admin.execute("SELECT * FROM lof_refresh(); ALTER TABLE sites ADD more int")
                assert status(admin, "is_fresh") is True, change


@pytest.mark.parametrize("condition", ["serialization_failure", "deadlock_detected"])
def test_an_owners_error_does_not_end_the_refresh_of_all(db, owner, condition):
    track_sites(owner, table="mine")
    track_sites(db)
    owner.execute(
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {condition}; END';"
        "CREATE TRIGGER t AFTER INSERT ON pglof_1.scores EXECUTE FUNCTION f()"
    )
    add(owner, 61, table="mine")
    add(db, 61)
    db.execute("SELECT lof_refresh()")
    assert_current(db)


def test_an_owner_cannot_stop_anothers_ddl_through_a_view_on_its_table(db, owner):
    make_sites(db)
    db.execute("GRANT SELECT ON sites TO PUBLIC")
    owner.execute("CREATE VIEW v WITH (security_invoker) AS TABLE sites; SELECT lof_track('v')")
    owner.execute("CREATE TYPE pglof_1.changes AS ENUM ()")
    db.execute("ALTER TABLE sites ENABLE ROW LEVEL SECURITY")
    assert "row-level security has changed" in status(db, "problem", "v_lof")


def test_a_role_that_only_refreshes_is_told_no_value_of_the_source(owner, role):
    owner.execute(
        "CREATE TABLE sites AS SELECT id, id::text AS x, '0' AS y FROM generate_series(1, 30) id;"
        "ALTER TABLE sites ADD PRIMARY KEY (id); SELECT lof_track('sites', 5);"
        "CREATE VIEW v AS SELECT id, x::int, y FROM sites; SELECT lof_track('v', 5)"
    )
    worker, reader, heard = role("worker"), role("reader"), []
    owner.execute(
        f"GRANT UPDATE ON sites_lof, v_lof TO {worker.info.user}, {reader.info.user};"
        f"GRANT SELECT ON sites, v, v_lof TO {reader.info.user};"
        "INSERT INTO sites VALUES (31, '7,654', '0'), (32, NULL, NULL)"
    )
    worker.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    for view in ("sites_lof", "v_lof"):
        with pytest.raises(psycopg.DataError, match="7,654"):
            reader.execute("SELECT lof_refresh(%s)", [view])
        with pytest.raises(psycopg.DataError, match=f"refresh of public.{view} failed") as raised:
            worker.execute("SELECT lof_refresh(%s)", [view])
        heard.append(raised.value.pgresult.error_message.decode())
    with pytest.raises(psycopg.DataError) as raised:
        worker.execute("UPDATE pglof.refreshable SET rebuild = true")
    heard.append(raised.value.pgresult.error_message.decode())
    worker.execute("SELECT lof_refresh()")
    heard += [problem for (problem,) in worker.execute("SELECT problem FROM lof_status")]
    assert len(heard) == 7 and not [text for text in heard if "7,654" in text]

    heard.clear()
    owner.execute("DELETE FROM sites WHERE id = 31")
    worker.execute("SELECT lof_refresh(rebuild => true)")
    assert heard == []
    assert_current(owner)


def test_default_privileges_in_the_functions_schema_do_not_reach_them(empty_dsn, connect):
    db = connect(empty_dsn)
    for kind in ("TABLES", "FUNCTIONS"):
        db.execute(f"ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON {kind} TO pg_monitor")
    install(empty_dsn, python=False)
    granted = (
        "SELECT count(*) FROM (SELECT relacl FROM pg_class UNION ALL SELECT proacl FROM pg_proc "
        "WHERE proname ~ '^lof_') AS a(acl), aclexplode(acl) WHERE grantee = 'pg_monitor'::regrole"
    )
    assert value(db, granted) == 0
    db.execute("CREATE TABLE later (); GRANT ALL ON lof_status TO pg_monitor")
    install(empty_dsn, python=False)
    may = "SELECT has_table_privilege('pg_monitor', %s, %s)"
    assert value(db, may, ["later", "DELETE"])
    assert not value(db, may, ["lof_status", "INSERT, UPDATE, DELETE, TRIGGER"])


def test_a_stray_grant_on_the_storage_goes_with_the_grant_on_the_source(owner, role):
    track_sites(owner)
    backup = role("backup")
    owner.execute(f"GRANT SELECT ON sites, pglof_1.rows TO {backup.info.user}")
    add(owner, 61)
    assert_refreshes(owner)
    assert len(stored(backup, "pglof_1.rows")) == 61
    owner.execute(f"REVOKE SELECT ON sites FROM {backup.info.user}")
    with pytest.raises(InsufficientPrivilege):
        stored(backup, "pglof_1.rows")
