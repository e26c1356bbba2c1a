"""What a database already has: pglof's record of itself, the language, and the role's rights."""

from dataclasses import dataclass
from importlib import metadata

from packaging.version import Version

from pglof.errors import NO_PRIVILEGE, LofError
from pglof.install.runtime import Runtime
from pglof.install.session import Connection, value

VERSION = metadata.version("pglof")


@dataclass(frozen=True)
class Installation:
    """The one row of pglof.installation."""

    version: str
    schema: str
    runtime: Runtime | None
    max_memory: int


def read_installation(connection: Connection) -> Installation | None:
    if value(connection, "SELECT to_regclass('pglof.installation')") is None:
        return None
    row = connection.execute(
        "SELECT version, schema_name, runtime, build, max_memory FROM pglof.installation"
    ).fetchone()
    if row is None:
        return None
    version, schema, paths, build, max_memory = row
    runtime = Runtime(tuple(paths), build) if paths else None
    return Installation(version, schema, runtime, max_memory)


def write_installation(connection: Connection, installation: Installation) -> None:
    runtime = installation.runtime
    connection.execute("DELETE FROM pglof.installation")
    connection.execute(
        "INSERT INTO pglof.installation (version, schema_name, runtime, build, max_memory)"
        " VALUES (%s, %s, %s, %s, %s)",
        [
            installation.version,
            installation.schema,
            list(runtime.paths) if runtime else None,
            runtime.build if runtime else None,
            installation.max_memory,
        ],
    )


def refuse_downgrade(installation: Installation) -> None:
    if Version(installation.version) > Version(VERSION):
        raise LofError(
            f"the database has pglof {installation.version}, newer than this client's {VERSION}",
            hint=f"Upgrade the client to {installation.version} or later.",
        )


def is_superuser(connection: Connection) -> bool:
    return bool(value(connection, "SELECT current_setting('is_superuser')::boolean"))


def is_standby(connection: Connection) -> bool:
    return bool(value(connection, "SELECT pg_is_in_recovery()"))


def language_is_available(connection: Connection) -> bool:
    query = "SELECT true FROM pg_available_extensions WHERE name = 'plpython3u'"
    return bool(value(connection, query))


def language_package(connection: Connection) -> str:
    """How to give this server PL/Python."""
    major = connection.info.server_version // 10_000
    return f"apt install postgresql-plpython3-{major}"


def refuse_untrusted_schema(connection: Connection) -> None:
    owner = value(connection, "SELECT nspowner FROM pg_namespace WHERE nspname = 'pglof'")
    refuse_untrusted(connection, 'schema "pglof"', owner)


def refuse_untrusted(connection: Connection, what: str, owner: int | None) -> None:
    """An owner can replace what it owns, and so run code as whoever installs or calls pglof."""
    name = value(
        connection,
        "SELECT rolname FROM pg_roles WHERE oid = %s::oid AND NOT rolsuper"
        " AND NOT pg_has_role(oid, current_user, 'MEMBER')",
        [owner],
    )
    if name is not None:
        raise LofError(
            f'{what} belongs to role "{name}", which could run code as you through it',
            hint=f'Run this command as "{name}", or rename or drop that object.',
            sqlstate=NO_PRIVILEGE,
        )
