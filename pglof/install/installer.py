"""Install or upgrade pglof in one transaction."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import sqlalchemy
from psycopg import sql

from pglof.install import state
from pglof.install.objects.privileges import default_grants_suspended
from pglof.install.objects.public import public_objects
from pglof.install.objects.scripts import scripts
from pglof.install.progress import Progress, silent
from pglof.install.runtime import host, language, shipping
from pglof.install.runtime.shipping import Runtime
from pglof.install.session import Connection, lock, patiently, transaction, value
from pglof.install.state import Installation
from pglof.install.upgrade import replacing
from pglof.install.upgrade.migrate import migrate, newest_revision
from pglof.spec.errors import LofError

DEFAULT_SCHEMA = "public"
_LONGEST_NAME = 63  # PostgreSQL cuts identifiers to this many bytes.
_LEAST_MAX_MEMORY = 1 << 20


@dataclass(frozen=True)
class Outcome:
    """What is installed now, and what the user should know about it."""

    installation: Installation
    note: str | None = None


def install(
    dsn: str,
    *,
    schema: str | None = None,
    max_memory: str | None = None,
    runtime_dir: str | None = None,
    python: bool = True,
    progress: Progress = silent,
) -> Outcome:
    """Install or upgrade pglof. Options that are left out keep their earlier values."""
    with transaction(dsn) as (connection, wrapped):
        lock(connection)
        state.refuse_untrusted_schema(connection)
        earlier = state.read_installation(connection)
        if earlier:
            state.refuse_downgrade(earlier)
        if state.is_standby(connection):
            return _equip_standby(connection, earlier, progress)

        schema = _choose_schema(schema, earlier)
        limit = _choose_max_memory(connection, max_memory, earlier)
        earlier_runtime = earlier.runtime if earlier else None
        obstacle = language.obstacle(connection) if python else "--no-python was given"
        if obstacle and python and earlier_runtime:
            raise LofError(
                f"pglof runs inside this database, and cannot be upgraded there: {obstacle}",
                hint="Mend that, or pass --no-python to compute in clients from now on.",
            )
        shipped = None if obstacle else _ship(connection, runtime_dir, earlier_runtime, progress)
        installation = Installation(
            state.VERSION, schema, shipped, limit, shipping.current_build(), newest_revision()
        )
        if earlier:
            _upgrade(connection, wrapped, earlier, installation, progress)
        else:
            progress("Installing the SQL functions")
            _apply(connection, wrapped, installation, None)
            _warm(connection, installation, progress)
        _refuse_untrusted_objects(connection, schema)
    return Outcome(installation, _without_python(obstacle) if obstacle else None)


def _apply(
    connection: Connection,
    wrapped: sqlalchemy.Connection,
    installation: Installation,
    earlier: Installation | None,
) -> None:
    """Bring the tables up to date, and run the scripts."""
    _create_schema(connection, installation.schema)
    with default_grants_suspended(connection, installation.schema):
        _create_schema(connection, "pglof")
        migrate(wrapped, earlier.revision if earlier else None)
        for script in scripts(installation):
            connection.execute(script)


def _upgrade(
    connection: Connection,
    wrapped: sqlalchemy.Connection,
    earlier: Installation,
    installation: Installation,
    progress: Progress,
) -> None:
    schema = installation.schema
    _refuse_untrusted_objects(connection, earlier.schema)
    # The event trigger would fire on the installer's own statements while pglof is half upgraded.
    # The last script creates it again.
    if value(connection, "SELECT true FROM pg_event_trigger WHERE evtname = 'pglof'"):
        connection.execute("DROP EVENT TRIGGER pglof")

    def install_afresh(stand_in: str) -> None:
        _apply(connection, wrapped, replace(installation, schema=stand_in), None)
        # Compile during the rehearsal, before the upgrade takes the locks that block other
        # sessions.
        _warm(connection, installation, progress)

    def replace_objects() -> None:
        _create_schema(connection, schema)
        if earlier.schema != schema:
            _move_public_objects(connection, earlier.schema, schema)
        tables_change = earlier.revision != installation.revision
        with replacing.replacing(connection, schema, wanted, tables_change):
            _apply(connection, wrapped, installation, earlier)
        if tables_change:
            # The engine takes a while to import, and no other install needs it.
            from pglof.install.upgrade.tracked_views import redefine_tracked_views

            redefine_tracked_views(connection, progress)

    wanted = replacing.rehearse(connection, schema, install_afresh)
    progress("Installing the SQL functions")
    patiently(connection, replace_objects, progress)


def _refuse_untrusted_objects(connection: Connection, schema: str) -> None:
    """Check the owners, because CREATE OR REPLACE keeps the owner of an existing object."""
    for found in public_objects(connection, schema):
        state.refuse_untrusted(connection, found.identity, found.owner)


def _choose_schema(schema: str | None, earlier: Installation | None) -> str:
    if schema is None:
        return earlier.schema if earlier else DEFAULT_SCHEMA
    if schema == "pglof" or not 0 < len(schema.encode()) <= _LONGEST_NAME:
        raise LofError(
            f'the lof_* functions cannot go into a schema named "{schema}"',
            hint=f"Pass a name of 1 to {_LONGEST_NAME} bytes, other than pglof, as --schema.",
        )
    return schema


def _choose_max_memory(
    connection: Connection, size: str | None, earlier: Installation | None
) -> int:
    if size is None:
        return earlier.max_memory if earlier else state.DEFAULT_MAX_MEMORY
    limit: int = value(connection, "SELECT pg_size_bytes(%s)", [size])
    if limit < _LEAST_MAX_MEMORY:
        raise LofError(
            f"a memory limit of {limit} bytes is too small",
            hint="Pass --max-memory with a unit, such as 512MB or 8GB.",
        )
    return limit


def _without_python(obstacle: str) -> str:
    return (
        f"Nothing is computed in the server, because {obstacle}. The pglof commands (scores, "
        "check, track, refresh and the rest) compute in the client instead. Tracked views and "
        "lof_status work as usual; a SQL call such as lof_scores() names the command to run."
    )


def _ship(
    connection: Connection, directory: str | None, earlier: Runtime | None, progress: Progress
) -> Runtime:
    server = host.describe(connection)
    if directory is None and earlier:
        # After a restore on another host, the recorded directory may not exist.
        kept = str(PurePosixPath(earlier.paths[0]).parent)
        directory = kept if host.has_directory(connection, kept) else None
    planned = shipping.plan(server, directory)
    shipping.ship(connection, server, planned, progress)
    return planned


def _equip_standby(
    connection: Connection, installed: Installation | None, progress: Progress
) -> Outcome:
    """Send the runtime to a standby, at the paths that the replicated functions import from."""
    if installed is None:
        raise LofError(
            "this server is a standby, and its primary does not have pglof",
            hint="Run pglof install on the primary first.",
        )
    if installed.runtime is None:
        return Outcome(installed, "This standby needs nothing: pglof computes in clients.")
    if installed.build != shipping.current_build():
        raise LofError(
            "the primary has another build of pglof than this client",
            hint="Run pglof install on the primary first, from this client.",
        )
    shipping.ship(connection, host.describe(connection), installed.runtime, progress)
    _warm(connection, installed, progress)
    return Outcome(installed, "This server is a standby, so only the runtime was installed.")


def _create_schema(connection: Connection, name: str) -> None:
    # IF NOT EXISTS would need CREATE on the database even if the schema already exists.
    if not value(connection, "SELECT true FROM pg_namespace WHERE nspname = %s", [name]):
        connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(name)))
        connection.execute(
            sql.SQL("GRANT USAGE ON SCHEMA {} TO PUBLIC").format(sql.Identifier(name))
        )


def _move_public_objects(connection: Connection, old: str, new: str) -> None:
    for kind, identity, *_ in public_objects(connection, old):
        move = sql.SQL("ALTER {} {} SET SCHEMA {}")
        connection.execute(move.format(sql.SQL(kind), sql.SQL(identity), sql.Identifier(new)))


def _warm(connection: Connection, installation: Installation, progress: Progress) -> None:
    if installation.runtime:
        progress("Compiling the kernels (a minute or so, the first time)")
        connection.execute("SELECT pglof.warm()")
