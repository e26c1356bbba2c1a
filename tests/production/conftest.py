"""Fixtures for more connections, roles that own things, and calls that run in the background."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from pglof.install.installer import install
from tests.support.servers import PG_VERSION, SETTINGS


@pytest.fixture
def connect(sandbox):
    """Opens another connection: to this test's database, unless it is given a DSN."""
    with ExitStack() as stack:

        def opened(target=sandbox.dsn):
            connection = sandbox.connect(target, autocommit=True)
            stack.callback(connection.close)
            return connection

        yield opened


@pytest.fixture
def owner(db, role):
    """An ordinary role that may create tables, and nothing more."""
    connection = role("owner")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {connection.info.user}")
    return connection


@pytest.fixture
def background():
    """Starts a function on a thread, and gives its future."""
    pool = ThreadPoolExecutor()
    yield pool.submit
    # After a failure, a call may wait for a lock until its database is dropped.
    pool.shutdown(wait=False)


@pytest.fixture
def own_server(new_server, kernels):
    """A running server with pglof in its database `postgres`, for this test alone."""
    server = new_server()
    server.start(PG_VERSION, postgis=True, settings=SETTINGS)
    install(server.dsn())
    return server


@pytest.fixture
def dump(server, db, shared_path):
    """Dumps this test's database, and gives the dump's path."""
    server.account.make_directory(shared_path / "dumps")

    def dumped(form, *options):
        path = shared_path / "dumps" / form
        server.run("pg_dump", f"--format={form}", *options, "--file", path, db.info.dbname)
        return path

    return dumped
