"""Gather all that a report shows, as values that JSON can hold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import numpy as np

from pglof.database.calls.overview import Overview
from pglof.database.scored.scored_source import Picked
from pglof.report.details import explain
from pglof.report.histogram import histogram
from pglof.report.projection import Projection
from pglof.spec.options import Options
from pglof.spec.wording import as_sql

HIGHEST = 10_000
SAMPLE = 30_000
UNSCORED = 100
TOP = 300
# A source as small as this has every row explained.
SMALL = 2000
LETTERS = 120
# The most coordinates to read, and the most list entries to hold. Explaining a row takes k * k.
_COORDINATES = 10_000_000
_LIST_ENTRIES = 10_000_000

Contents = dict[str, Any]


def gather(overview: Overview, name: str, asked: Options, top: int | None) -> Contents:
    source, found = overview.source, overview.scored
    settings, totals, names = source.settings, found.totals, source.coordinates.axis_names
    share = min(1, _COORDINATES / (len(names) * (HIGHEST + SAMPLE)))
    highest, sample = found.highest_and_sample(int(share * HIGHEST), int(share * SAMPLE))
    unscored = found.unscored(UNSCORED)
    examples = np.concatenate([highest.coordinates, sample.coordinates])
    projection = Projection(overview, examples)

    def columns(rows: Picked) -> dict[str, list[Any]]:
        return {
            "keys": [_shortened(key) for key in rows.keys],
            "values": [_numbers(row) for row in projection.values(rows.coordinates).tolist()],
            "drawable": overview.are_usable(rows.coordinates).astype(int).tolist(),
            "lof": _numbers(rows.lof.tolist()),
            "flagged": (rows.lof > overview.cutoffs(rows)).astype(int).tolist(),
            "groups": _group_names(rows),
        }

    def explained(rows: Picked, count: int) -> dict[str, Any]:
        details, neighbors = explain(overview, rows.first(count))
        return {"details": details, "neighbors": columns(neighbors)}

    top = top or (SMALL if totals.rows <= SMALL else TOP)
    top = min(top, _LIST_ENTRIES // (settings.ks[-1] * max(settings.ks[-1], len(names))))
    threshold = settings.threshold
    if settings.contamination is not None:
        limits = overview.cutoffs(highest)
        # Each group has its own cut-off. The line starts at the lowest.
        threshold = float(min(limits[limits < highest.lof], default=threshold))
    ks = sorted({*overview.ks(highest).tolist()}) if settings.adapts_k else []
    ks = ks or list(settings.ks)
    return {
        "source": name,
        "origin": overview.source_in_sql,
        "written": f"{datetime.now(timezone.utc):%Y-%m-%d %H:%M} UTC",
        "options": {
            "k": f"{ks[0]} to {ks[-1]}" if len(ks) > 1 else ks[0],
            **replace(source.options, k=None, k_max=None).given(),
        },
        "arguments": "".join(f", {key} => {as_sql(value)}" for key, value in asked.given().items()),
        "key": ", ".join(column.name for column in source.key.columns),
        "partition": ", ".join(column.name for column in source.partition),
        "probability": settings.method.is_probability,
        "threshold": threshold,
        "contamination": settings.contamination,
        "totals": {"rows": totals.rows, "scored": totals.scored, "outliers": totals.outliers},
        "freshness": found.freshness and found.freshness._asdict(),
        "projection": projection.describe(),
        "histogram": histogram(found, threshold, settings.method.is_probability),
        "highest": {"rows": columns(highest), **explained(highest, top)},
        "unscored": {"rows": columns(unscored), **explained(unscored, UNSCORED)},
        "sample": {"rows": columns(sample), "details": []},
    }


def halve(contents: Contents) -> None:
    """Keep the first half of the scored rows and of their details, to make a smaller file."""
    for section in (contents["highest"], contents["sample"]):
        for values in (*section["rows"].values(), section["details"]):
            del values[(len(values) + 1) // 2 :]
    highest = contents["highest"]
    kept = sorted({at for each in highest["details"] for at in each["neighbors"]})
    places = {at: place for place, at in enumerate(kept)}
    for each in highest["details"]:
        each["neighbors"] = [places[at] for at in each["neighbors"]]
    for values in highest["neighbors"].values():
        values[:] = [values[at] for at in kept] if values else []


def _group_names(rows: Picked) -> list[str]:
    """Nothing, where there are no partition columns."""
    texts = zip(*(column[rows.groups] for column in rows.labels), strict=True)
    return [_shortened(", ".join(map(_shortened, parts))) for parts in texts]


def _shortened(text: str | None) -> str:
    if text is None:
        return "NULL"
    return text if len(text) <= LETTERS else text[: LETTERS - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _numbers(values: Sequence[float]) -> list[float | str]:
    """JSON has no NaN or infinity, so they go as the texts that JavaScript's Number() reads."""
    names = {math.inf: "Infinity", -math.inf: "-Infinity"}
    return [value if math.isfinite(value) else names.get(value, "NaN") for value in values]
