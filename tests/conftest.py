"""Fixtures for a real PostgreSQL, which starts only when a test asks for one."""

import os
import secrets
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg import sql
from pytest_postgresql.janitor import DatabaseJanitor

from pglof.server import Server
from pglof.server.locks import locked

PG_VERSION = int(os.environ.get("PGLOF_TEST_PG_VERSION", "18"))
SETTINGS = {"fsync": "off", "full_page_writes": "off", "wal_level": "logical"}


def unique(prefix):
    return f"{prefix}_{secrets.token_hex(4)}"


@contextmanager
def scratch_directory():
    """Unlike pytest's tmp_path, a directory that the server's account can reach."""
    path = Path(tempfile.mkdtemp(prefix="pglof-test-"))
    path.chmod(0o755)
    try:
        yield path
    finally:
        shutil.rmtree(path)


@contextmanager
def scratch_server():
    with scratch_directory() as path:
        server = Server(path)
        try:
            yield server
        finally:
            server.stop("immediate")


@contextmanager
def database(server, template="template0"):
    with DatabaseJanitor(
        user=server.user,
        password=server.password,
        host=server.host,
        port=server.port,
        dbname=unique("test"),
        template_dbname=template,
    ) as janitor:
        yield janitor.dbname


def administer(dsn, statement, *names):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))


def create_role(server, prefix):
    name = unique(prefix)
    administer(server.dsn(), f"CREATE ROLE {{}} LOGIN PASSWORD '{server.password}'", name)
    return name


@pytest.fixture(scope="session")
def server():
    """This process's own server, with PostGIS and pgvector ready for CREATE EXTENSION."""
    with scratch_server() as server:
        server.start(PG_VERSION, postgis=True, settings=SETTINGS)
        yield server


@pytest.fixture
def new_server():
    """Makes servers that are not yet started, for tests that crash, copy or upgrade one."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(scratch_server())


@pytest.fixture
def shared_path():
    """A temporary directory that the server's account can read."""
    with scratch_directory() as path:
        yield path


@pytest.fixture(scope="session")
def kernels(pytestconfig):
    """Compile once, in the client; every install then ships the result."""
    from pglof.engine.warm import warm

    with locked(pytestconfig.cache.mkdir("kernels") / "lock"):
        warm()


@pytest.fixture(scope="session")
def template(server, kernels):
    from pglof.install.installer import install

    with database(server) as name:
        install(server.dsn(name))
        yield name


@pytest.fixture
def empty_dsn(server):
    """A fresh database without pglof, as the superuser."""
    with database(server) as name:
        yield server.dsn(name)


@pytest.fixture
def dsn(server, template):
    """A fresh database with pglof, as the superuser."""
    with database(server, template) as name:
        yield server.dsn(name)


@pytest.fixture
def db(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture
def role(server, dsn):
    """Makes an ordinary role and connects to `dsn` as it. Its name is `.info.user`."""
    dbname = psycopg.conninfo.conninfo_to_dict(dsn)["dbname"]
    connections = {}

    def connect(prefix="role"):
        name = create_role(server, prefix)
        connections[name] = psycopg.connect(server.dsn(dbname, name), autocommit=True)
        return connections[name]

    yield connect
    for connection in connections.values():
        connection.close()
    # With the database gone, so is all that the roles own or were granted.
    administer(server.dsn(), "DROP DATABASE {} WITH (FORCE)", dbname)
    for name in connections:
        administer(server.dsn(), "DROP ROLE IF EXISTS {}", name)


@pytest.fixture(scope="session")
def managed_owner(server):
    return create_role(server, "owner")


@pytest.fixture(scope="session")
def managed_template(server, managed_owner):
    from pglof.install.installer import install

    with database(server) as name:
        administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", name, managed_owner)
        install(server.dsn(name, managed_owner))
        yield name


@pytest.fixture
def managed_dsn(server, managed_owner, managed_template):
    """A fresh database with pglof but no PL/Python, as its owner, who is no superuser."""
    with database(server, managed_template) as name:
        administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", name, managed_owner)
        yield server.dsn(name, managed_owner)


@pytest.fixture
def managed_db(managed_dsn):
    with psycopg.connect(managed_dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture(params=["in_server", "in_client"])
def client(request, kernels):
    """pglof through each adapter: PL/Python, and psycopg as a non-superuser without it.

    `client.sql` runs a statement, and `client.messages` collects notices and warnings.
    """
    from pglof.client import Client

    messages = []
    dsn = request.getfixturevalue("dsn" if request.param == "in_server" else "managed_dsn")
    with Client(dsn, messages.append) as client:
        client.messages, client.sql = messages, client.connection.execute
        yield client
