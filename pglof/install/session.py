"""The transaction that the installer works in."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, cast

import psycopg
import sqlalchemy
from psycopg.errors import DeadlockDetected, LockNotAvailable
from psycopg.rows import TupleRow
from sqlalchemy.exc import DBAPIError

from pglof.install.progress import Progress

Connection = psycopg.Connection[TupleRow]

_INSTALL_LOCK = int.from_bytes(b"pglof", "big")

# Users' views are defined again from their text, whose constants must read back exactly.
# Downloading and compiling outlast the timeouts that suit a database's usual queries.
_SETTINGS = """
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL standard_conforming_strings = on;
SET LOCAL extra_float_digits = 3;
SET LOCAL DateStyle = ISO;
SET LOCAL statement_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = 0
"""


@contextmanager
def transaction(dsn: str) -> Iterator[tuple[Connection, sqlalchemy.Connection]]:
    """One transaction, as psycopg sees it and as Alembic needs it.

    The connection is always new, because a backend can load only one runtime in its life.
    """
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(dsn, prepare_threshold=None, client_encoding="UTF8"),
        poolclass=sqlalchemy.NullPool,
        # What is read after waiting for the lock must include what its holder wrote.
        isolation_level="READ COMMITTED",
        use_native_hstore=False,
    )
    try:
        with engine.begin() as wrapped:
            connection = cast(Connection, wrapped.connection.driver_connection)
            connection.execute(_SETTINGS)
            yield connection, wrapped
    except DBAPIError as error:
        raise cast(psycopg.Error, error.orig) from None


def lock(connection: Connection) -> None:
    """Wait for any other install or uninstall in this database."""
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_INSTALL_LOCK])


def patiently(connection: Connection, work: Callable[[], None], progress: Progress) -> None:
    """Do work that takes strong locks, again and again until it gets them all.

    Others queue behind a request that waits, so the first tries give up soon.
    """
    for attempt in count():
        try:
            with connection.transaction():
                connection.execute(f"SET LOCAL lock_timeout = {200 << min(attempt // 5, 5)}")
                return work()
        except (psycopg.Error, DBAPIError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if not isinstance(cause, (LockNotAvailable, DeadlockDetected)):
                raise
        if not attempt:
            progress("Waiting for the transactions that use pglof")
        time.sleep(0.5)


def value(connection: Connection, query: str, parameters: Sequence[object] | None = None) -> Any:
    """The first column of the first row, or None where there is no row."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None
