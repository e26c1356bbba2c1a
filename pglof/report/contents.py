"""Gather all that a report shows, as values that JSON can hold."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import numpy as np

from pglof.database.reviewing import statements
from pglof.database.reviewing.choosing import choose
from pglof.database.reviewing.explaining import explained
from pglof.database.reviewing.review import Review
from pglof.report import entries
from pglof.report.counts import counts
from pglof.report.details import detail
from pglof.report.projection import Projection
from pglof.spec.problems import PROBLEMS

# The most numbers that explaining may go through: k points for each row.
_EXPLAINED_NUMBERS = 10_000_000

Contents = dict[str, Any]


def gather(review: Review, name: str, top: int, share: float) -> Contents:
    """A `share` under 1 makes for fewer rows."""
    ledger, call = review.ledger, review.call
    source, count = ledger.source, len(ledger.lof)
    names = source.coordinates.axis_names
    top = min(top, _EXPLAINED_NUMBERS // (max(review.ks, default=1) * len(names)))
    choice = choose(ledger, top, share)
    found, outsiders = explained(ledger, choice.explained, call.baseline is not None)
    wanted = np.unique(np.concatenate([choice.rows, *(each.neighbors for each in found)]))
    places = wanted[(wanted >= 0) & (wanted < count)]
    every_place = np.append(places, count + np.arange(len(outsiders.keys) if outsiders else 0))

    projection, facets = Projection(review, choice.rows), ledger.facets
    held = [np.unique(facet.codes[places], return_inverse=True) for facet in facets]
    return {
        "source": name,
        # The page keeps its marks under this.
        "home": [review.database, source.relation.sql],
        "written": f"{datetime.now(timezone.utc):%Y-%m-%d %H:%M} UTC",
        "warnings": review.warnings,
        "options": _options(review),
        "key": ", ".join(column.name for column in source.key.columns),
        "texts": [column.name for column in ledger.shown.columns],
        "isNamed": ledger.shown.name is not None,
        "isGrouped": bool(source.partition),
        "facets": [
            {"name": facet.name, "values": facet.spell(codes)}
            for facet, (codes, _) in zip(facets, held, strict=True)
        ],
        "scoring": _scoring(review),
        "problems": PROBLEMS if ledger.failures else None,
        "hasBaseline": call.baseline is not None,
        "projection": projection.describe(),
        "settling": statements.settling(ledger, call),
        "explaining": statements.explaining(ledger, call, review.view),
        **counts(ledger, [codes for codes, _ in held]),
        "rows": entries.of_rows(ledger, places, projection, [which for _, which in held]),
        "outsiders": entries.of_outsiders(outsiders, projection),
        "failures": entries.of_failures(ledger, places),
        "details": [detail(each, every_place, names) for each in found],
    }


def _options(review: Review) -> dict[str, Any]:
    ks, call = review.ks, review.call
    options = {
        "k": f"{ks[0]} to {ks[-1]}" if len(ks) > 1 else next(iter(ks), None),
        **replace(review.ledger.source.options, k=None, k_max=None).given(),
        "query": call.query and textwrap.shorten(call.query, 300),
        "time_column": call.time_column,
        "max_speed": call.max_speed,
        "ignore": call.ignore,
        "baseline": review.name_of(call.baseline),
        "accepted": review.name_of(call.accepted),
    }
    return {name: value for name, value in options.items() if value is not None}


def _scoring(review: Review) -> dict[str, Any] | None:
    settings = review.ledger.settings
    if settings is None:
        return None
    return {
        "threshold": settings.threshold,
        "contamination": settings.contamination,
        "isProbability": settings.method.is_probability,
        "hasReach": settings.method.name == "lof" and not settings.value_column,
    }
