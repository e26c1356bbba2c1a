"""Write the calls and arguments that a hint suggests in the way that its reader would type them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any

from pglof.spec.quoting import literal

# A client passes its wording on to the server in this setting.
SETTING = "pglof.wording"


class Wording(Enum):
    SQL = "sql"
    PYTHON = "python"
    COMMAND = "command"


_current = ContextVar("wording", default=Wording.SQL)


def wording() -> Wording:
    return _current.get()


@contextmanager
def worded_for(reader: Wording) -> Iterator[None]:
    token = _current.set(reader)
    try:
        yield
    finally:
        _current.reset(token)


def spelled(**arguments: Any) -> str:
    """Arguments by name: `metric => 'euclidean'`, or `--metric euclidean` on the command line."""
    if wording() is Wording.COMMAND:
        return " ".join(_as_flag(name, value) for name, value in arguments.items())
    if wording() is Wording.PYTHON:
        return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return ", ".join(f"{name} => {as_sql(value)}" for name, value in arguments.items())


def spelled_call(name: str, source: str | None = None, **arguments: Any) -> str:
    """A call: `lof_refresh('sites')`, or `pglof refresh sites` on the command line."""
    if wording() is Wording.COMMAND:
        words = ["pglof", name, source and shlex.quote(source), spelled(**arguments)]
        return " ".join(filter(None, words))
    listed = [source and literal(source), spelled(**arguments)]
    return f"lof_{name}({', '.join(filter(None, listed))})"


def as_sql(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        # ARRAY[] would need a cast.
        return f"ARRAY[{', '.join(map(as_sql, value))}]" if value else "'{}'"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return f"$${value}$$" if "'" in value and "$" not in value else literal(value)
    return repr(value)


def spoken_pair(first: float, second: float) -> tuple[str, str]:
    """Two numbers as a sentence gives them: short, but with the digits that tell them apart."""
    for digits in (6, 9, 12):
        pair = _spoken(first, digits), _spoken(second, digits)
        if pair[0] != pair[1]:
            return pair
    return _spoken(first, 6), _spoken(second, 6)


def _spoken(number: float, digits: int) -> str:
    is_whole = 10 ** (digits - 1) <= abs(number) < 1e15
    return f"{number:,.0f}" if is_whole else f"{number + 0.0:,.{digits}g}"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _as_flag(name: str, value: Any) -> str:
    if value is True:
        return flag(name)
    if isinstance(value, (list, tuple)):
        value = ",".join(map(_as_list_item, map(str, value)))
    return f"{flag(name)} {shlex.quote(str(value))}"


def _as_list_item(text: str) -> str:
    """The command line reads a list as a line of CSV, and skips a space after each comma."""
    return '"' + text.replace('"', '""') + '"' if re.search('^ |[,"]', text) else text
