"""Run a call that SQL or a client has made."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from typing import Any

from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Result, bounded
from pglof.engine.runtime.resources import MemoryLimitError, released
from pglof.spec import calls

# Each call's module in this package, and its function there. A new connection pays for whatever it
# imports, so a module is imported only when its call is made.
_FUNCTIONS: dict[type[calls.Call], tuple[str, str]] = {
    calls.Scores: ("scores", "scores"),
    calls.Neighbors: ("scores", "neighbors"),
    calls.Explain: ("explain", "explain"),
    calls.Predict: ("predict", "predict"),
    calls.PredictAll: ("predict", "predict_all"),
    calls.Tune: ("tune", "tune"),
    calls.Check: ("check", "check"),
    calls.CheckRows: ("check", "check_rows"),
    calls.Assert: ("check", "assert_clean"),
    calls.Track: ("track", "track"),
    calls.Refresh: ("refresh", "refresh"),
}


def run(db: Connection, call: calls.Call) -> Result:
    """The call's relations are OIDs."""
    # What nobody asked for is given up, rather than the whole call.
    extras = [name for name in ("with_name", "with_row") if getattr(call, name, False)]
    spared: dict[str, Any] = dict.fromkeys(extras, False)
    try:
        with released():
            return _run(db, call)
    except MemoryLimitError:
        if not spared:
            raise
    result = _run(db, replace(call, **spared))
    db.notice("the source's other columns are left out, to keep within the memory limit")
    return result


def _run(db: Connection, call: calls.Call) -> Result:
    module, function = _FUNCTIONS[type(call)]
    result: Result = getattr(import_module(f"{__package__}.{module}"), function)(db, call)
    return result if isinstance(result, list) else bounded(result)
