"""An install whose scripts give the calls new arguments, result columns and types."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pglof.install.installer import install
from pglof.install.objects import scripts
from pglof.install.resources import SQL
from pglof.install.runtime import shipping
from pglof.spec.errors import LofError
from tests.support.smoke import value
from tests.support.tracked import add, assert_refreshes, stored, track_sites, wait_until

# What a later version might do to sql/.
EDITS = {
    "api/scores.sql": [
        ("@Scores.arguments@", "@Scores.arguments@, later text DEFAULT NULL"),
        ("@Scores.columns@", "@Scores.columns@, extra integer"),
        ("@Scores.rows@", "SELECT *, 7 FROM (@Scores.rows@) AS scores"),
    ],
    "api/analysis.sql": [
        ("@Tune.columns@", "@Tune.columns@, extra text"),
        ("@Tune.rows@", "SELECT *, NULL::text FROM (@Tune.rows@) AS tuned"),
        ("@ExplainInteger.arguments@", "@ExplainInteger.arguments@, later date DEFAULT NULL"),
        ("@ExplainInteger.types@", "@ExplainInteger.types@, date"),
    ],
    "tracking/4_access.sql": [("SELECT t.id, t.format", "SELECT t.id, 1 AS extra, t.format")],
    "api/tracking.sql": [
        (" (@status_columns@)", ""),
        ("SELECT t.view, t.source", "SELECT t.view, t.id, t.source"),
        ("SELECT u.view, u.source", "SELECT u.view, u.id, u.source"),
    ],
}
MINE = {
    "everything": "SELECT * FROM lof_scores('sites', 5)",
    "joined": "SELECT * FROM sites JOIN lof_scores('sites', threshold => 0.1, top => 3) USING (id)",
    "above": "SELECT count(*) FROM everything",
    "tuned": "SELECT * FROM lof_tune('sites', '{3,4}', '{0.1}')",
    "explained": "SELECT a.summary FROM lof_explain('sites', 1) a, lof_explain('sites', '2') b",
    "statuses": "SELECT view, source, rows, is_fresh FROM lof_status",
    "on_tracked": "SELECT * FROM sites_lof",
}
FUNCTIONS = "SELECT proname FROM pg_proc WHERE proname ~ '^lof_' ORDER BY 1"


@pytest.fixture
def later(tmp_path, monkeypatch):
    """From here on, the installer runs a later version's scripts."""
    shutil.copytree(SQL, tmp_path / "sql")
    for name, edits in EDITS.items():
        text = (SQL / name).read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "sql" / name).write_text(text)
    return lambda: monkeypatch.setattr(scripts, "SQL", tmp_path / "sql")


@pytest.fixture
def user(db, role):
    connection = role("user")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {connection.info.user}")
    track_sites(connection)
    return connection


def test_views_functions_and_grants_are_carried_over(dsn, db, user, role, later):
    name, reader = user.info.user, role("reader")
    for view, query in MINE.items():
        user.execute(f"CREATE VIEW {view} WITH (security_barrier) AS {query}")
    user.execute(
        "CREATE FUNCTION worst() RETURNS bigint "
        "RETURN (SELECT id FROM lof_scores('sites') LIMIT 1);"
        "CREATE MATERIALIZED VIEW unchanged AS SELECT * FROM lof_neighbors('sites', 2);"
        "CREATE TABLE tunings AS SELECT r AS t FROM lof_tune('sites', '{3}', '{0.1}') AS r;"
        f"GRANT SELECT ON everything TO {reader.info.user}; COMMENT ON VIEW everything IS 'mine'"
    )
    db.execute(
        "REVOKE ALL ON FUNCTION lof_scores FROM PUBLIC;"
        f"GRANT ALL ON FUNCTION lof_scores TO {name};"
        f"REVOKE ALL ON lof_status FROM PUBLIC; GRANT SELECT ON lof_status TO {name}"
    )
    described = (
        "(SELECT oid, relowner, relacl::text, reloptions, obj_description(oid) FROM pg_class "
        f"WHERE relowner = '{name}'::regrole) AS c"
    )

    def contents():
        return [stored(user, each) for each in (*MINE, "worst()", "unchanged", described)]

    before, functions = contents(), db.execute(FUNCTIONS).fetchall()
    later()
    install(dsn)
    assert contents() == before
    assert db.execute(FUNCTIONS).fetchall() == functions
    assert not db.execute("SELECT FROM pg_namespace WHERE nspname ~ 'upgrade'").rowcount
    assert value(user, "SELECT extra FROM lof_scores('sites', later => 'yes')") == 7
    assert value(user, "SELECT (t).k = 3 AND (t).extra IS NULL FROM tunings")
    assert value(user, "SELECT id FROM lof_status") == 1
    for query in ("SELECT lof_scores('pg_class')", "TABLE lof_status"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="lof_s"):
            reader.execute(query)
    add(user, 61)
    assert_refreshes(user)


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (
            "CREATE MATERIALIZED VIEW m AS SELECT * FROM lof_scores('sites')",
            "materialized view public.m",
        ),
        ("CREATE TABLE t (s lof_status)", "column s of table public.t"),
        (
            "CREATE DOMAIN d AS int CHECK (VALUE > 0);"
            "CREATE VIEW v AS SELECT id, '{1}'::d[] FROM lof_scores('sites')",
            "view public.v",
        ),
    ],
)
def test_what_cannot_be_carried_over_is_named_and_nothing_changes(
    dsn, user, later, statement, named
):
    user.execute(statement)
    later()
    with pytest.raises(LofError, match=f"cannot carry them over: {named}. Drop"):
        install(dsn)
    assert len(stored(user, "lof_scores('sites')")[0]) == 6
    add(user, 61)
    assert_refreshes(user)


def test_an_installer_who_is_no_superuser_carries_over_its_own_views(
    managed_dsn, managed_db, later
):
    managed_db.execute(f"CREATE VIEW mine AS {MINE['statuses']}")
    later()
    install(managed_dsn)
    assert stored(managed_db, "mine") == stored(managed_db, "lof_status") == []


def test_an_upgrade_waits_for_a_long_reader_without_holding_up_others(dsn, db, user, later):
    later()
    impatient = make_conninfo(dsn, options="-c lock_timeout=20s")
    with ThreadPoolExecutor() as pool, psycopg.connect(impatient, autocommit=True) as other:
        with user.transaction():
            before = stored(user)
            upgrade = pool.submit(install, dsn)
            wait_until(db, "SELECT count(*) FROM pg_locks WHERE NOT granted")
            assert stored(other) == before
            add(other, 61)
        upgrade.result()
    assert_refreshes(user)


def test_the_build_changes_with_the_scripts(tmp_path, monkeypatch):
    package = tmp_path / "pglof"
    shutil.copytree(shipping.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(shipping, "PACKAGE", package)
    monkeypatch.setattr(shipping, "SQL", package / "_resources" / "sql")
    monkeypatch.setattr(shipping, "MIGRATIONS", package / "_resources" / "migrations")
    before = shipping.current_build()
    (shipping.SQL / "api/scores.sql").write_text("")
    assert shipping.current_build() != before
