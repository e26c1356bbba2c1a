"""Run a call that SQL or a client has made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pglof.database.calls import check, explain, predict, refresh, scores, track, tune
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Result, bounded
from pglof.spec import calls

_FUNCTIONS: dict[type[calls.Call], Callable[[Connection, Any], Result]] = {
    calls.Scores: scores.scores,
    calls.Neighbors: scores.neighbors,
    calls.Explain: explain.explain,
    calls.Predict: predict.predict,
    calls.PredictAll: predict.predict_all,
    calls.Tune: tune.tune,
    calls.Check: check.check,
    calls.Assert: check.assert_clean,
    calls.Track: track.track,
    calls.Refresh: refresh.refresh,
}


def run(db: Connection, call: calls.Call) -> Result:
    """The call's relations are OIDs."""
    result = _FUNCTIONS[type(call)](db, call)
    return result if isinstance(result, list) else bounded(result)
