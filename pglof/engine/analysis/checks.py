"""The data-quality rules: each row's first problem, and a hint for mending it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from pglof.engine.analysis.repairs import as_pair, repair_hints
from pglof.engine.metrics import MISSING, OUT_OF_RANGE, SCORABLE
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.scoring.baseline import Baseline, RowScores
from pglof.engine.search.locations import find_locations
from pglof.engine.settings import Settings
from pglof.spec.problems import PROBLEMS

# This many new rows at one location are a pile.
PILE = 10


class Evidence(NamedTuple):
    """The rows to judge, with their scores against a baseline, which may be the rows themselves."""

    baseline: Baseline
    coordinates: Floats
    groups: Index
    scores: RowScores
    # Which rows lie at a location of the baseline. None if the baseline is the rows themselves.
    known: Mask | None = None

    @property
    def settings(self) -> Settings:
        return self.baseline.fitted.settings


class Finding(NamedTuple):
    """The rows that a rule fits, and the hint for any one of them."""

    fits: Mask
    hint: Callable[[int], str]


class Failures(NamedTuple):
    """Failing rows: the worst score first, and those with none last."""

    rows: Ints
    problems: Ints  # Places in PROBLEMS.
    lof: Floats
    hints: list[str]


def check(evidence: Evidence, ignore: Collection[str] = ()) -> Failures:
    """Give each row the first problem that fits it. If that one is ignored, the row passes."""
    findings = {
        at: finding
        for at, problem in enumerate(PROBLEMS)
        if (finding := RULES[problem](evidence)) is not None
    }
    rows = np.flatnonzero(np.logical_or.reduce([finding.fits for finding in findings.values()]))
    first = np.array([finding.fits[rows] for finding in findings.values()]).argmax(axis=0)
    problems = np.array(list(findings))[first]
    kept = ~np.isin(problems, [PROBLEMS.index(name) for name in ignore])
    order = np.argsort(-evidence.scores.lof[rows[kept]], kind="stable")
    rows, problems = rows[kept][order], problems[kept][order]
    pairs = zip(rows.tolist(), problems.tolist(), strict=True)
    hints = [findings[problem].hint(row) for row, problem in pairs]
    return Failures(rows, problems, evidence.scores.lof[rows], hints)


def _missing(evidence: Evidence) -> Finding:
    hint = "a coordinate is NULL, empty or not a number"
    return Finding(evidence.scores.cause == MISSING, lambda _: hint)


def _out_of_range(evidence: Evidence) -> Finding:
    metric, fits = evidence.settings.metric, evidence.scores.cause == OUT_OF_RANGE

    def hint(row: int) -> str:
        point = evidence.coordinates[row]
        if metric.is_geographic and abs(point[1]) <= 90 and -180 <= point[0] <= 360:
            return f"swap latitude and longitude: {as_pair(point[::-1])}"
        return metric.valid_range

    return Finding(fits, hint)


def _null_island(evidence: Evidence) -> Finding | None:
    if not evidence.settings.metric.is_geographic:
        return None
    latitude, longitude = evidence.coordinates.T
    hint = "(0, 0) is what many geocoders give when they fail"
    return Finding((latitude == 0) & (longitude == 0), lambda _: hint)


def _too_few_points(evidence: Evidence) -> Finding:
    scores = evidence.scores
    hint = f"its group has too few locations for k = {evidence.settings.ks[-1]}"
    return Finding((scores.cause == SCORABLE) & np.isnan(scores.lof), lambda _: hint)


def _misplaced(evidence: Evidence) -> Finding | None:
    if not evidence.settings.metric.is_geographic:
        return None
    hints = repair_hints(evidence.baseline, evidence.coordinates, evidence.groups, evidence.scores)
    fits = np.zeros(len(evidence.groups), np.bool_)
    fits[list(hints)] = True
    return Finding(fits, hints.__getitem__)


def _outlier(evidence: Evidence) -> Finding:
    hint = "it lies far from its neighbours, given how close together they are"
    return Finding(evidence.scores.is_outlier, lambda _: hint)


def _pile(evidence: Evidence) -> Finding | None:
    if evidence.known is None:
        return None
    points, cause = evidence.settings.metric.embed(evidence.coordinates)
    found = find_locations(points, evidence.groups, (cause == SCORABLE) & ~evidence.known)
    copies = np.append(found.copies, 0)[found.of_row]

    def hint(row: int) -> str:
        return f"{copies[row]:,} rows share a location that the baseline lacks: a default value?"

    return Finding(copies >= PILE, hint)


# The rule for each of PROBLEMS. It gives None where it does not apply to the rows at all.
RULES: dict[str, Callable[[Evidence], Finding | None]] = {
    "missing": _missing,
    "out_of_range": _out_of_range,
    "null_island": _null_island,
    "too_few_points": _too_few_points,
    "misplaced": _misplaced,
    "outlier": _outlier,
    "pile": _pile,
}
