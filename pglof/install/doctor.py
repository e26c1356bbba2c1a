"""Find what keeps pglof from working in a database, and say how to mend it."""

from collections.abc import Iterator
from dataclasses import dataclass

import psycopg

from pglof.install import state
from pglof.install.errors import explain
from pglof.install.objects.public import public_objects
from pglof.install.runtime import host, language
from pglof.install.runtime.shipping import Runtime, current_build
from pglof.install.session import Connection, transaction, value
from pglof.install.state import Installation
from pglof.spec.errors import LofError

_REINSTALL = "Run pglof install as a superuser."


@dataclass(frozen=True)
class Finding:
    """The result of one check. `fix` is None if the check passed."""

    subject: str
    detail: str
    fix: str | None = None


def diagnose(dsn: str) -> list[Finding]:
    findings: list[Finding] = []
    try:
        with transaction(dsn) as (connection, _):
            for finding in _examine(connection):
                findings.append(finding)
    except psycopg.Error as error:
        problem = explain(error)
        subject = "installation" if findings else "connection"
        findings.append(Finding(subject, problem.message, problem.hint or _REINSTALL))
    return findings


def _examine(connection: Connection) -> Iterator[Finding]:
    info = connection.info
    version = info.parameter_status("server_version")
    yield Finding("connection", f'PostgreSQL {version}, database "{info.dbname}", as "{info.user}"')

    superuser = state.is_superuser(connection)
    try:
        if superuser:
            state.refuse_untrusted_schema(connection)
    except LofError as error:
        yield Finding("privilege", error.message, error.hint)
        return
    if _lacks_usage(connection, "pglof"):
        yield _missing_usage(connection, "pglof")
        return

    installation = state.read_installation(connection)
    if installation is None:
        if superuser:
            yield _language(connection, is_needed=False)
        yield Finding("installation", "pglof is not in this database", "Run pglof install.")
        return
    yield _version(installation)
    yield _privilege(connection, installation)
    if installation.runtime is None:
        yield Finding("language", "installed without PL/Python, so the client computes")
        return
    if superuser:
        yield (found := _language(connection, is_needed=True))
        if found.fix:
            return
        yield (found := _python(connection))
        if found.fix:
            return
    yield _runtime(connection, installation.runtime)


def _language(connection: Connection, is_needed: bool) -> Finding:
    """Try to load PL/Python, which needs a superuser, and roll the attempt back."""
    with connection.transaction(force_rollback=True):
        obstacle = language.obstacle(connection)
    if obstacle is None:
        return Finding("language", "the server has plpython3u")
    if not is_needed:
        return Finding("language", f"{obstacle}, so pglof would compute in clients")
    fix = "Give the server a working PL/Python, or run pglof install --no-python."
    return Finding("language", obstacle, fix)


def _version(installation: Installation) -> Finding:
    try:
        state.refuse_downgrade(installation)
    except LofError as error:
        return Finding("version", error.message, error.hint)
    if installation.version != state.VERSION:
        detail = f"the database has pglof {installation.version}, and the client {state.VERSION}"
        return Finding("version", detail, "Run pglof install.")
    if installation.build != current_build():
        detail = f"the database has build {installation.build}, the client {current_build()}"
        return Finding("version", detail, "Run pglof install.")
    return Finding("version", f"pglof {state.VERSION} in both the database and the client")


def _privilege(connection: Connection, installation: Installation) -> Finding:
    if _lacks_usage(connection, installation.schema):
        return _missing_usage(connection, installation.schema)
    functions = [
        each.oid
        for each in public_objects(connection, installation.schema)
        if each.kind == "FUNCTION"
    ]
    denied = value(
        connection,
        "SELECT string_agg(f::regproc::text, ', ') FROM unnest(%s::oid[]) f"
        " WHERE NOT has_function_privilege(f, 'EXECUTE')",
        [functions],
    )
    if denied:
        fix = f"As their owner: GRANT EXECUTE ON FUNCTION {denied} TO {_role(connection)}"
        return Finding("privilege", f"this role may not call {denied}", fix)
    return Finding("privilege", f'this role may call the functions in "{installation.schema}"')


def _python(connection: Connection) -> Finding:
    try:
        with connection.transaction():
            server = host.describe(connection)
    except LofError as error:
        return Finding("python", error.message, error.hint)
    return Finding("python", f"Python {server.python} on {server.platform}")


def _runtime(connection: Connection, runtime: Runtime) -> Finding:
    try:
        reason = value(connection, "SELECT pglof.load_runtime()")
    except psycopg.errors.UndefinedFile as error:
        fix = "Run pglof doctor as a superuser, who can examine PL/Python."
        return Finding("runtime", explain(error).message, fix)
    if reason is not None:
        return Finding("runtime", reason, _REINSTALL)
    return Finding("runtime", f"loads from {runtime.paths[0]}")


def _lacks_usage(connection: Connection, schema: str) -> bool:
    query = "SELECT NOT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = %s"
    return bool(value(connection, query, [schema]))


def _missing_usage(connection: Connection, schema: str) -> Finding:
    name = value(connection, "SELECT quote_ident(%s)", [schema])
    fix = f"As its owner: GRANT USAGE ON SCHEMA {name} TO {_role(connection)}"
    return Finding("privilege", f'this role may not use schema "{schema}"', fix)


def _role(connection: Connection) -> str:
    return str(value(connection, "SELECT quote_ident(current_user)"))
