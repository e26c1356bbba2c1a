"""pglof doctor."""

from psycopg.conninfo import make_conninfo

from tests.support.installed import pretend


def test_a_sound_install_passes_for_any_role(pglof, dsn, role):
    assert "ok    runtime" in pglof("doctor", "--dsn", dsn).stdout
    ordinary = make_conninfo(dsn, user=role().info.user)
    assert "ok    runtime" in pglof("doctor", "--dsn", ordinary).stdout


def test_an_install_without_python_passes(pglof, managed_dsn):
    assert "the client computes" in pglof("doctor", "--dsn", managed_dsn).stdout


def test_a_database_without_pglof(pglof, empty_dsn):
    assert "Run pglof install" in pglof("doctor", "--dsn", empty_dsn, code=1).stdout


def test_no_server(pglof, tmp_path):
    assert "FAIL  connection" in pglof("doctor", "--dsn", f"host={tmp_path}", code=1).stdout


def test_an_older_version(pglof, managed_dsn, managed_db):
    pretend(managed_db, version="0.0.1")
    assert "has pglof 0.0.1" in pglof("doctor", "--dsn", managed_dsn, code=1).stdout


def test_another_build(pglof, dsn, db):
    pretend(db, build="other")
    assert "has build other" in pglof("doctor", "--dsn", dsn, code=1).stdout


def test_the_fix_for_a_missing_privilege_works(pglof, dsn, db, role):
    ordinary = make_conninfo(dsn, user=role().info.user)
    for revoked in ("USAGE ON SCHEMA pglof", "EXECUTE ON FUNCTION lof_scores"):
        db.execute(f"REVOKE {revoked} FROM PUBLIC")
        report = pglof("doctor", "--dsn", ordinary, code=1).stdout
        (fix,) = [line[line.index("GRANT") :] for line in report.splitlines() if "GRANT" in line]
        db.execute(fix)
        pglof("doctor", "--dsn", ordinary)
