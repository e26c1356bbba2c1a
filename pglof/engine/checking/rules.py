"""The data-quality rules for places and their values: a hint for each, and any repair."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from pglof.engine.checking import repairs
from pglof.engine.checking.basic_rules import basic_rules, repair_hints
from pglof.engine.checking.evidence import FALLBACK_REGIONS, Evidence
from pglof.engine.checking.exiles import Exiles, find_exiles
from pglof.engine.checking.failures import Failures, Finding, collect
from pglof.engine.checking.thin_lines import are_cut_off
from pglof.engine.metrics import with_signed_longitudes
from pglof.engine.runtime.kernels import Ints, Mask
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.values import compared_with_median
from pglof.engine.search.locations import find_locations

# This many new rows at one location are a pile.
PILE = 10
# A geocoder that fails can leave noise about (0, 0), within so many degrees on each axis.
_NEAR_ZERO = 1.5


def check(evidence: Evidence, ignore: Collection[str] = (), passed: Mask | None = None) -> Failures:
    """The rows that a person has `passed` are not judged."""
    rules = {problem: partial(rule, evidence) for problem, rule in RULES.items()}
    settings, scores = evidence.settings, (evidence.values or evidence).scores
    basic = basic_rules(settings.metric, evidence.coordinates, scores.cause, settings.value_column)
    return collect({**basic, **rules}, scores.lof, ignore, passed)


def _too_few_points(evidence: Evidence, is_open: Mask) -> list[Finding]:
    return [Finding.alike(is_open & np.isnan(evidence.scores.lof), evidence.settings.too_few)]


def _misplaced(evidence: Evidence, is_open: Mask) -> list[Finding]:
    if not (evidence.settings.metric.is_geographic and is_open.any()):
        return []
    rows, kinds, coordinates = repairs.find_repairs(evidence, is_open)
    each = repair_hints([repairs.NAMES[kind] for kind in kinds.tolist()], coordinates)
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
    for depth, bodies in enumerate(evidence.region_bodies, 1):
        exiles = find_exiles(bodies, asked)
        # A row that is far from every region is better called an outlier, if it is one.
        lonely = np.flatnonzero(~exiles.is_among)
        fits = np.ones(len(exiles.rows), np.bool_)
        fits[lonely] = ~_are_outliers(evidence, exiles.rows[lonely] - first)
        exiles = exiles.only(fits)
        if len(exiles.rows) and bodies.level.column is not None:
            hints = _exile_hints(evidence, bodies.level.column, exiles)
            findings.append(Finding(exiles.rows - first, hints, depth=depth))
            asked[exiles.rows] = False
    return findings


def _outlier(evidence: Evidence, is_open: Mask) -> list[Finding]:
    if evidence.values:
        odd, name = (
            is_open & evidence.values.scores.is_outlier,
            evidence.settings.value_column or "",
        )
        resources().plan(150 * int(odd.sum()), "writing a hint for each odd value")
        pairs = zip(
            evidence.values.values[odd].tolist(), evidence.values.medians[odd].tolist(), strict=True
        )
        hints = [compared_with_median(name, value, median) for value, median in pairs]
        return [*_zeroed(evidence, is_open & ~odd), Finding(np.flatnonzero(odd), hints)]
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


# The rules for places, beside the basic ones.
RULES: dict[str, Callable[[Evidence, Mask], list[Finding]]] = {
    "too_few_points": _too_few_points,
    "misplaced": _misplaced,
    "wrong_region": _wrong_region,
    "outlier": _outlier,
    "pile": _pile,
}


def _are_outliers(evidence: Evidence, rows: Ints) -> Mask:
    """Whether these rows are outliers by their places. In a check of values, none is."""
    fits: Mask = evidence.scores.is_outlier[rows] & (evidence.values is None)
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
