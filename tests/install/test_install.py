"""pglof install."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pglof.install import installer
from tests.support.installed import pretend
from tests.support.smoke import OUTLIER, top_outlier, value


def test_a_fresh_install_scores_and_can_be_repeated(pglof, kernels, empty_dsn):
    for _ in range(2):
        assert 'installed in schema "public"' in pglof("install", "--dsn", empty_dsn).stdout
        assert top_outlier(empty_dsn) == OUTLIER


def test_libpq_variables_stand_in_for_the_dsn(pglof, server, empty_db, monkeypatch):
    monkeypatch.setenv("PGHOST", server.host)
    monkeypatch.setenv("PGPORT", str(server.port))
    monkeypatch.setenv("PGUSER", server.user)
    monkeypatch.setenv("PGPASSWORD", server.password)
    monkeypatch.setenv("PGDATABASE", empty_db.info.dbname)
    pglof("install", "--no-python")
    assert value(empty_db, "SELECT count(*) FROM pglof.installation") == 1


def test_a_failed_install_leaves_nothing(pglof, empty_dsn, empty_db):
    empty_db.execute("CREATE TABLE lof_status ()")
    result = pglof("install", "--dsn", empty_dsn, code=2)
    assert 'ERROR:  "lof_status" is not a view' in result.stderr
    assert value(empty_db, "SELECT to_regnamespace('pglof')") is None
    assert value(empty_db, "SELECT count(*) FROM pg_extension WHERE extname = 'plpython3u'") == 0


def test_concurrent_installs_take_turns(empty_dsn, empty_db):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: installer.install(empty_dsn, python=False), range(3)))
    assert value(empty_db, "SELECT count(*) FROM pglof.installation") == 1


def test_options_that_are_left_out_keep_their_values(pglof, empty_dsn, empty_db):
    schema = 'My "odd"; %s.schema'
    pglof("install", "--dsn", empty_dsn, "--no-python", "--schema", schema, "--max-memory", "1GB")
    pglof("install", "--dsn", empty_dsn, "--no-python")
    row = empty_db.execute("SELECT schema_name, max_memory FROM pglof.installation").fetchone()
    assert row == (schema, 1 << 30)


def test_a_new_schema_takes_the_functions_and_users_views_follow(pglof, dsn, db):
    top_outlier(dsn)
    db.execute("CREATE VIEW mine AS SELECT id FROM lof_scores('smoke', 3, top => 1)")
    pglof("install", "--dsn", dsn, "--schema", "outliers")
    assert (
        value(db, "SELECT count(*) FROM pg_proc WHERE pronamespace = 'public'::regnamespace") == 0
    )
    assert value(db, "TABLE mine") == top_outlier(dsn, "outliers") == OUTLIER


@pytest.mark.parametrize(
    ("option", "given", "message"),
    [
        ("--max-memory", "lots", "invalid size"),
        ("--max-memory", "4", "too small"),
        ("--schema", "pglof", "cannot go into a schema"),
        ("--schema", "s" * 64, "cannot go into a schema"),
        ("--runtime-dir", "relative", "not an absolute path"),
    ],
)
def test_bad_options_are_refused(pglof, empty_dsn, option, given, message):
    assert message in pglof("install", "--dsn", empty_dsn, option, given, code=2).stderr


def test_a_downgrade_is_refused(pglof, managed_dsn, managed_db):
    pretend(managed_db, version="99.0")
    assert "has pglof 99.0, newer than" in pglof("install", "--dsn", managed_dsn, code=2).stderr


def test_an_unknown_revision_is_refused(pglof, managed_dsn, managed_db):
    pretend(managed_db, revision="9999")
    assert "Upgrade the client" in pglof("install", "--dsn", managed_dsn, code=2).stderr


def test_an_owner_who_is_no_superuser_is_told_what_that_means(pglof, managed_dsn, managed_db):
    assert "compute in the client" in pglof("install", "--dsn", managed_dsn).stdout
    assert value(managed_db, "SELECT runtime FROM pglof.installation") is None


def test_python_is_taken_away_only_on_request_and_can_come_back(pglof, server, dsn, db, role):
    admin = role().info.user
    db.execute(f"GRANT SELECT ON pglof.installation TO {admin}")
    result = pglof("install", "--dsn", make_conninfo(dsn, user=admin), code=2)
    assert "needs a superuser" in result.stderr

    pglof("install", "--dsn", dsn, "--no-python")
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        top_outlier(dsn)
    pglof("install", "--dsn", dsn)
    assert top_outlier(dsn) == OUTLIER


def test_a_superuser_refuses_the_schema_of_an_ordinary_role(pglof, server, managed_dsn):
    result = pglof("install", "--dsn", make_conninfo(managed_dsn, user=server.user), code=2)
    assert 'schema "pglof" belongs to role' in result.stderr


def test_a_function_that_an_ordinary_role_made_first_is_refused(
    pglof, managed_owner, empty_dsn, empty_db
):
    empty_db.execute(
        "CREATE FUNCTION lof_untrack(source regclass) RETURNS void LANGUAGE sql AS '';"
        f"ALTER FUNCTION lof_untrack OWNER TO {managed_owner}"
    )
    result = pglof("install", "--dsn", empty_dsn, "--no-python", code=2)
    assert "lof_untrack(regclass) belongs to role" in result.stderr


def test_default_privileges_do_not_reach_pglof_and_are_kept(pglof, empty_dsn, empty_db):
    empty_db.execute(
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;"
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO pg_monitor WITH GRANT OPTION;"
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO pg_monitor;"
        "ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC"
    )
    defaults = (
        "SELECT defaclobjtype, a::text FROM pg_default_acl, unnest(defaclacl) a ORDER BY 1, 2"
    )
    before = empty_db.execute(defaults).fetchall()
    pglof("install", "--dsn", empty_dsn, "--no-python")
    assert not value(
        empty_db,
        "SELECT has_table_privilege('pg_monitor', 'pglof.tracked', 'SELECT, INSERT')"
        " OR has_table_privilege('pg_monitor', 'pglof.installation', 'UPDATE')"
        " OR has_schema_privilege('pg_monitor', 'pglof', 'CREATE')",
    )
    assert empty_db.execute(defaults).fetchall() == before
    empty_db.execute("SET ROLE pg_monitor")
    assert value(empty_db, "SELECT count(*) FROM lof_status") == 0


@pytest.mark.system  # It installs all the libraries afresh.
def test_a_runtime_dir_is_used_kept_and_refilled(pglof, server, kernels, empty_dsn, shared_path):
    directory = shared_path / "it's $$ here"
    server.account.make_directory(directory)
    pglof("install", "--dsn", empty_dsn, "--runtime-dir", directory)
    (code,) = directory.glob("pglof-*")

    shutil.rmtree(code)
    assert "FAIL  runtime" in pglof("doctor", "--dsn", empty_dsn, code=1).stdout
    result = pglof("install", "--dsn", empty_dsn)
    assert "Sending pglof" in result.stderr
    assert "libraries" not in result.stderr
    assert code.exists()
    assert top_outlier(empty_dsn) == OUTLIER


def test_a_runtime_dir_that_others_can_write_is_refused(pglof, empty_dsn, shared_path):
    shared_path.chmod(0o777)
    result = pglof("install", "--dsn", empty_dsn, "--runtime-dir", shared_path, code=2)
    assert "other accounts can write" in result.stderr


def test_compiled_kernels_are_beside_the_code(db):
    code = Path(value(db, "SELECT runtime[1] FROM pglof.installation"))
    assert list(code.rglob("*.nbc"))


def test_a_standby_gets_the_runtime_alone(pglof, server, dsn, db, new_server):
    top_outlier(dsn)
    standby = new_server()
    standby.start(standby_of=server)
    standby_dsn = standby.dsn(db.info.dbname)
    assert "only the runtime" in pglof("install", "--dsn", standby_dsn).stdout
    assert top_outlier(standby_dsn) == OUTLIER
    assert "on the primary first" in pglof("install", "--dsn", standby.dsn(), code=2).stderr
