"""Fixtures for testing the installer as a user runs it."""

import psycopg
import pytest
from click.testing import CliRunner

from pglof.cli import main


@pytest.fixture(autouse=True)
def fresh(request):
    """What an install has done shows only in a backend that has not loaded pglof before."""
    request.applymarker("fresh")


@pytest.fixture
def pglof():
    """Runs the command, and checks its exit code."""

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def empty_db(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        yield connection
