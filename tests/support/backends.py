"""Keep backends alive between connections, since a new one takes most of a second to load Numba."""

import os
from contextlib import contextmanager
from unittest import mock

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict


class Borrowed(psycopg.Connection):
    """A real connection, whose session is reset and kept when it closes."""

    def close(self):
        if self.closed or self.info.transaction_status == pq.TransactionStatus.ACTIVE:
            super().close()
            return
        # This object is left with a dead handle, so that it cannot reach the next borrower.
        pgconn, self.pgconn = self.pgconn, pq.PGconn.connect_start(b"not a DSN")
        self.pgconn.finish()
        pgconn.notice_handler = None
        if _succeeds(pgconn, b"ROLLBACK") and _succeeds(pgconn, b"DISCARD ALL"):
            self.home.append(pgconn)
        else:
            pgconn.finish()


class Backends:
    """The idle backends of one database, by the parameters that each was started with."""

    def __init__(self):
        self._idle = {}

    def connect(self, dsn, *, autocommit=False, prepare_threshold=5, **parameters):
        """Do what psycopg.connect does, on an idle backend if one fits."""
        variables = {name: text for name, text in os.environ.items() if name.startswith("PG")}
        key = frozenset({**variables, **conninfo_to_dict(dsn, **parameters)}.items())
        idle = self._idle.setdefault(key, [])
        # A test may have terminated a backend as it waited here.
        while idle and not _succeeds(idle[-1], b"SELECT"):
            idle.pop().finish()
        connection = Borrowed(idle.pop()) if idle else Borrowed.connect(dsn, **parameters)
        connection.home = idle
        connection.autocommit, connection.prepare_threshold = autocommit, prepare_threshold
        return connection

    def pids(self):
        return [pgconn.backend_pid for idle in self._idle.values() for pgconn in idle]

    def close(self, user=None):
        """End the idle backends of one role, or else all of them."""
        for key, idle in self._idle.items():
            while idle and (user is None or ("user", user) in key):
                idle.pop().finish()


@contextmanager
def connecting_by(connect):
    """Have code that opens its own connections, such as a Client, get them from `connect`."""
    with mock.patch.object(psycopg, "connect", connect):
        yield


def _succeeds(pgconn, statement):
    try:
        return pgconn.exec_(statement).status != pq.ExecStatus.FATAL_ERROR
    except psycopg.OperationalError:
        return False
