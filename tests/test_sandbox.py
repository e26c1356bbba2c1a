"""A reused database shows a test nothing of the test before."""

import psycopg
import pytest

from tests.support.sandbox import ReusableSandbox
from tests.support.smoke import value


@pytest.fixture
def reused(server, template):
    sandbox = ReusableSandbox(server, template)
    yield sandbox
    sandbox.drop()


def test_a_backend_is_reused_without_its_session(reused):
    first = reused.connect(reused.dsn, autocommit=True)
    pid = first.info.backend_pid
    first.execute("SET work_mem = '99kB'; CREATE TEMPORARY TABLE t (); SELECT pg_advisory_lock(1)")
    first.execute("BEGIN; CREATE TABLE t ()")
    first.close()
    with reused.connect(reused.dsn) as second:
        assert second.info.backend_pid == pid
        assert value(second, "SHOW work_mem") != "99kB"
        assert value(second, "SELECT to_regclass('t')") is None
        assert value(second, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
        with pytest.raises(psycopg.OperationalError, match="closed"):
            first.execute("SELECT")


def test_a_reset_removes_objects_grants_and_stray_connections(reused):
    plain, member = reused.role("role"), reused.role("role")
    with reused.connect(reused.dsn) as db:
        db.execute(
            "CREATE SCHEMA s; CREATE TABLE t (); SELECT nextval('pglof.tracked_id_seq');"
            f"GRANT CREATE ON SCHEMA public TO {plain}; GRANT pg_monitor TO {member}"
        )
    stray = psycopg.connect(reused.dsn)
    stray.execute("LOCK t")
    assert reused.reset() == []
    stray.close()
    with reused.connect(reused.dsn) as db:
        assert value(db, "SELECT num_nulls(to_regclass('t'), to_regnamespace('s'))") == 2
        assert value(db, "SELECT nextval('pglof.tracked_id_seq')") == 1
        assert not value(db, "SELECT has_schema_privilege(%s, 'public', 'CREATE')", [plain])
    assert reused.role("role") == plain
    assert reused.role("role") != member


@pytest.mark.parametrize(
    "change",
    [
        "ALTER FUNCTION lof_untrack COST 7",
        "REVOKE ALL ON lof_status FROM PUBLIC",
        "GRANT CREATE ON SCHEMA public TO PUBLIC",
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC",
        "ALTER DATABASE {} SET work_mem = '99kB'",
        "REVOKE TEMPORARY ON DATABASE {} FROM PUBLIC",
        "CREATE EXTENSION citext",
        "CREATE SCHEMA s; CREATE EXTENSION citext SCHEMA s",
    ],
)
def test_a_reset_notices_what_it_cannot_undo(reused, change):
    with reused.connect(reused.dsn) as db:
        db.execute(change.format(reused.name))
    assert reused.reset()
