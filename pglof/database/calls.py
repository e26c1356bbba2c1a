"""The calls by name, as sql/ and the client make them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

from pglof.database import analysis, checking, refresh, scoring, tracking
from pglof.database.connection import Connection
from pglof.database.results import Batch, bounded
from pglof.options import Options

Result = Iterator[Batch] | analysis.Answer

_CALLS: dict[str, Callable[..., Result]] = {
    "scores": scoring.scores,
    "neighbors": scoring.neighbors,
    "tune": analysis.tune,
    "predict": analysis.predict,
    "predict_all": analysis.predict_all,
    "explain": analysis.explain,
    "check": checking.check,
    "assert": checking.assert_clean,
    "track": tracking.track,
    "refresh": lambda db, _, **arguments: refresh.refresh(db, **arguments),
}
_OPTIONS = frozenset(option.name for option in fields(Options))

# The limit that the installer set, or a lower one from the setting.
MEMORY_LIMIT = """least(
    (SELECT max_memory FROM pglof.installation),
    pg_size_bytes(nullif(current_setting('pglof.max_memory', true), '')))"""


def run(db: Connection, call: str, arguments: dict[str, Any]) -> Result:
    """Relations are given by OID. A long result comes as batches, and a short one as rows."""
    options = Options(**{name: value for name, value in arguments.items() if name in _OPTIONS})
    rest = {name: value for name, value in arguments.items() if name not in _OPTIONS}
    result = _CALLS[call](db, options, **rest)
    return result if isinstance(result, list) else bounded(result)
