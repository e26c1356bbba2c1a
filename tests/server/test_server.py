"""The private PostgreSQL."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pglof.server import Server
from pglof.spec.errors import LofError
from tests.support.smoke import OUTLIER, top_outlier, value


def pglof(*arguments):
    command = [sys.executable, "-m", "pglof", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_start_twice_stop_twice_and_start_again(server, kernels, new_server):
    data = ["--data-dir", new_server().data_dir]
    printed = pglof("server", "start", *data, "--pg-version", server.version, "--postgis")
    dsn = printed.splitlines()[-1]
    assert top_outlier(dsn) == OUTLIER
    assert pglof("server", "start", *data) == printed

    assert "has stopped" in pglof("server", "stop", *data)
    assert "not running" in pglof("server", "stop", *data)
    assert pglof("server", "start", *data) == printed
    with psycopg.connect(dsn) as connection:
        assert value(connection, "SELECT count(*) FROM smoke") == 30
        assert value(connection, "SELECT ST_X(ST_Point(1, 2)) + vector_dims('[1,2]'::vector)") == 3


def test_nobody_else_can_reach_it(server):
    with psycopg.connect(server.dsn()) as connection:
        assert value(connection, "SHOW listen_addresses") == ""
    assert stat.S_IMODE(Path(server.host).stat().st_mode) == 0o700
    assert stat.S_IMODE((server.data_dir / "server.json").stat().st_mode) == 0o600
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(make_conninfo(server.dsn(), password="wrong"))


def test_a_long_odd_path_in_a_closed_directory(server, tmp_path):
    private = Server(tmp_path / ("it's long " * 20) / "data")
    try:
        private.start(server.version, postgis=True)
        assert private.run("psql", "-Atc", "SELECT 1").stdout == "1\n"
    finally:
        private.stop("immediate")
        shutil.rmtree(private.pgdata)


def test_data_survives_an_immediate_stop(server, new_server):
    private = new_server()
    private.start(server.version, postgis=True)
    private.run("psql", "-c", "CREATE TABLE kept AS SELECT 42")
    private.stop("immediate")
    private.start(settings={"work_mem": "7MB"})
    assert private.run("psql", "-Atc", "TABLE kept", "-c", "SHOW work_mem").stdout == "42\n7MB\n"


def test_a_failed_start_quotes_the_log(server, new_server):
    with pytest.raises(LofError, match=r'invalid value for parameter "work_mem"'):
        new_server().start(server.version, postgis=True, settings={"work_mem": "plenty"})


def test_another_version_is_refused(server):
    with pytest.raises(LofError, match=f"holds a PostgreSQL {server.version} cluster"):
        server.start(server.version - 1)


def test_a_directory_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(LofError, match="not empty"):
        Server(tmp_path).start()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.system
def test_an_ordinary_user_gets_a_server(server, kernels, shared_path):
    """Where we are root, `nobody` runs Debian's Python on a copy of the package."""
    subprocess.run(["cp", "-RLp", Path(__file__).parents[2] / "pglof", shared_path], check=True)
    home = shared_path / "home"
    server.account.make_directory(home)
    python = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable
    (libraries,) = Path(sys.prefix).glob("lib/python*/site-packages")
    subprocess.run(["cp", "-RLp", libraries, shared_path / "libraries"], check=True)
    environment = {name: text for name, text in os.environ.items() if "XDG_" not in name}
    environment |= {"HOME": str(home), "PYTHONPATH": f"{shared_path}:{shared_path}/libraries"}

    def command(verb):
        result = server.account.run([python, "-m", "pglof", "server", verb], env=environment)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()[-1]

    try:
        assert top_outlier(command("start")) == OUTLIER
        assert list(home.rglob("PG_VERSION"))
    finally:
        command("stop")
