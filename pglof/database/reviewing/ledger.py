"""The rows that a report chooses among, with all that is known of each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pglof.database.reviewing.shown import Shown
from pglof.database.scored.scored_source import ScoredSource
from pglof.database.source.key_values import Keys
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.engine.checking.failures import Failures
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.scoring.model import Model
from pglof.engine.search.locations import find_locations
from pglof.engine.settings import Settings
from pglof.engine.tracks.steps import Tracks

# The problem of a row that passes, and the band of one with no score.
NONE = -1


class Facet(NamedTuple):
    """A way to narrow the rows: by their group, or by a column of regions."""

    name: str
    codes: Ints  # Of each row. They are equal where the values are.
    spell: Callable[[Ints], list[str | None]]
    # Each row's group, or its region at this level, numbered from 0. It is -1 where there is none.
    cells: Index


class Tally(NamedTuple):
    """How many of all the source's rows there are of each kind."""

    # A row for each kind: its problem, its band, whether it is flagged, and its code in each facet.
    kinds: Ints
    counts: Ints

    @classmethod
    def of(cls, kinds: Ints, counts: Ints | None = None) -> Tally:
        """With the kinds that are equal added up."""
        found = find_locations(kinds.view(np.float64), np.zeros(len(kinds), np.int32))
        totals = found.copies if counts is None else np.bincount(found.of_row, counts)
        return cls(kinds[found.first_row], totals.astype(np.int64))


@dataclass
class Ledger:
    """Every row of the source; or, past the memory limit, an excerpt of its stored rows."""

    source: Source
    shown: Shown
    keys: Keys
    rows: Rows
    lof: Floats
    flagged: Mask
    # How the rows were scored, and among what: their own model, stored scores, or a baseline.
    # Fixes of moving things have `tracks` instead.
    settings: Settings | None = None
    among: Model | ScoredSource | None = None
    tracks: Tracks | None = None
    regions: list[Facet] = field(default_factory=list)
    failures: Failures | None = None  # None where there was no memory for the check.
    # For an excerpt, this counts all the rows, given the bounds of the bands of scores.
    count_all: Callable[[Floats], Tally] | None = None

    @cached_property
    def facets(self) -> list[Facet]:
        """The groups come first, if there are any."""
        partition, rows = self.source.partition, self.rows
        if not partition:
            return self.regions

        def spell(codes: Ints) -> list[str | None]:
            labels = [column[codes].tolist() for column in rows.labels]
            if len(labels) == 1:
                return list(labels[0])
            return [", ".join(map(_or_null, parts)) for parts in zip(*labels, strict=True)]

        name = ", ".join(column.name for column in partition)
        return [Facet(name, rows.groups.astype(np.int64), spell, rows.groups), *self.regions]

    @cached_property
    def places_in_tracks(self) -> Ints:
        """Where each row is among the fixes, by thing and then by time; or -1."""
        places = np.full(len(self.lof), -1)
        if self.tracks is not None:
            own = np.flatnonzero(self.tracks.rows < len(places))
            places[self.tracks.rows[own]] = own
        return places

    def tally(self, stops: Floats) -> Tally:
        """A score's band is the number of these rising `stops` that it is over."""
        if self.count_all:
            return self.count_all(stops)
        problems = np.full(len(self.lof), NONE)
        if self.failures:
            problems[self.failures.rows] = self.failures.problems
        bands = np.where(np.isnan(self.lof), NONE, np.searchsorted(stops, self.lof))
        codes = [facet.codes for facet in self.facets]
        return Tally.of(np.column_stack([problems, bands, self.flagged, *codes]))


def _or_null(text: str | None) -> str:
    return "NULL" if text is None else text
