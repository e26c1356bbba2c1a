"""Through PgBouncer in transaction mode, where each transaction may get another backend."""

import os
import subprocess
import time
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pglof.client import Client
from pglof.install.installer import install
from pglof.install.uninstaller import uninstall
from tests.support.smoke import value
from tests.support.tracked import add, leftovers, make_sites, status, stored

pytestmark = pytest.mark.system

CONFIGURATION = """
[databases]
* = host={server.host} port={server.port}
[pgbouncer]
unix_socket_dir = {home}
listen_port = {server.port}
auth_type = scram-sha-256
auth_file = {home}/users
pool_mode = transaction
server_round_robin = 1
"""


@pytest.fixture
def pooled_dsn(server, empty_dsn, shared_path):
    home = shared_path / "pgbouncer"
    server.account.make_directory(home)
    (home / "ini").write_text(CONFIGURATION.format(server=server, home=home))
    (home / "users").write_text(f'"{server.user}" "{server.password}"\n')
    account = {"user": server.account.uid} if os.geteuid() == 0 else {}
    with subprocess.Popen(["/usr/sbin/pgbouncer", "-q", home / "ini"], **account) as process:
        try:
            while not Path(home, f".s.PGSQL.{server.port}").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield make_conninfo(empty_dsn, host=str(home))
        finally:
            process.terminate()


@pytest.mark.parametrize("python", [True, False])
def test_everything_works_and_no_backend_keeps_any_state(kernels, pooled_dsn, python):
    install(pooled_dsn, python=python)
    with Client(pooled_dsn) as client, psycopg.connect(pooled_dsn) as other:
        db = client.connection
        # Two transactions at once make the pool open a second backend.
        assert value(other, "SELECT pg_backend_pid()") != value(db, "SELECT pg_backend_pid()")
        other.commit()
        make_sites(db)
        client.call("track", source="sites", k=5)
        for key in (61, 62, 63):
            add(db, key)
            client.call("refresh")
            fresh = client.call("scores", source="sites_lof")
            assert stored(db, "(SELECT id, lof FROM sites_lof) AS s") == sorted(
                (row["id"], row["lof"]) for row in fresh
            )
            assert status(db, "is_fresh") is True
        assert client.call("predict", source="sites_lof", point=[0, 0]).columns["lof"][0] > 10
        assert len(client.call("check", source="sites", k=5)) == 0
        client.call("untrack", source="sites")
        assert leftovers(db) == []
        for _ in range(2):
            assert value(db, "SHOW search_path") == '"$user", public'
            assert value(db, "SELECT count(*) FROM pg_cursors WHERE name <> ''") == 0
    assert uninstall(pooled_dsn)
