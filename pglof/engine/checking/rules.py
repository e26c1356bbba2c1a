"""The data-quality rules: each row's first problem, a hint, and any repair."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from pglof.engine.checking import repairs
from pglof.engine.checking.atlas import at_null_island
from pglof.engine.checking.evidence import FALLBACK_REGIONS, Evidence
from pglof.engine.checking.exiles import Exiles, find_exiles
from pglof.engine.checking.thin_lines import are_cut_off
from pglof.engine.metrics import MISSING, OUT_OF_RANGE, with_signed_longitudes
from pglof.engine.runtime.indexing import stacked
from pglof.engine.runtime.kernels import Floats, Ints, Mask
from pglof.engine.runtime.resources import resources
from pglof.engine.search.locations import find_locations
from pglof.spec.problems import PROBLEMS

# This many new rows at one location are a pile.
PILE = 10
# A geocoder that fails can leave noise about (0, 0), within so many degrees on each axis.
_NEAR_ZERO = 1.5


class Finding(NamedTuple):
    """Rows that a rule fits, each with its hint, and perhaps its repair."""

    rows: Ints
    hints: list[str]
    repairs: Floats | None = None

    @classmethod
    def alike(cls, fits: Mask, hint: str) -> Finding:
        rows = np.flatnonzero(fits)
        return cls(rows, [hint] * len(rows))


class Failures(NamedTuple):
    """Failing rows: the worst score first, and those with none last."""

    rows: Ints
    problems: Ints  # Places in PROBLEMS.
    lof: Floats
    hints: np.ndarray
    repairs: Floats  # (latitude, longitude), or NaN.


def check(evidence: Evidence, ignore: Collection[str] = (), passed: Mask | None = None) -> Failures:
    """Give each row the first problem that fits it. If that one is ignored, the row passes.

    The rows that a person has `passed` are not judged.
    """
    is_open = np.ones(len(evidence.groups), np.bool_) if passed is None else ~passed
    nothing = np.empty(0, np.int64)
    found = [(nothing, nothing, np.empty(0, object), np.empty((0, 2)))]
    for place, problem in enumerate(PROBLEMS):
        for rows, hints, mended in RULES[problem](evidence, is_open):
            is_open[rows] = False
            if problem not in ignore:
                resources().plan(100 * len(rows), "listing the rows that fail")
                mended = np.full((len(rows), 2), np.nan) if mended is None else mended
                found.append((rows, np.full(len(rows), place), np.array(hints, object), mended))
    rows, problems, texts, mended = stacked(found)
    lof = evidence.scores.lof[rows]
    order = np.lexsort((rows, -lof))
    return Failures(rows[order], problems[order], lof[order], texts[order], mended[order])


def _missing(evidence: Evidence, is_open: Mask) -> list[Finding]:
    hint = "a coordinate is NULL, empty or not a number"
    return [Finding.alike(is_open & (evidence.cause == MISSING), hint)]


def _out_of_range(evidence: Evidence, is_open: Mask) -> list[Finding]:
    metric, fits = evidence.settings.metric, is_open & (evidence.cause == OUT_OF_RANGE)
    if not metric.is_geographic:
        return [Finding.alike(fits, metric.valid_range)]
    # Here the evidence for a swap is that the values are impossible in any other order.
    rows = np.flatnonzero(fits)
    swapped = np.ascontiguousarray(evidence.coordinates[rows, ::-1])
    is_valid = metric.embed(swapped)[1] != OUT_OF_RANGE
    rows, swapped = rows[is_valid], swapped[is_valid]
    fits[rows] = False
    hints = _repair_hints([repairs.SWAP] * len(rows), swapped)
    return [Finding(rows, hints, swapped), Finding.alike(fits, metric.valid_range)]


def _null_island(evidence: Evidence, is_open: Mask) -> list[Finding]:
    fits = is_open & at_null_island(evidence.settings.metric, evidence.coordinates)
    return [Finding.alike(fits, "(0, 0) is what many geocoders give when they fail")]


def _too_few_points(evidence: Evidence, is_open: Mask) -> list[Finding]:
    return [Finding.alike(is_open & np.isnan(evidence.scores.lof), evidence.settings.too_few)]


def _misplaced(evidence: Evidence, is_open: Mask) -> list[Finding]:
    if not (evidence.settings.metric.is_geographic and is_open.any()):
        return []
    rows, kinds, coordinates = repairs.find_repairs(evidence, is_open)
    each = _repair_hints([repairs.NAMES[kind] for kind in kinds.tolist()], coordinates)
    is_best = np.diff(rows, prepend=-1) > 0
    # Going backwards, each lesser repair is joined to the one before it.
    for at in np.flatnonzero(~is_best)[::-1].tolist():
        each[at - 1] += f"; or {each[at]}"
    best = np.flatnonzero(is_best)
    return [Finding(rows[best], [each[at] for at in best.tolist()], coordinates[best])]


def _wrong_region(evidence: Evidence, is_open: Mask) -> list[Finding]:
    if not (evidence.levels and is_open.any()):
        return []
    first, findings = evidence.atlas.first_checked, []
    asked = np.append(np.zeros(first, np.bool_), is_open)
    for bodies in evidence.region_bodies:
        exiles = find_exiles(bodies, asked)
        # A row that is far from every region is better called an outlier, if it is one.
        lonely = np.flatnonzero(~exiles.is_among)
        fits = np.ones(len(exiles.rows), np.bool_)
        fits[lonely] = ~_are_outliers(evidence, exiles.rows[lonely] - first)
        exiles = exiles.only(fits)
        if len(exiles.rows) and bodies.level.column is not None:
            hints = _exile_hints(evidence, bodies.level.column, exiles)
            findings.append(Finding(exiles.rows - first, hints))
            asked[exiles.rows] = False
    return findings


def _outlier(evidence: Evidence, is_open: Mask) -> list[Finding]:
    rows = np.flatnonzero(is_open & evidence.scores.is_outlier)
    fits = np.zeros(len(is_open), np.bool_)
    fits[rows] = _are_outliers(evidence, rows)
    hint = "it lies far from its neighbours, given how close together they are"
    return [*_zeroed(evidence, is_open & ~fits), Finding.alike(fits, hint)]


def _pile(evidence: Evidence, is_open: Mask) -> list[Finding]:
    findings = []
    if evidence.levels:
        claimed = evidence.of_checked(evidence.regions_claimed)
        rows = np.flatnonzero(is_open & (claimed >= FALLBACK_REGIONS))
        name = evidence.columns.names[evidence.levels[-1].column or 0]
        hints = [
            f"the rows at this location claim {count:,} values of {name}: a geocoder's fallback?"
            for count in claimed[rows].tolist()
        ]
        findings.append(Finding(rows, hints))
        is_open = is_open & (claimed < FALLBACK_REGIONS)
    if evidence.known is not None:
        points, groups, _ = evidence.sites
        found = find_locations(points, groups, (groups >= 0) & ~evidence.known)
        copies = np.append(found.copies, 0)[found.of_row]
        rows = np.flatnonzero(is_open & (copies >= PILE))
        hints = [
            f"{count:,} rows share a location that the baseline lacks: a default value?"
            for count in copies[rows].tolist()
        ]
        findings.append(Finding(rows, hints))
    return findings


# The rule for each of PROBLEMS. It is given the rows that no earlier rule has fitted, and its
# findings must hold only those, each row once.
RULES: dict[str, Callable[[Evidence, Mask], list[Finding]]] = {
    "missing": _missing,
    "out_of_range": _out_of_range,
    "null_island": _null_island,
    "too_few_points": _too_few_points,
    "misplaced": _misplaced,
    "wrong_region": _wrong_region,
    "outlier": _outlier,
    "pile": _pile,
}


def _are_outliers(evidence: Evidence, rows: Ints) -> Mask:
    fits: Mask = evidence.scores.is_outlier[rows]
    if evidence.known is not None:
        fits &= ~evidence.known[rows]
    if fits.any():
        fits[fits] = are_cut_off(evidence, rows[fits])
    return fits


def _zeroed(evidence: Evidence, is_open: Mask) -> list[Finding]:
    """Strays that have lost one coordinate, or both. A group of them scores as ordinary rows do."""
    if not evidence.settings.metric.is_geographic:
        return []
    latitudes, longitudes = np.abs(with_signed_longitudes(evidence.coordinates)).T
    is_near = (latitudes <= _NEAR_ZERO) & (longitudes <= _NEAR_ZERO)
    is_open = is_open & (is_near | (latitudes == 0) | (longitudes == 0))
    if evidence.known is not None:
        is_open &= ~evidence.known
    if not is_open.any():
        return []
    every = (evidence.group_bodies, *evidence.region_bodies)
    is_open &= np.logical_or.reduce([evidence.of_checked(bodies.is_stray) for bodies in every])
    kinds = {
        "near (0, 0), where many geocoders put what they cannot find": is_near,
        "at latitude 0, which may stand for a missing value": ~is_near & (latitudes == 0),
        "at longitude 0, which may stand for a missing value": ~is_near & (longitudes == 0),
    }
    return [
        Finding.alike(is_open & fits, f"it lies apart from the rest, {where}")
        for where, fits in kinds.items()
    ]


def _repair_hints(names: list[str], coordinates: Floats) -> list[str]:
    triples = zip(names, *coordinates.T.tolist(), strict=True)
    return [f"{name}: ({latitude:.15g}, {longitude:.15g})" for name, latitude, longitude in triples]


def _exile_hints(evidence: Evidence, column: int, exiles: Exiles) -> list[str]:
    metric, points = evidence.settings.metric, evidence.atlas.points
    resources().plan(250 * len(exiles.rows), "writing a hint for each row in a wrong region")
    here, there = points[exiles.rows], points[exiles.kin]
    distances = ((here - there) ** 2).sum(axis=1)
    metric.from_squares(distances, lambda at: (here[at], there[at]))
    claims = evidence.atlas.claims[column][np.concatenate([exiles.rows, exiles.hosts])]
    values, count = evidence.columns.vocabularies[column].values(claims).tolist(), len(exiles.rows)
    name = evidence.columns.names[column]
    words = np.where(exiles.is_among, "among", "and nearer to").tolist()
    gaps = metric.spoken_each(distances)
    return [
        f"{gap} from the rest of {name} {own}, {word} {other}"
        for gap, own, word, other in zip(gaps, values[:count], words, values[count:], strict=True)
    ]
