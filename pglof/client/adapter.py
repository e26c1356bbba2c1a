"""A Connection over psycopg, for running pglof.database in a client."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from psycopg.adapt import Dumper
from psycopg.pq import Format
from psycopg.rows import dict_row

from pglof.database.calls import MEMORY_LIMIT
from pglof.database.connection import PINNED, DatabaseError
from pglof.engine.resources import Resources, using

Tell = Callable[[str, str, "str | None"], None]


class _Int8Array:
    """The binary form of an array, made by NumPy rather than element by element."""

    element, array, dtype = 20, 1016, ">i8"

    def __init__(self, values: Any) -> None:
        items = np.empty(len(values), [("length", ">i4"), ("value", self.dtype)])
        items["length"], items["value"] = 8, values
        self.data = b"".join([struct.pack(">5i", 1, 0, self.element, len(values), 1), items.data])


class _Float8Array(_Int8Array):
    element, array, dtype = 701, 1022, ">f8"


class _ArrayDumper(Dumper):
    format = Format.BINARY

    def __init__(self, cls: type[_Int8Array], context: Any = None) -> None:
        super().__init__(cls, context)
        self.oid = cls.array

    def dump(self, obj: _Int8Array) -> bytes:
        return obj.data


class Remote:
    in_server = False

    def __init__(self, connection: psycopg.Connection[Any], tell: Tell) -> None:
        self._connection, self._tell = connection, tell
        for kind in (_Int8Array, _Float8Array):
            connection.adapters.register_dumper(kind, _ArrayDumper)

    def rows(self, statement: str, *parameters: Any) -> Sequence[dict[str, Any]]:
        values = [
            (_Float8Array if value.dtype.kind == "f" else _Int8Array)(value)
            if isinstance(value, np.ndarray)
            else value
            for value in parameters
        ]
        # Several statements can go at once only as text.
        binary = bool(values) or statement.lstrip().startswith("SELECT")
        with psycopg.RawCursor(self._connection, row_factory=dict_row) as cursor:
            cursor.execute(statement.encode(self._connection.info.encoding), values, binary=binary)
            return cursor.fetchall() if cursor.description else []

    def packed(self, array: str) -> str:
        return f"array_send({array})"

    def unpacked(self, value: bytes, dtype: str) -> Any:
        layout = [("length", ">i4"), ("value", ">" + dtype)]
        offset = 12 + 8 * struct.unpack_from(">i", value)[0]
        return np.frombuffer(value, layout, offset=offset)["value"].astype(dtype)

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
    """What the functions in sql/ give a call: pinned settings, limits, and to readers one snapshot.

    Nothing outlives the transaction, so a pooler may hand the connection to anyone next.
    """
    db = Remote(connection, tell)
    level = "READ COMMITTED" if writing and not snapshot else "REPEATABLE READ"
    settings = {**PINNED, **({"row_security": "off"} if writing else {})}
    statements = [f"SET TRANSACTION ISOLATION LEVEL {level}"]
    statements += [f"SET TRANSACTION SNAPSHOT '{snapshot}'"] if snapshot else []
    statements += [f"SET LOCAL {name} = {value}" for name, value in settings.items()]
    try:
        with connection.transaction():
            db.rows(";".join(statements))
            limit = db.rows(f"SELECT {MEMORY_LIMIT} AS memory")[0]["memory"]
            with using(Resources(max_memory=limit)):
                yield db
    except DatabaseError as error:
        raise error.__cause__ or error from None
