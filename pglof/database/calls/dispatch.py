"""The calls by name, as sql/ and the client make them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

from pglof.database.calls import analysis, check, scores, track
from pglof.database.tracking import refresh
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Batch, bounded
from pglof.spec.options import Options

Result = Iterator[Batch] | analysis.Answer

_CALLS: dict[str, Callable[..., Result]] = {
    "scores": scores.scores,
    "neighbors": scores.neighbors,
    "tune": analysis.tune,
    "predict": analysis.predict,
    "predict_all": analysis.predict_all,
    "explain": analysis.explain,
    "check": check.check,
    "assert": check.assert_clean,
    "track": track.track,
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
