"""The little that pglof needs from a connection. Each host implements it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

# Every call runs with these settings. Most of them change what a name means, or how a key or a
# float prints. The last two turn off JIT and replanning, which cost more than most statements do.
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
# To the server, a client that is computing or writing its output looks idle.
MAY_IDLE = "SET LOCAL idle_in_transaction_session_timeout = 0"
# SQL for the memory limit that the installer set, or a lower one from the setting.
MEMORY_LIMIT = """least(
    (SELECT max_memory FROM pglof.installation),
    pg_size_bytes(nullif(current_setting('pglof.max_memory', true), '')))"""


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

    def savepoint(self) -> AbstractContextManager[None]:
        """Undo the block if it fails. A server error, but never a cancel, becomes DatabaseError."""

    def after_failure(self, statement: str, *parameters: Any) -> None:
        """Run a statement although the call is failing. Only a sequence outlives the rollback."""

    def notice(self, message: str, hint: str | None = None) -> None: ...

    def warn(self, message: str, hint: str | None = None) -> None: ...


def as_json(value: Any) -> str:
    """With no \\u escapes, which a database in another encoding than UTF-8 may refuse."""
    return json.dumps(value, ensure_ascii=False)
