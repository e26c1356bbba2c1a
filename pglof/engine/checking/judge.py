"""Score rows for a check, against themselves or against a baseline, and gather the evidence."""

from __future__ import annotations

from pglof.engine import pipeline
from pglof.engine.checking.atlas import without_null_island
from pglof.engine.checking.evidence import Evidence, RegionColumns, TrustedRows
from pglof.engine.pipeline import Dataset
from pglof.engine.runtime.kernels import Ints
from pglof.engine.scoring.baseline import Baseline, predict
from pglof.engine.scoring.diagnosis import Listener, notice_misread
from pglof.engine.scoring.model import Model
from pglof.engine.scoring.values import ValueModel
from pglof.engine.settings import Settings


def fit_for_check(rows: Dataset, settings: Settings, listener: Listener | None = None) -> Model:
    scorable = rows._replace(coordinates=without_null_island(settings.metric, rows.coordinates))
    return pipeline.fit(scorable, settings, listener, must_score=False, warns=False)


def against_themselves(
    model: Model, rows: Dataset, claims: list[Ints], columns: RegionColumns
) -> Evidence:
    """`model` is `fit_for_check` of the rows."""
    scores, values = Model.row_scores(model), model.rows if isinstance(model, ValueModel) else None
    return Evidence(model, rows.coordinates, rows.groups, claims, scores, columns, values=values)


def against_baseline(
    baseline: Baseline,
    trusted: TrustedRows,
    rows: Dataset,
    claims: list[Ints],
    columns: RegionColumns,
    listener: Listener | None = None,
) -> Evidence:
    metric = baseline.fitted.settings.metric
    if listener is not None:
        notice_misread(rows.coordinates, metric, rows.name, rows.advisor, listener)
    scorable = without_null_island(metric, rows.coordinates)
    scores, known = predict(baseline, scorable, rows.groups)
    values = None
    if isinstance(baseline, ValueModel) and rows.values is not None:
        values = baseline.compare(scorable, rows.values, rows.groups)
    return Evidence(
        baseline, rows.coordinates, rows.groups, claims, scores, columns, trusted, known, values
    )
