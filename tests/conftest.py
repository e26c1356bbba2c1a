"""Fixtures for a real PostgreSQL, which starts only when a test asks for one.

Tests take turns in one database, which is emptied between them and then compared with a new one.
The connections of fixtures reuse its backends, each reset by DISCARD ALL. A test's own
psycopg.connect starts a new backend, unless a fixture has called `connecting_by`.

Mark a test `fresh` to give it a database and backends that no other test has used. That is needed
where it measures a backend, or depends on what one has loaded. It is also quicker where the test
changes what cannot be undone, such as pglof's own objects.

Mark a test `postgis` to find PostGIS and pgvector in its database, rather than creating them.
"""

import logging
from contextlib import ExitStack
from functools import cache

import pytest

from pglof.server.locks import locked
from tests.support.backends import connecting_by
from tests.support.sandbox import ReusableSandbox, Sandbox
from tests.support.servers import (
    PG_VERSION,
    SETTINGS,
    administer,
    create_database,
    create_role,
    database,
    scratch_directory,
    scratch_server,
)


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


@pytest.fixture(scope="session")
def spare_sandboxes(server):
    """For each template, the sandbox that waits for the next test."""
    spare = {}
    yield spare
    for sandbox in spare.values():
        sandbox.drop()


@pytest.fixture(scope="session")
def with_postgis(server):
    """Gives a template that is another with PostGIS and pgvector added."""

    @cache
    def extended(template):
        name = create_database(server, template)
        administer(server.dsn(name), "CREATE EXTENSION postgis; CREATE EXTENSION vector")
        return name

    return extended


def lend_sandbox(request, server, template, owner=None):
    if request.node.get_closest_marker("postgis"):
        template = request.getfixturevalue("with_postgis")(template)
    if request.node.get_closest_marker("fresh"):
        sandbox = Sandbox(server, template, owner)
        yield sandbox
        sandbox.drop()
        return
    spare = request.getfixturevalue("spare_sandboxes")
    sandbox = spare.pop(template, None) or ReusableSandbox(server, template, owner)
    yield sandbox
    if differences := sandbox.reset():
        logging.info("%s spoilt the shared database: %s", request.node.nodeid, differences)
        sandbox.drop()
    else:
        spare[template] = sandbox


@pytest.fixture
def sandbox(request, server, template):
    yield from lend_sandbox(request, server, template)


@pytest.fixture
def dsn(sandbox):
    """A database with pglof and nothing else, as the superuser."""
    return sandbox.dsn


@pytest.fixture
def db(sandbox):
    with sandbox.connect(sandbox.dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture
def role(server, sandbox):
    """Makes an ordinary role and connects to `dsn` as it. Its name is `.info.user`."""
    with ExitStack() as stack:

        def connect(prefix="role"):
            dsn = server.dsn(sandbox.name, sandbox.role(prefix))
            connection = sandbox.connect(dsn, autocommit=True)
            stack.callback(connection.close)
            return connection

        yield connect


@pytest.fixture(scope="session")
def managed_owner(server):
    return create_role(server, "owner")


@pytest.fixture(scope="session")
def managed_template(server, managed_owner):
    from pglof.install.installer import install

    with database(server, owner=managed_owner) as name:
        install(server.dsn(name, managed_owner))
        yield name


@pytest.fixture
def managed_sandbox(request, server, managed_owner, managed_template):
    yield from lend_sandbox(request, server, managed_template, managed_owner)


@pytest.fixture
def managed_dsn(managed_sandbox):
    """A database with pglof but no PL/Python, as its owner, who is no superuser."""
    return managed_sandbox.dsn


@pytest.fixture
def managed_db(managed_sandbox):
    with managed_sandbox.connect(managed_sandbox.dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture(params=["in_server", "in_client"])
def client(request, kernels):
    """pglof through each adapter: PL/Python, and psycopg as a non-superuser without it.

    `client.sql` runs a statement, and `client.messages` collects notices and warnings.
    """
    from pglof.client import Client

    messages = []
    name = "sandbox" if request.param == "in_server" else "managed_sandbox"
    sandbox = request.getfixturevalue(name)
    with connecting_by(sandbox.connect):
        client = Client(sandbox.dsn, messages.append)
    with client:
        client.messages, client.sql = messages, client.connection.execute
        yield client
