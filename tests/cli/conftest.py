"""Run the commands as a user does, against each kind of database."""

import csv
import io
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner

from pglof.cli import main
from tests.support.backends import connecting_by
from tests.support.tables import load


class Shell:
    """A database whose `sites` has 60 rows near Munich, and row 61 with a flipped latitude."""

    def __init__(self, dsn, connection):
        self.dsn, self.connection, self.processes = dsn, connection, []
        cluster = np.random.default_rng(1).uniform((48, 11), (48.5, 11.5), (60, 2))
        self.points = np.vstack([cluster, [-48.25, 11.25]])
        load(connection, "sites", self.points)

    def __call__(self, *arguments, code=0):
        result = CliRunner().invoke(main, self.words(arguments), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def words(self, arguments):
        return [*map(str, arguments), "--dsn", self.dsn]

    def json(self, *arguments, format="json", code=0):
        text = self(*arguments, "--format", format, code=code).stdout
        return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))

    def csv(self, *arguments, code=0):
        text = self(*arguments, "--format", "csv", code=code).stdout_bytes.decode()
        return list(csv.DictReader(io.StringIO(text, newline="")))

    def sql(self, statement, *parameters):
        cursor = self.connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def start(self, *arguments, **streams):
        command = [sys.executable, "-m", "pglof", *self.words(arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        process = subprocess.Popen(command, text=True, preexec_fn=hear_interrupts, **streams)
        self.processes.append(process)
        return process

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while self.sql(f"SELECT {condition}") != [(True,)]:
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)

    def wait_for_sleepers(self, count):
        self.wait_for(
            f"count(*) = {count} FROM pg_stat_activity "
            "WHERE datname = current_database() AND wait_event = 'PgSleep'"
        )

    def add_endless_view(self):
        """`endless` never finishes reading, unless the table `gate` is empty."""
        self.sql(
            "CREATE TABLE gate AS SELECT 3600 AS seconds;"
            "CREATE VIEW endless AS SELECT * FROM sites "
            "WHERE (SELECT count(pg_sleep(seconds)::text) FROM gate) >= 0"
        )


def hear_interrupts():
    """A shell's background job ignores SIGINT, and so would every command that it starts."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def shell(sandbox):
    """Each command that runs in this process connects anew, to a backend that may be reused."""
    with (
        sandbox.connect(sandbox.dsn, autocommit=True) as connection,
        connecting_by(sandbox.connect),
    ):
        pglof = Shell(sandbox.dsn, connection)
        yield pglof
        for process in pglof.processes:
            with process:
                process.kill()


@pytest.fixture(params=["sandbox", "managed_sandbox"], ids=["dsn", "managed_dsn"])
def pglof(request, kernels):
    yield from shell(request.getfixturevalue(request.param))


@pytest.fixture
def superuser(sandbox):
    """For what needs an extension, or is the same in both kinds of database."""
    yield from shell(sandbox)
