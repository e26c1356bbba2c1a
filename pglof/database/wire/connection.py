"""The little that pglof needs from a connection, and the quoting of names."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

# Settings that change what a name means, or how a key or a float prints. JIT and planning
# each call afresh would cost more than most of these statements do.
PINNED = {
    "search_path": "pg_catalog, pg_temp",
    "DateStyle": "'ISO, YMD'",
    "TimeZone": "'UTC'",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "lc_monetary": "'C'",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}


class DatabaseError(Exception):
    """An error from the server that pglof means to handle, whichever driver met it."""

    def __init__(self, message: str, sqlstate: str) -> None:
        super().__init__(message)
        self.message = message
        self.sqlstate = sqlstate


class Connection(Protocol):
    """An open transaction with the PINNED settings."""

    in_server: bool

    def rows(self, statement: str, *parameters: Any) -> Sequence[dict[str, Any]]:
        """Run a statement with $1-style parameters.

        A parameter is None, a bool, int, float, str or bytes, a list of str, or a NumPy array of
        numbers, which the statement reads as `pglof.unpack($n)`.
        """

    def packed(self, array: str) -> str:
        """SQL that sends a float8[] or int8[] expression with no NULLs, for `unpacked` to read."""

    def unpacked(self, value: Any, dtype: str) -> Any:
        """The flat NumPy array that `packed` sent."""

    def packed_text(self, text: str) -> str:
        """SQL that sends a text which holds users' values, for `unpacked_text` to read."""

    def unpacked_text(self, value: Any) -> str: ...

    def savepoint(self) -> AbstractContextManager[None]:
        """Undo the block if it fails. A server error, but never a cancel, becomes DatabaseError."""

    def after_failure(self, statement: str, *parameters: Any) -> None:
        """Run a statement though the call is failing. Only what no rollback undoes will last."""

    def notice(self, message: str, hint: str | None = None) -> None: ...

    def warn(self, message: str, hint: str | None = None) -> None: ...


def quoted(*names: str) -> str:
    """A name, with its schema where one is given, as SQL."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def as_bytes(text: str) -> bytes:
    """UTF-8. A lone surrogate stands for a byte that is not UTF-8, as SQL_ASCII can hold."""
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def as_json(value: Any) -> str:
    """Letters stay as they are: a database in another encoding may not read an escape."""
    return json.dumps(value, ensure_ascii=False)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
