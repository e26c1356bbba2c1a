"""pglof uninstall."""

import pytest

from tests.support.smoke import TABLE, value

CATALOG = """
SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'public'::regnamespace
UNION ALL SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace
UNION ALL SELECT nspname FROM pg_namespace WHERE nspname LIKE 'pglof%'
UNION ALL SELECT tgname FROM pg_trigger
UNION ALL SELECT evtname FROM pg_event_trigger
ORDER BY 1
"""


def catalog(connection):
    return [name for (name,) in connection.execute(CATALOG)]


def test_only_pglofs_objects_go(pglof, managed_dsn, managed_db):
    managed_db.execute(TABLE)
    managed_db.execute("CREATE FUNCTION lof_mine() RETURNS int RETURN 1")
    managed_db.execute("CREATE FUNCTION lof_scores(int) RETURNS int RETURN 1")
    pglof("uninstall", "--dsn", managed_dsn)
    assert catalog(managed_db) == ["lof_mine()", "lof_scores(integer)", "smoke", "smoke_pkey"]
    assert "not in this database" in pglof("uninstall", "--dsn", managed_dsn).stdout


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("CREATE VIEW mine AS SELECT * FROM lof_scores('smoke', 3)", "view public.mine"),
        ("CREATE VIEW mine AS SELECT * FROM lof_status", "view public.mine"),
        ("CREATE TABLE mine (best lof_tuning)", "column best of table public.mine"),
        ("CREATE TABLE mine (tried lof_tuning[])", "column tried of table public.mine"),
    ],
)
def test_users_dependents_are_named_and_kept(pglof, managed_dsn, managed_db, statement, named):
    managed_db.execute(TABLE)
    managed_db.execute(statement)
    before = catalog(managed_db)
    result = pglof("uninstall", "--dsn", managed_dsn, code=2)
    assert f"depend on pglof: {named}\n" in result.stderr
    assert catalog(managed_db) == before


def test_tracked_views_go_only_on_request(pglof, dsn, db):
    db.execute(TABLE)
    db.execute("SELECT lof_track('smoke', 3)")
    assert "--drop-tracked" in pglof("uninstall", "--dsn", dsn, code=2).stderr
    pglof("uninstall", "--dsn", dsn, "--drop-tracked")
    assert catalog(db) == ["smoke", "smoke_pkey"]
    assert value(db, "SELECT count(*) FROM smoke") == 30


def test_a_users_view_on_a_tracked_view_is_named_and_kept(pglof, dsn, db):
    db.execute(TABLE)
    db.execute("SELECT lof_track('smoke', 3)")
    db.execute("CREATE VIEW mine AS SELECT * FROM smoke_lof_outliers")
    result = pglof("uninstall", "--dsn", dsn, "--drop-tracked", code=2)
    assert "depend on pglof: view public.mine\n" in result.stderr
    assert value(db, "SELECT count(*) FROM mine") > 0
