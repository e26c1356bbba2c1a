"""Whether a server can run PL/Python."""

import psycopg

from pglof.install.session import Connection, value
from pglof.install.state import is_superuser


def obstacle(connection: Connection) -> str | None:
    """Create PL/Python in the database. Returns None on success, or the reason for the failure."""
    if not is_superuser(connection):
        return "PL/Python needs a superuser"
    if not value(connection, "SELECT true FROM pg_available_extensions WHERE name = 'plpython3u'"):
        return f"the server lacks PL/Python (on Debian or Ubuntu: {package(connection)})"
    try:
        with connection.transaction():
            connection.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
            connection.execute("DO LANGUAGE plpython3u 'pass'")
    except (psycopg.errors.UndefinedFile, psycopg.errors.InternalError_) as error:
        # Some builds, such as the Alpine image, list the extension but lack its library or Python.
        return f"the server lists PL/Python, but cannot load it ({error.diag.message_primary})"
    return None


def package(connection: Connection) -> str:
    """The command that installs PL/Python for this server on Debian or Ubuntu."""
    return f"apt install postgresql-plpython3-{connection.info.server_version // 10_000}"
