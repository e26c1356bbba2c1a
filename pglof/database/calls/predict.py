"""lof_predict and lof_predict_all."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from pglof.database.calls.carrying import Carried
from pglof.database.calls.scores import score_batches
from pglof.database.scored import candidates
from pglof.database.scored.opening import open_scored
from pglof.database.source.rows import Rows, read_keyed
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Answer, Batch
from pglof.engine import pipeline
from pglof.engine.scoring import diagnosis
from pglof.spec.calls import Predict, PredictAll
from pglof.spec.errors import LofError


def predict(db: Connection, call: Predict) -> Answer:
    trusted = open_scored(db, call.origin, call.options)
    if trusted.source.values:
        raise LofError(
            "a point has no value to compare, so value_column cannot be used with it",
            "lof_predict_all() scores rows, with their values.",
        )
    values, columns = call.partition or (), trusted.source.partition
    if len(values) != len(columns):
        raise LofError(
            f"partition has {len(values)} values, but partition_by has {len(columns)}",
            "Pass the point's value for each column of partition_by.",
        )
    if call.point is None:
        return [{"lof": None}]
    coordinates = np.array([call.point], float)
    if coordinates.ndim != 2:
        raise LofError("point must be a flat array", "lof_predict_all() scores many points.")
    candidates.refuse_other_length(coordinates.shape[1], "point", trusted.source)
    labels = [np.array([value], object) for value in values]
    rows = Rows(coordinates, np.zeros(1, np.int32), labels, [], diagnosis.Advisor())
    scores = pipeline.predict(*candidates.compared(trusted, rows, "the new points"), db)
    return [{"lof": float(scores.lof[0])}]


def predict_all(db: Connection, call: PredictAll) -> Iterator[Batch]:
    options = candidates.baseline_options(db, call.origin, call.candidates, call.options)
    trusted = open_scored(db, call.origin, options)
    new = candidates.open_candidates(db, call.candidates, trusted.source, call.options)
    carried = Carried(new, call)
    keys, rows = read_keyed(new, carried.fields)
    diagnosis.refuse_swapped(rows.coordinates, new.settings.metric, new.label, rows.advisor)
    scores = pipeline.predict(*candidates.compared(trusted, rows, new.label), db)
    return score_batches(keys, scores, partial(carried.of, rows))
