"""The data-quality rules: each row's first problem, and a hint for mending it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import LARGEST, MISSING, OUT_OF_RANGE, SCORABLE, embed
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import in_portions, resources
from pglof.engine.scoring.baseline import Reference, RowScores, in_portion_order, predict
from pglof.engine.search.locations import find_locations
from pglof.spec.errors import LofError
from pglof.spec.options import PROBLEMS, Settings

PILE = 10
# A repair must bring a score from over SUSPECT to at most that, and neighbours this much nearer.
SUSPECT = 2.0
NEARER = 5.0
# A trial's coordinates and scores. Its search then goes in portions of its own.
_TRIAL_BYTES = 250
_HINT_BYTES = 250  # A hint's text, and its place in a dictionary.
_REPAIRS = {
    "swap latitude and longitude": (True, 1, 1),
    "flip the sign of latitude": (False, -1, 1),
    "flip the sign of longitude": (False, 1, -1),
    "flip both signs": (False, -1, -1),
}


class Failures(NamedTuple):
    """Failing rows: the worst score first, and those with none last."""

    rows: Ints
    problems: Ints  # Places in PROBLEMS.
    lof: Floats
    hints: list[str]


def ignored_problems(ignore: Sequence[str] | None) -> set[str]:
    names = {str(name).strip().lower() for name in ignore or ()}
    if unknown := sorted(names - set(PROBLEMS)):
        raise LofError(f'unknown problem "{unknown[0]}"', f"Pass any of: {', '.join(PROBLEMS)}.")
    return names


def check(
    reference: Reference,
    coordinates: Floats,
    groups: Index,
    scores: RowScores,
    known: Mask | None,
    ignore: set[str],
) -> Failures:
    """Judge scored rows. `known` says which lie at a baseline's locations, if there is one."""
    settings = reference.fitted.settings
    none = np.zeros(len(coordinates), np.bool_)
    scorable = scores.cause == SCORABLE
    repairs = _repairs(reference, coordinates, groups, scores) if settings.spherical else {}
    misplaced = none.copy()
    misplaced[list(repairs)] = True
    piled = np.zeros(len(coordinates), np.int64)
    if known is not None:
        found = find_locations(embed(coordinates, settings.spherical)[0], groups, scorable & ~known)
        piled = np.append(found.copies, 0)[found.of_row]
    fits = (
        scores.cause == MISSING,
        scores.cause == OUT_OF_RANGE,
        (coordinates[:, 0] == 0) & (coordinates[:, 1] == 0) if settings.spherical else none,
        scorable & np.isnan(scores.lof),
        misplaced,
        scores.is_outlier,
        piled >= PILE,
    )
    rows = np.flatnonzero(np.logical_or.reduce(fits))
    problems = np.array([mask[rows] for mask in fits]).argmax(axis=0)
    kept = ~np.isin(problems, [PROBLEMS.index(name) for name in ignore])
    order = np.argsort(-scores.lof[rows[kept]], kind="stable")
    rows, problems = rows[kept][order], problems[kept][order]

    def hint(row: int, problem: str) -> str:
        if problem == "misplaced":
            return repairs[row]
        if problem == "pile":
            return f"{piled[row]:,} rows share a location that the baseline lacks: a default value?"
        if problem == "out_of_range":
            return _range_hint(coordinates[row], settings)
        if problem == "outlier":
            return "it lies far from its neighbours, given how close together they are"
        if problem == "too_few_points":
            return f"its group has too few locations for k = {settings.ks[-1]}"
        if problem == "null_island":
            return "(0, 0) is what many geocoders give when they fail"
        return "a coordinate is NULL, empty or not a number"

    hints = [hint(row, PROBLEMS[at]) for row, at in zip(rows.tolist(), problems, strict=True)]
    return Failures(rows, problems, scores.lof[rows], hints)


def _range_hint(point: Floats, settings: Settings) -> str:
    if not settings.spherical:
        return f"a coordinate is infinite, or past {LARGEST:g}"
    if abs(point[1]) <= 90 and -180 <= point[0] <= 360:
        return f"swap latitude and longitude: {_pair(point[::-1])}"
    return "latitude runs from -90 to 90, and longitude from -180 to 360"


def _repairs(
    reference: Reference, coordinates: Floats, groups: Index, scores: RowScores
) -> dict[int, str]:
    """The hint for each suspect row that some repair makes ordinary."""
    # A probability is never over 2, so LoOP's own flag stands in for that.
    suspect = 0.9 if reference.fitted.settings.method == "loop" else SUSPECT
    rows, each = np.flatnonzero(scores.lof > suspect), len(_REPAIRS) * _TRIAL_BYTES
    if not len(rows):
        return {}
    rows = in_portion_order(reference, coordinates, groups, rows, each)

    def trials(some: slice) -> dict[int, str]:
        return _try_repairs(reference, coordinates, groups, scores, rows[some], suspect)

    hints: dict[int, str] = {}
    for found in in_portions(trials, len(rows), each):
        resources().plan(_HINT_BYTES * len(found), "writing a hint for each misplaced row")
        hints |= found
    return hints


def _try_repairs(
    reference: Reference,
    coordinates: Floats,
    groups: Index,
    scores: RowScores,
    rows: Ints,
    suspect: float,
) -> dict[int, str]:
    given = coordinates[rows]
    # East of 180 is a way to write a negative longitude.
    given[:, 1] = np.where(given[:, 1] > 180, np.round(given[:, 1] - 360, 13), given[:, 1])
    tried = np.stack(
        [(given[:, ::-1] if swap else given) * signs + 0.0 for swap, *signs in _REPAIRS.values()],
        axis=1,
    )
    after = predict(reference, tried.reshape(-1, 2), np.repeat(groups[rows], len(_REPAIRS)))[0]
    k_distance = after.k_distance.reshape(-1, len(_REPAIRS))
    fits = (after.lof.reshape(k_distance.shape) <= suspect) & (
        k_distance <= scores.k_distance[rows, None] / NEARER
    )
    names, hints = list(_REPAIRS), {}
    for at in np.flatnonzero(fits.any(axis=1)):
        best_first = [r for r in np.argsort(k_distance[at], kind="stable") if fits[at, r]]
        hints[int(rows[at])] = "; or ".join(
            f"{names[r]}: {_pair(tried[at, r])}" for r in best_first
        )
    return hints


def _pair(point: Floats) -> str:
    return f"({point[0]:.15g}, {point[1]:.15g})"
