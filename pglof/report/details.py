"""What a click on a row shows: its explanation, its neighbours, and what lof_check says of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from pglof.database.calls.analysis import axis_names
from pglof.database.calls.baselines import Baseline
from pglof.database.calls.survey import Picked
from pglof.engine.analysis import checks, explanation
from pglof.engine.metrics import SCORABLE, embed
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring.baseline import Reference, RowScores, for_rows, place
from pglof.spec.options import PROBLEMS

NEIGHBORS = 50
CONTRIBUTIONS = 6


def explain(baseline: Baseline, rows: Picked) -> tuple[list[dict[str, Any]], Ints]:
    """Each row's details, and the locations that their `neighbors` are places in."""
    reference, places = baseline.reference(rows.labels)
    groups = places[rows.groups]
    found = explanation.explain(reference, rows.coordinates, groups)
    listed = [each.locations[:NEIGHBORS] for each in found]
    locations = np.unique(np.concatenate([np.empty(0, np.int64), *listed]))
    names = axis_names(baseline.source)
    details: list[dict[str, Any]] = [
        {
            "summary": each.summary,
            "neighbors": np.searchsorted(locations, nearest).tolist(),
            "distances": [float(f"{d:.4g}") for d in each.distances[:NEIGHBORS]],
            "copies": each.copies[:NEIGHBORS].tolist(),
            "unlisted": len(each.locations) - len(nearest),
            "contributions": _contributions(names, each.shares),
        }
        for each, nearest in zip(found, listed, strict=True)
    ]
    scores = _as_a_check_scores(baseline, reference, rows, groups)
    failures = checks.check(reference, rows.coordinates, groups, scores, None, set())
    for row, problem, hint in zip(failures.rows, failures.problems, failures.hints, strict=True):
        details[row].update(problem=PROBLEMS[problem], hint=hint)
    return details, locations


def _contributions(names: list[str], shares: Floats | None) -> list[tuple[str, float]]:
    if shares is None or len(shares) == 1:
        return []
    largest = np.argsort(-shares, kind="stable")[:CONTRIBUTIONS]
    return [(names[at], round(float(shares[at]), 3)) for at in largest]


def _as_a_check_scores(
    baseline: Baseline, reference: Reference, rows: Picked, groups: Index
) -> RowScores:
    """The rows' stages, flagged by a check's stricter rule."""
    strict = baseline.source.options.settings(strict=True)
    points, cause = embed(rows.coordinates, strict.spherical)
    usable = np.flatnonzero(cause == SCORABLE)
    placed = place(reference, points[usable], groups[usable], new=False)
    cutoffs = reference.fitted.cutoffs[groups[usable]]
    if strict.contamination is None:
        cutoffs = np.full(len(usable), strict.threshold)
    entry = np.full(len(cause), -1)
    entry[usable] = np.arange(len(usable))
    return for_rows(placed.scores, cutoffs, entry, cause)
