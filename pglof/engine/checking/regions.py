"""Sort rows into regions, level by level, and find the columns that the data bears out."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

import numpy as np

from pglof.engine.checking.atlas import Atlas
from pglof.engine.checking.claims import NO_CLAIM
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Index, Ints, Mask
from pglof.engine.search.locations import find_locations

# How many rows a column is tried on.
_SAMPLE = 1000


class Level:
    """One way to divide the rows: by their groups, or by a column within the level above it."""

    def __init__(self, atlas: Atlas, above: Level | None = None, column: int | None = None) -> None:
        self._atlas, self.column = atlas, column
        # `cell` takes no claim as one more value, so that the levels below can still divide it.
        self.cell: Index = atlas.groups
        self.region: Index = atlas.groups  # -1 for a row that claims none.
        self.count: int = atlas.group_count
        if above is not None and column is not None:
            claims = atlas.claims[column]
            # A float holds 53 bits of a claim exactly.
            values = (claims >> 11).astype(float).reshape(-1, 1)
            found = find_locations(values, above.cell, atlas.usable)
            self.cell, self.count = found.of_row, len(found.copies)
            self.region = np.where(claims == NO_CLAIM, np.int32(-1), self.cell)

    @cached_property
    def firsts(self) -> Mask:
        """One row for each region that is claimed at each location. It is trusted if any is."""
        atlas, region = self._atlas, self.region
        firsts = np.zeros(len(region), np.bool_)
        firsts[atlas.first_row] = True
        if len(atlas.first_row) < len(region):
            usual = np.append(taken(region, atlas.first_row), np.int32(-1))
            others = np.flatnonzero(region != taken(usual, atlas.location))
            keys = self.keys(atlas.location[others], region[others])
            firsts[others[np.unique(keys, return_index=True)[1]]] = True
        firsts &= region >= 0
        return firsts

    def keys(self, locations: Index, regions: Index) -> Ints:
        """One number for each pair of a location and a region."""
        return (locations.astype(np.int64) << 32) + regions


def given_levels(atlas: Atlas) -> list[Level]:
    """A level for each of the atlas's columns, in their order."""
    levels = [Level(atlas)]
    for column in range(len(atlas.claims)):
        levels.append(Level(atlas, levels[-1], column))
    return levels[1:]


def found_levels(atlas: Atlas, countries: Collection[int]) -> list[Level]:
    """A level for each column that the trusted rows bear out, coarsest first."""

    def fineness(column: int) -> tuple[bool, int]:
        """Countries come first, because states can have fewer values: each country has an 01."""
        sample = atlas.claims[column][_spread(atlas.shuffled, 20 * _SAMPLE)]
        return column not in countries, len(np.unique(sample))

    levels = [Level(atlas)]
    for column in sorted(range(len(atlas.claims)), key=fineness):
        level = Level(atlas, levels[-1], column)
        # A column that only repeats the last, as a country's name does its code, adds nothing.
        if level.count > 1.02 * levels[-1].count and _is_borne_out(atlas, level, levels[-1]):
            levels.append(level)
    return levels[1:]


def _is_borne_out(atlas: Atlas, level: Level, above: Level) -> bool:
    """Whether most rows share their region with their nearest row, and far more than by chance.

    The largest region is left out. Where nearly all rows are 'open', they always agree.
    """
    region = level.region[: atlas.trusted_count]
    sizes = np.bincount(region + 1, minlength=level.count + 1)[1:]
    in_order = taken(region, atlas.shuffled)
    rows = _spread(atlas.shuffled[(in_order >= 0) & (in_order != sizes.argmax())], _SAMPLE)
    if not len(rows):
        return False
    others = _nearest_rows(atlas, rows)
    is_comparable = (others >= 0) & (region[others] >= 0) & (above.cell[others] == above.cell[rows])
    rows, others = rows[is_comparable], others[is_comparable]
    if not len(rows):
        return False
    peers = np.bincount(above.cell[: len(region)][region >= 0])
    chance = float(np.mean((sizes[region[rows]] - 1) / (peers[above.cell[rows]] - 1)))
    return float(np.mean(region[others] == region[rows])) > (1 + chance) / 2


def _nearest_rows(atlas: Atlas, rows: Ints) -> Ints:
    """Another trusted row at each row's location, or else one at the nearest; or else -1."""
    location = atlas.location[rows]
    trusted = atlas.location[: atlas.trusted_count]
    # The extra place takes the rows that have no location. Of equal indices, the last one counts.
    last_row = np.empty(len(atlas.first_row) + 1, np.int64)
    last_row[trusted] = np.arange(len(trusted))
    first, last = atlas.first_row[location], last_row[location]
    nearest = np.append(atlas.first_row, -1)[atlas.nearest(rows, 1)[0][:, 0]]
    return np.where(first == last, nearest, np.where(rows == first, last, first))


def _spread(rows: Ints, most: int) -> Ints:
    return rows[:: 1 + len(rows) // most]
