"""What the rules of a check have to go on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from pglof.engine.checking.atlas import Atlas, Sites
from pglof.engine.checking.bodies import Bodies
from pglof.engine.checking.claims import Vocabulary
from pglof.engine.checking.regions import Level, found_levels, given_levels
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.scoring.baseline import Baseline, Placed, RowScores, place_in_portions
from pglof.engine.scoring.values import ValueScores
from pglof.engine.settings import Settings

_Result = TypeVar("_Result")

# A location at which rows claim this many regions is where a geocoder puts what it cannot find.
FALLBACK_REGIONS = 10


@dataclass(frozen=True)
class RegionColumns:
    names: list[str]
    # Whether the caller chose them. If not, only those that the data bears out are used.
    are_given: bool
    vocabularies: list[Vocabulary]
    # The places of the columns whose names say that they hold countries.
    countries: Collection[int] = ()


class TrustedRows(NamedTuple):
    """A baseline's rows, or an even sample of them."""

    sites: Sites
    # A smaller sample that is enough to find each group's body, if there is one to hand.
    outline: Sites | None = None


@dataclass
class Evidence:
    """The rows to judge, with their scores against a baseline, which may be the rows themselves.

    What is costly is worked out when a rule first asks for it.
    """

    baseline: Baseline
    coordinates: Floats
    groups: Index  # As the baseline numbers them.
    claims: list[Ints]
    scores: RowScores
    columns: RegionColumns
    # The baseline's own rows, and which checked rows lie at one of its locations. Both are None
    # where the baseline is the rows themselves.
    trusted: TrustedRows | None = None
    known: Mask | None = None
    # In a check of values, their scores. Then `scores` are still those of the places.
    values: ValueScores | None = None

    @property
    def settings(self) -> Settings:
        return self.baseline.fitted.settings

    @cached_property
    def sites(self) -> Sites:
        return Sites.of(self.settings.metric, self.coordinates, self.groups, self.claims)

    @cached_property
    def atlas(self) -> Atlas:
        return Atlas(
            self.sites, self.trusted and self.trusted.sites, len(self.baseline.fitted.cutoffs)
        )

    @cached_property
    def levels(self) -> list[Level]:
        """The levels of regions, coarsest first."""
        if not self.columns.names:
            return []
        if self.columns.are_given:
            return given_levels(self.atlas)
        return found_levels(self.atlas, self.columns.countries)

    @property
    def region_names(self) -> list[str]:
        """The column of each level."""
        return [self.columns.names[level.column or 0] for level in self.levels]

    @cached_property
    def regions_claimed(self) -> Ints:
        """For each row of the atlas, how many of the finest regions its location's rows claim."""
        atlas = self.atlas
        if not self.levels or len(atlas.first_row) == len(atlas.location):
            return np.zeros(len(atlas.location), np.int64)
        claiming = atlas.location[self.levels[-1].firsts]
        return taken(np.bincount(claiming, minlength=len(atlas.first_row) + 1), atlas.location)

    @cached_property
    def region_bodies(self) -> list[Bodies]:
        return [self._bodies(level) for level in self.levels]

    @cached_property
    def group_bodies(self) -> Bodies:
        """The body of each group as a whole."""
        if not (self.trusted and self.trusted.outline):
            return self._bodies(Level(self.atlas))
        checked, count = self.sites._replace(claims=[]), len(self.baseline.fitted.cutoffs)
        atlas = Atlas(checked, self.trusted.outline, count)
        return Bodies(atlas, Level(atlas), np.zeros(len(atlas.groups), np.bool_))

    def placed(self, rows: Ints, outcome: Callable[[Ints, Placed], _Result]) -> Iterator[_Result]:
        """Find these rows' neighbours in the baseline again. Gives each portion's outcome."""
        points, groups, _ = self.sites
        is_new = self.trusted is not None
        return place_in_portions(self.baseline, points, groups, rows, is_new, outcome)

    def of_checked(self, values: np.ndarray) -> np.ndarray:
        """The checked rows' part of an array that has an entry for each row of an atlas."""
        return values[len(values) - len(self.groups) :]

    def _bodies(self, level: Level) -> Bodies:
        return Bodies(self.atlas, level, self.regions_claimed >= FALLBACK_REGIONS)
