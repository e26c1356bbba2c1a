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

# An upgrade recreates users' views from their text, so constants must print and parse exactly. The
# timeouts are off because downloading and compiling take longer than a database's usual queries.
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
    """Open one transaction, and yield its psycopg connection and the wrapper that Alembic needs.

    The connection is always new, because a backend can load only one runtime in its life.
    """
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(dsn, prepare_threshold=None, client_encoding="UTF8"),
        poolclass=sqlalchemy.NullPool,
        # After waiting for the install lock, queries must see what its last holder committed.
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
    """Run `work`, which takes strong locks, and retry until it gets them all.

    Other sessions queue behind a lock request that waits, so the first attempts give up quickly.
    The timeout starts at 200 ms, and doubles every five attempts up to 6.4 s.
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
