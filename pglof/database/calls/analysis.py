"""lof_tune, lof_predict, lof_predict_all and lof_explain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pglof.database.calls.baselines import (
    Baseline,
    baseline_options,
    open_baseline,
    open_candidates,
    refuse_other_length,
)
from pglof.database.source.source import Rows, Source
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Batch, scored_rows
from pglof.engine.analysis import explanation, tuning
from pglof.engine.runtime.kernels import Floats, Index, Mask
from pglof.engine.scoring import baseline as reference
from pglof.engine.scoring import diagnosis
from pglof.spec.errors import LofError
from pglof.spec.options import MAX_GRID, MAX_K, Options

Answer = list[dict[str, Any]]


def tune(
    db: Connection,
    options: Options,
    source: int | None,
    ks: Sequence[int] | None = None,
    contaminations: Sequence[float] | None = None,
) -> Answer:
    opened = open_source(db, source, options)
    # A tracked view's own k and flags are what tuning replaces; the caller's are a mistake.
    chosen = ("k", "k_max", "threshold", "contamination")
    given = replace(opened.options, **{name: getattr(options, name) for name in chosen})
    grid = sorted(k for k in ks or () if isinstance(k, int) and 0 < k <= MAX_K)[:MAX_GRID]
    rows = opened.read([], replace(opened.settings, ks=tuple(grid or tuning.KS)))
    table = (rows.coordinates, rows.groups, rows.group_count)
    found = tuning.tune(*table, given, ks, contaminations, opened.label, db)
    return [entry._asdict() for entry in found]


def predict(
    db: Connection,
    options: Options,
    source: int | None,
    point: Sequence[Any] | None,
    partition: Sequence[str | None] | None = None,
) -> Answer:
    baseline = open_baseline(db, source, options)
    columns = baseline.source.partition
    if len(partition or ()) != len(columns):
        raise LofError(
            f"partition has {len(partition or ())} values, but partition_by has {len(columns)}",
            "Pass the point's value for each column of partition_by.",
        )
    if point is None:
        return [{"lof": None}]
    coordinates = np.array([point], float)
    if coordinates.ndim != 2:
        raise LofError("point must be a flat array", "lof_predict_all() scores many points.")
    labels = [np.array([value], object) for value in partition or ()]
    rows = Rows(coordinates, np.zeros(1, np.int32), labels, [], {})
    scores = predict_rows(baseline, rows, "point")[0]
    diagnosis.report_unscored(scores, "the new points", db)
    return [{"lof": float(scores.lof[0])}]


def predict_all(
    db: Connection, options: Options, source: int | None, candidates: int | None
) -> Iterator[Batch]:
    baseline = open_baseline(db, source, baseline_options(db, source, candidates, options))
    new = open_candidates(db, candidates, baseline.source, options)
    rows = new.read_keyed()
    diagnosis.refuse_swapped(rows.coordinates, new.settings, new.label)
    scores = predict_rows(baseline, rows, new.label)[0]
    diagnosis.report_unscored(scores, new.label, db)
    return scored_rows(rows.columns[0], scores, None)


def predict_rows(
    baseline: Baseline, rows: Rows, name: str
) -> tuple[reference.RowScores, Mask, reference.Reference, Index]:
    """Scores, which rows lie at known locations, the reference, and each row's group in it."""
    dimensions = baseline.source.coordinates.dimensions
    if np.isnan(rows.coordinates).all() and name != "point":
        rows.coordinates = np.full((len(rows.groups), dimensions), np.nan)
    refuse_other_length(rows.coordinates.shape[1], name, baseline.source, dimensions)
    known, places = baseline.reference(rows.labels)
    groups = places[rows.groups]
    return *reference.predict(known, rows.coordinates, groups), known, groups


def explain(db: Connection, options: Options, source: int | None, key: str | None) -> Answer:
    baseline = open_baseline(db, source, options, named=True)
    coordinates, labels = baseline.row(key)
    return explain_rows(baseline, coordinates, *baseline.reference(labels))


def explain_rows(
    baseline: Baseline, coordinates: Floats, known: reference.Reference, groups: Index
) -> Answer:
    """lof_explain's columns for rows of the baseline."""
    found = explanation.explain(known, coordinates, groups)
    everyone = np.concatenate([np.empty(0, np.int64), *(each.locations for each in found)])
    names = iter(baseline.names(everyone))
    return [
        {
            "lof": each.lof,
            "summary": each.summary,
            "neighbors": [
                {"key": next(names), "distance": distance, "copies": copies, "lof": lof}
                for distance, copies, lof in zip(
                    each.distances.tolist(), each.copies.tolist(), each.scores.tolist(), strict=True
                )
            ],
            "contributions": None
            if each.shares is None
            else dict(zip(axis_names(baseline.source), each.shares.tolist(), strict=True)),
        }
        for each in found
    ]


def axis_names(source: Source) -> list[str]:
    columns, dimensions = source.coordinates.columns, source.coordinates.dimensions
    if len(columns) == dimensions:
        return [column.name for column in columns]
    if len(source.coordinates.fields) == 2:
        return [f"{columns[0].name}.{axis}" for axis in "xy"]
    return [f"{columns[0].name}[{at}]" for at in range(1, dimensions + 1)]
