"""What all the commands share."""

import subprocess
import sys

import pytest


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pglof", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "install" in result.stdout
    assert not imported & {"numba", "numpy", "psycopg", "rich", "sqlalchemy"}


def test_version(pglof):
    assert pglof("--version").stdout.startswith("pglof, version ")


@pytest.mark.parametrize(
    "dsn", ["host={} password=hunter2", "postgresql://me:hunter2%zz@/db?host={}", "hunter2 host={}"]
)
def test_a_bad_connection_is_two_lines_without_the_password(pglof, tmp_path, dsn):
    result = pglof("install", "--dsn", dsn.format(tmp_path), code=2)
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["ERROR", "HINT"]
    assert "hunter2" not in result.output
