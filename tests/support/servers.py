"""Make scratch servers, and the databases and roles in them."""

import os
import secrets
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg import sql
from pytest_postgresql.janitor import DatabaseJanitor

from pglof.server import Server

PG_VERSION = int(os.environ.get("PGLOF_TEST_PG_VERSION", "18"))
SETTINGS = {"fsync": "off", "full_page_writes": "off", "wal_level": "logical"}


def unique(prefix):
    return f"{prefix}_{secrets.token_hex(4)}"


@contextmanager
def scratch_directory(parent=None):
    """Unlike pytest's tmp_path, a directory that the server's account can reach."""
    path = Path(tempfile.mkdtemp(prefix="pglof-test-", dir=parent))
    path.chmod(0o755)
    try:
        yield path
    finally:
        shutil.rmtree(path)


def memory_disk():
    """Where files are quickest to make and delete, if there is ample room for a cluster."""
    path = Path("/dev/shm")
    return path if os.access(path, os.W_OK) and shutil.disk_usage(path).free > 8 << 30 else None


@contextmanager
def scratch_server():
    with scratch_directory(memory_disk()) as path:
        server = Server(path)
        try:
            yield server
        finally:
            server.stop("immediate")


def administer(dsn, statement, *names):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))


def create_database(server, template="template0", owner=None):
    name = unique("test")
    statement = "CREATE DATABASE {} TEMPLATE {} OWNER {} STRATEGY file_copy"
    administer(server.dsn(), statement, name, template, owner or server.user)
    return name


def drop_database(server, name):
    administer(server.dsn(), "DROP DATABASE IF EXISTS {} WITH (FORCE)", name)


@contextmanager
def database(server, template="template0", owner=None):
    with DatabaseJanitor(
        user=server.user,
        password=server.password,
        host=server.host,
        port=server.port,
        dbname=unique("test"),
        template_dbname=template,
    ) as janitor:
        if owner:
            administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", janitor.dbname, owner)
        yield janitor.dbname


def create_role(server, prefix):
    name = unique(prefix)
    administer(server.dsn(), f"CREATE ROLE {{}} LOGIN PASSWORD '{server.password}'", name)
    return name
