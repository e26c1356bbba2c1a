"""The rules of every check, which need only the row itself."""

from __future__ import annotations

import numpy as np

from pglof.engine.checking import repairs
from pglof.engine.checking.atlas import at_null_island
from pglof.engine.checking.failures import Finding, Rule
from pglof.engine.metrics import MISSING, NO_VALUE, OUT_OF_RANGE, Causes, Metric
from pglof.engine.runtime.kernels import Floats, Mask


def basic_rules(
    metric: Metric, coordinates: Floats, cause: Causes, needed: str | None
) -> dict[str, Rule]:
    """`needed` is the column that a row with the cause NO_VALUE lacks a value in.

    A row at (0, 0) may have any cause, since it is kept from being anybody's neighbour.
    """
    zeros = at_null_island(metric, coordinates)

    def missing(is_open: Mask) -> list[Finding]:
        hints = {
            MISSING: "a coordinate is NULL, empty or not a number",
            NO_VALUE: f"its {needed} is NULL, empty or unusable",
        }
        return [Finding.alike(is_open & ~zeros & (cause == why), hints[why]) for why in hints]

    def out_of_range(is_open: Mask) -> list[Finding]:
        fits = is_open & (cause == OUT_OF_RANGE)
        if not metric.is_geographic:
            return [Finding.alike(fits, metric.valid_range)]
        # Here the evidence for a swap is that the values are impossible in any other order.
        rows = np.flatnonzero(fits)
        swapped = np.ascontiguousarray(coordinates[rows, ::-1])
        is_valid = metric.embed(swapped)[1] != OUT_OF_RANGE
        rows, swapped = rows[is_valid], swapped[is_valid]
        fits[rows] = False
        hints = repair_hints([repairs.SWAP] * len(rows), swapped)
        return [Finding(rows, hints, swapped), Finding.alike(fits, metric.valid_range)]

    def null_island(is_open: Mask) -> list[Finding]:
        return [Finding.alike(is_open & zeros, "(0, 0) is what many geocoders give when they fail")]

    return {"missing": missing, "out_of_range": out_of_range, "null_island": null_island}


def repair_hints(names: list[str], coordinates: Floats) -> list[str]:
    triples = zip(names, *coordinates.T.tolist(), strict=True)
    return [f"{name}: ({latitude:.15g}, {longitude:.15g})" for name, latitude, longitude in triples]
