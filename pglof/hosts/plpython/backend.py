"""A Connection over plpy, for a database of any encoding."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from pglof.database.wire.connection import DatabaseError
from pglof.database.wire.images import image
from pglof.hosts.plpython import spi
from pglof.hosts.plpython.spi import ServerError
from pglof.spec.quoting import quoted
from pglof.spec.utf8 import as_bytes, from_bytes

_CANCELLED, _NOT_IN_ENCODING = "57014", "22021"
_TYPES = {bool: "boolean", int: "bigint", float: "float8", bytes: "bytea"}
_TEXT_OIDS = (25, 1009)  # text and text[]


@cache
def connect(plpy: Any) -> Backend:
    encoding = spi.execute(plpy, b"SELECT getdatabaseencoding() AS name", [], [])[0]["name"]
    return {"UTF8": Backend, "SQL_ASCII": ByteBackend}.get(encoding, ConvertingBackend)(plpy)


class Backend:
    """For a database in UTF-8."""

    in_server = True

    def __init__(self, plpy: Any) -> None:
        self._plpy = plpy

    def rows(self, statement: str, *parameters: Any) -> Sequence[dict[str, Any]]:
        return list(self._execute(statement, parameters))

    def packed(self, array: str) -> str:
        return f"pglof.pack({array})"

    def unpacked(self, value: bytes, dtype: str) -> Any:
        dimensions, data_at = struct.unpack_from("<2i", value)
        # The header has three 4-byte fields, and then a length and a lower bound per dimension. An
        # array that once held a NULL may keep a bitmap after that. It then says where its data
        # starts, counting the 4 bytes of its length, which are not sent.
        offset = data_at - 4 if data_at else 12 + 8 * dimensions
        return np.frombuffer(value, dtype, offset=offset).copy()

    def returnable(self, texts: list[str | None]) -> list[str | None]:
        """Convert texts to the form that pglof.checked() expects."""
        return texts

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        try:
            with self._plpy.subtransaction():
                yield
        except ServerError as error:
            if error.sqlstate == _CANCELLED:
                raise
            raise DatabaseError(self.decoded(error.texts[0] or b""), error.sqlstate) from error

    def after_failure(self, statement: str, *parameters: Any) -> None:
        # plpy has rolled the failed statement back already.
        self.rows(statement, *parameters)

    # plpy.notice and plpy.warning jump out of the interpreter if a character cannot be converted to
    # the database's encoding, so messages are raised in SQL instead.
    def notice(self, message: str, hint: str | None = None) -> None:
        self.rows("SELECT pglof.tell(false, $1::text, $2::text)", message, hint)

    def warn(self, message: str, hint: str | None = None) -> None:
        self.rows("SELECT pglof.tell(true, $1::text, $2::text)", message, hint)

    def decoded(self, text: bytes) -> str:
        """Decode one of the texts of a ServerError."""
        return text.decode("utf-8", "backslashreplace")

    def _encoded(self, statement: str) -> bytes:
        return as_bytes(statement)

    def _execute(self, statement: str, parameters: Sequence[Any]) -> Any:
        types = [_type_of(value) for value in parameters]
        values = [_sendable(value) for value in parameters]
        return spi.execute(self._plpy, self._encoded(statement), types, values)


class ConvertingBackend(Backend):
    """For LATIN1 and the like. plpy converts values, but neither statements nor errors."""

    def decoded(self, text: bytes) -> str:
        try:
            with self._plpy.subtransaction():
                converted = "SELECT convert_from($1::bytea, getdatabaseencoding()) AS text"
                return str(self.rows(converted, text)[0]["text"])
        except ServerError as error:
            if error.sqlstate == _CANCELLED:
                raise
            return text.decode("ascii", "backslashreplace")

    def _encoded(self, statement: str) -> bytes:
        if statement.isascii():
            return statement.encode()
        converted = "SELECT convert_to($1::text, getdatabaseencoding()) AS bytes"
        return bytes(self.rows(converted, statement)[0]["bytes"])


class ByteBackend(Backend):
    """For SQL_ASCII, where text can hold any bytes, although plpy accepts only UTF-8.

    Python holds the bytes that are not UTF-8 as lone surrogates. A text is *widened* before it
    crosses: each byte becomes the character with that code point. pglof.widened() does the same in
    SQL, and pglof.narrowed() reverses it.
    """

    def rows(self, statement: str, *parameters: Any) -> Sequence[dict[str, Any]]:
        sent = [_each_text(_widened, value) for value in parameters]
        for number, (value, wide) in enumerate(zip(parameters, sent, strict=True), 1):
            if wide is not value and wide != value:
                cast = rf"\${number}::text(\[\])?"
                statement = re.sub(cast, r"pglof.narrowed(\g<0>)", statement)
        try:
            return super().rows(statement, *sent)
        except ServerError as error:
            if error.sqlstate != _NOT_IN_ENCODING or not statement.lstrip().startswith("SELECT"):
                raise
        # The result held text that is not UTF-8, and plpy rolled the query back. Run the query
        # again with its text columns widened.
        empty = self._execute(f"SELECT * FROM ({statement}) AS r LIMIT 0", sent)
        selected = ", ".join(
            f"pglof.widened({name}) AS {name}" if oid in _TEXT_OIDS else name
            for name, oid in zip(map(quoted, empty.colnames()), empty.coltypes(), strict=True)
        )
        return [
            {name: _each_text(_narrowed, value) for name, value in row.items()}
            for row in super().rows(f"SELECT {selected} FROM ({statement}) AS r", *sent)
        ]

    def returnable(self, texts: list[str | None]) -> list[str | None]:
        return list(_each_text(_widened, texts))

    def decoded(self, text: bytes) -> str:
        return from_bytes(text)


def _widened(text: str) -> str:
    return as_bytes(text).decode("latin-1")


def _narrowed(text: str) -> str:
    return from_bytes(text.encode("latin-1"))


def _each_text(change: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [_each_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _sendable(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return image(value) if len(value) else []


def _type_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if not len(value):
            return "float8[]" if value.dtype.kind == "f" else "int8[]"
        return "pglof.packed_float8" if value.dtype.kind == "f" else "pglof.packed_int8"
    if isinstance(value, list):
        return "text[]"
    return _TYPES.get(type(value), "text")
