"""What a database already has: pglof's record of itself, and the role's rights."""

from dataclasses import dataclass

from packaging.version import Version

from pglof import __version__
from pglof.install.runtime.shipping import Runtime
from pglof.install.session import Connection, value
from pglof.spec.errors import NO_PRIVILEGE, LofError

VERSION = __version__
DEFAULT_MAX_MEMORY = 4 << 30

# 0.1.0 kept its record as a row of a table, which a restore of the schema alone leaves empty.
_FIRST_RELEASE = """
SELECT jsonb_build_object('version', '0.1.0', 'revision', '0001', 'max_memory', %s::bigint,
    'schema_name', (SELECT min(n.nspname::text) FROM pg_class c
                    JOIN pg_namespace n ON n.oid = c.relnamespace
                    WHERE c.relname = 'lof_status' AND c.relowner = (
                        SELECT nspowner FROM pg_namespace WHERE nspname = 'pglof')))
"""


@dataclass(frozen=True)
class Installation:
    """What the view pglof.installation says."""

    version: str
    schema: str
    runtime: Runtime | None
    max_memory: int
    build: str | None
    revision: str


def read_installation(connection: Connection) -> Installation | None:
    if value(connection, "SELECT to_regclass('pglof.installation')") is None:
        return None
    found = value(connection, "SELECT to_jsonb(i) FROM pglof.installation AS i") or {}
    if "revision" not in found:
        found = value(connection, _FIRST_RELEASE, [DEFAULT_MAX_MEMORY]) | found
    paths = found.get("runtime")
    return Installation(
        version=found["version"],
        schema=found["schema_name"] or "public",
        runtime=Runtime(tuple(paths)) if paths else None,
        max_memory=found["max_memory"],
        build=found.get("build"),
        revision=found["revision"],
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


def refuse_untrusted_schema(connection: Connection) -> None:
    owner = value(connection, "SELECT nspowner FROM pg_namespace WHERE nspname = 'pglof'")
    refuse_untrusted(connection, 'schema "pglof"', owner)


def refuse_untrusted(connection: Connection, what: str, owner: int | None) -> None:
    """Refuse an object whose owner is neither a superuser nor a member of the current role.

    That owner could replace the object, and so run code as whoever installs or calls pglof.
    """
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
