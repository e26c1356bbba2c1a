"""A Connection over psycopg, for running pglof.database in a client."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import psycopg
from psycopg.adapt import Dumper
from psycopg.pq import Format
from psycopg.rows import dict_row

from pglof.database.wire.connection import MAY_IDLE, MEMORY_LIMIT, PINNED, DatabaseError
from pglof.engine.runtime.resources import Resources, using

Tell = Callable[[str, str, "str | None"], None]


class _Array:
    """An array in PostgreSQL's binary format. psycopg itself would convert each number in turn."""

    element: int
    oid: int

    def __init__(self, count: int, items: Any) -> None:
        self.data = b"".join([struct.pack(">5i", 1, 0, self.element, count, 1), items])


class _Int8Array(_Array):
    element, oid = 20, 1016


class _Float8Array(_Array):
    element, oid = 701, 1022


class _ArrayDumper(Dumper):
    format = Format.BINARY

    def __init__(self, cls: type[_Array], context: Any = None) -> None:
        super().__init__(cls, context)
        self.oid = cls.oid

    def dump(self, obj: _Array) -> bytes:
        return obj.data


def _layout(dtype: str) -> list[tuple[str, str]]:
    return [("length", ">i4"), ("value", ">" + dtype)]


def _sendable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        floats = value.dtype.kind == "f"
        items = np.empty(len(value), _layout("f8" if floats else "i8"))
        items["length"], items["value"] = 8, value
        return (_Float8Array if floats else _Int8Array)(len(value), items.data)
    return value


class Remote:
    in_server = False

    def __init__(self, connection: psycopg.Connection[Any], tell: Tell) -> None:
        self._connection, self._tell = connection, tell
        self.postponed: list[tuple[Any, ...]] = []
        for kind in _Array.__subclasses__():
            connection.adapters.register_dumper(kind, _ArrayDumper)

    def rows(self, statement: str, *parameters: Any) -> Sequence[dict[str, Any]]:
        values = list(map(_sendable, parameters))
        # The binary protocol takes only one statement. No list of several starts with SELECT.
        binary = bool(values) or statement.lstrip().startswith("SELECT")
        with psycopg.RawCursor(self._connection, row_factory=dict_row) as cursor:
            cursor.execute(statement.encode(self._connection.info.encoding), values, binary=binary)
            return cursor.fetchall() if cursor.description else []

    def packed(self, array: str) -> str:
        return f"array_send({array})"

    def unpacked(self, value: bytes, dtype: str) -> Any:
        offset = 12 + 8 * struct.unpack_from(">i", value)[0]
        return np.frombuffer(value, _layout(dtype), offset=offset)["value"].astype(dtype)

    def after_failure(self, statement: str, *parameters: Any) -> None:
        """An error may have aborted the transaction, so this waits for its end."""
        self.postponed.append((statement, *parameters))

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        try:
            with self._connection.transaction():
                yield
        except psycopg.Error as error:
            if error.sqlstate is None or isinstance(error, psycopg.errors.QueryCanceled):
                raise
            raise DatabaseError(error.diag.message_primary or "", error.sqlstate) from error

    def notice(self, message: str, hint: str | None = None) -> None:
        self._tell("NOTICE", message, hint)

    def warn(self, message: str, hint: str | None = None) -> None:
        self._tell("WARNING", message, hint)


@contextmanager
def transaction(
    connection: psycopg.Connection[Any], tell: Tell, writing: bool, snapshot: str | None = None
) -> Iterator[Remote]:
    """A transaction like that of a call in the server: pinned settings and a memory limit.

    One that only reads sees a single snapshot throughout. No setting outlives the transaction,
    so a pooler may hand the connection to anyone next.
    """
    db = Remote(connection, tell)
    level = "READ COMMITTED" if writing and not snapshot else "REPEATABLE READ"
    settings = {**PINNED, **({"row_security": "off"} if writing else {})}
    statements = [f"SET TRANSACTION ISOLATION LEVEL {level}"]
    statements += [f"SET TRANSACTION SNAPSHOT '{snapshot}'"] if snapshot else []
    statements += [f"SET LOCAL {name} = {value}" for name, value in settings.items()]
    statements.append(MAY_IDLE)
    try:
        with connection.transaction():
            db.rows(";".join(statements))
            limit = db.rows(f"SELECT {MEMORY_LIMIT} AS memory")[0]["memory"]
            with using(Resources(max_memory=limit)):
                yield db
    except DatabaseError as error:
        raise error.__cause__ or error from None
    finally:
        for statement in db.postponed:
            # The error to report is the first one, and the connection may be gone.
            with suppress(psycopg.Error):
                db.rows(*statement)
