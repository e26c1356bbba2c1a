"""Run statements through plpy, without letting any error corrupt the interpreter.

When a statement fails, PL/Python decodes the error's text as strict UTF-8. If the decoding fails,
PostgreSQL does a longjmp out of the running interpreter, and a later call crashes the server. The
text is not UTF-8 in a database of another encoding, or when an extension cuts a message in the
middle of a character. PL/Python also sends a statement as UTF-8, whatever the database's encoding.

Python looks up its "strict" error handler by name, so this module registers a replacement under
that name. The replacement lets bytes through as lone surrogates, but only for PL/Python's own work
inside `_execute`.
"""

from __future__ import annotations

import codecs
import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any

from pglof.spec.utf8 import as_bytes, from_bytes

_MOST_PLANS = 200
# Plans are safe to share between roles: they hold no rows, and PostgreSQL checks privileges at each
# run. The least recently used plan comes first.
_plans: dict[tuple[str, ...], Any] = {}
_escape: Callable[[Any], tuple[str | bytes, int]] = codecs.lookup_error("surrogateescape")


class ServerError(Exception):
    """An error that PostgreSQL raised. Its texts are bytes in the database's encoding."""

    def __init__(self, sqlstate: str, texts: list[bytes | None]) -> None:
        super().__init__(sqlstate)
        self.sqlstate = sqlstate
        self.texts = texts  # The message, the hint and the detail.


def execute(plpy: Any, statement: bytes, types: Sequence[str], values: Sequence[Any]) -> Any:
    """Run a statement that is in the database's encoding, and return plpy's result."""
    text = from_bytes(statement)
    try:
        if not values and not text.lstrip().startswith(("SELECT", "WITH")):
            return _execute(plpy.execute, text)
        key = (text, *types)
        _plans[key] = plan = _plans.pop(key, None) or _execute(plpy.prepare, text, types)
        if len(_plans) > _MOST_PLANS:
            del _plans[next(iter(_plans))]
        return _execute(plan.execute, values)
    except plpy.SPIError as error:
        _, detail, hint, *_ = getattr(error, "spidata", [None] * 3)
        texts = [None if t is None else as_bytes(t) for t in (str(error), hint, detail)]
        raise ServerError(getattr(error, "sqlstate", "XX000"), texts) from None


def in_parallel_mode() -> bool:
    """Whether the backend is in parallel mode.

    Before PostgreSQL 17, running any statement in that mode also jumps out of the interpreter.
    """
    return bool(_is_in_parallel_mode())


def _execute(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call into plpy from a frame that `_strict_elsewhere` recognises."""
    return function(*arguments)


def _strict_elsewhere(error: UnicodeError) -> tuple[str | bytes, int]:
    caller = sys._getframe().f_back
    if caller is None or caller.f_code is not _execute.__code__:
        raise error
    return _escape(error)


codecs.register_error("strict", _strict_elsewhere)
# If this Python ignores the replaced handler, the next line raises and pglof does not load.
_execute(bytes.decode, b"\xff")

_is_in_parallel_mode = ctypes.PyDLL(None).IsInParallelMode
_is_in_parallel_mode.restype = ctypes.c_bool
