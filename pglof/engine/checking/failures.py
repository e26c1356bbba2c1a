"""Apply rules in the order of their problems, and list the rows that fail."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import stacked
from pglof.engine.runtime.kernels import Floats, Ints, Mask
from pglof.engine.runtime.resources import resources
from pglof.spec.problems import PROBLEMS


class Finding(NamedTuple):
    """Rows that a rule fits, each with its hint, and perhaps its repair."""

    rows: Ints
    hints: list[str]
    repairs: Floats | None = None
    depth: int = 0  # How many levels of regions it takes to name the one that they are far from.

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
    depths: Ints

    def only(self, some: Ints | Mask) -> Failures:
        return Failures._make(column[some] for column in self)


# It is given the rows that no earlier rule has fitted. Its findings hold only those, each row once.
Rule = Callable[[Mask], list[Finding]]


def collect(
    rules: Mapping[str, Rule], lof: Floats, ignore: Collection[str], passed: Mask | None
) -> Failures:
    """Give each row the first problem that fits it. If that one is ignored, the row passes."""
    is_open = np.ones(len(lof), np.bool_) if passed is None else ~passed
    nothing = np.empty(0, np.int64)
    found = [(nothing, nothing, np.empty(0, object), np.empty((0, 2)), nothing)]
    for place, problem in enumerate(PROBLEMS):
        for rows, hints, mended, depth in rules[problem](is_open) if problem in rules else ():
            is_open[rows] = False
            if problem not in ignore:
                resources().plan(120 * len(rows), "listing the rows that fail")
                mended = np.full((len(rows), 2), np.nan) if mended is None else mended
                problems, depths = np.full(len(rows), place), np.full(len(rows), depth)
                found.append((rows, problems, np.array(hints, object), mended, depths))
    rows, problems, texts, mended, depths = stacked(found)
    failures = Failures(rows, problems, lof[rows], texts, mended, depths)
    return failures.only(np.lexsort((rows, -failures.lof)))
