"""Gather rows into locations, and plant a k-d tree over each group's locations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import LARGEST, NO_VALUE, SCORABLE, Causes
from pglof.engine.runtime.indexing import grouped, offsets, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.scoring.space import Space, fit_space, merge_close, plain_space
from pglof.engine.search.locations import Locations, find_locations
from pglof.engine.search.tree import Forest, plant
from pglof.engine.settings import Settings


class GroupSizes(NamedTuple):
    """How many locations, and how many rows with usable coordinates, each group holds."""

    locations: Ints
    rows: Ints

    def counted_by_k(self, settings: Settings) -> Ints:
        """The sizes that decide whether k fits: rows for a k given under `keep`, else locations."""
        counts_rows = settings.duplicates == "keep" and not settings.adapts_k
        return self.rows if counts_rows else self.locations

    def largest(self, settings: Settings) -> int:
        return int(self.counted_by_k(settings).max(initial=0))

    def are_scored(self, settings: Settings) -> Mask:
        if settings.adapts_k:
            return settings.group_ks(self.locations) > 0
        return self.counted_by_k(settings) > settings.ks[-1]


@dataclass
class Layout:
    """Locations are numbered in tree order."""

    cause: Causes  # Of each row.
    location: Index  # Of each row; -1 where its coordinates cannot be used.
    forest: Forest
    groups: Index  # Of each location, as are `copies` and `size`.
    copies: Ints
    size: Floats
    space: Space

    @cached_property
    def group_sizes(self) -> GroupSizes:
        bounds = self.forest.bounds
        return GroupSizes(np.diff(bounds), np.diff(offsets(self.copies)[bounds]))

    def first_rows(self) -> Ints:
        """The first row at each location."""
        count = len(self.location)
        # The extra entry takes the rows whose location is -1.
        first = np.full(len(self.copies) + 1, count)
        np.minimum.at(first, self.location, np.arange(count))
        return first[:-1]

    def rows_by_location(self) -> tuple[Index, Ints]:
        """The rows in order of location, and where each location's rows start."""
        order, bounds = grouped(self.location + np.int32(1), len(self.copies) + 1)
        return order, bounds[1:]


def require_values(cause: Causes, values: Floats | None) -> None:
    """Give the cause NO_VALUE, in place, to any usable row whose value is not."""
    if values is not None:
        cause[(cause == SCORABLE) & ~(np.abs(values) <= LARGEST)] = NO_VALUE


def lay_out(
    coordinates: Floats, values: Floats | None, groups: Index, group_count: int, settings: Settings
) -> Layout:
    points, cause = settings.metric.embed(coordinates)
    require_values(cause, values)
    found = find_locations(points, groups, cause == SCORABLE)
    members, groups = found.first_row, taken(groups, found.first_row)
    space, size = plain_space(group_count), None
    if settings.fits_space:
        points = taken(points, members)
        space = fit_space(points, found.copies, groups, group_count, settings)
        points, size = space.map(points, groups, settings.metric)
        if settings.components:
            merge_close(points, size, groups, group_count)
        found, size = _merged(found, find_locations(points, groups), size)
        members, groups = found.first_row, groups[found.first_row]

    forest = plant(points, members, groups, group_count)
    place = np.empty(len(members) + 1, np.int32)
    place[forest.order], place[-1] = np.arange(len(members), dtype=np.int32), -1
    size = settings.metric.sizes(forest.points) if size is None else size[forest.order]
    copies = taken(found.copies, forest.order)
    return Layout(cause, taken(place, found.of_row), forest, forest.groups, copies, size, space)


def _merged(rows: Locations, again: Locations, size: Floats) -> tuple[Locations, Floats]:
    """Join the locations that a fitted space no longer tells apart."""
    largest_size = np.zeros(len(again.copies))
    np.maximum.at(largest_size, again.of_row, size)
    of_row = np.append(again.of_row, np.int32(-1))[rows.of_row]
    copies = np.bincount(again.of_row, rows.copies, len(again.copies)).astype(np.int64)
    return Locations(of_row, again.first_row, copies), largest_size
