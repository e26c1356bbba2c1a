"""Find the rows that lie far from the rest of their region, and among other regions' rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.checking.bodies import LEAST_GAP, Bodies
from pglof.engine.runtime.indexing import stacked, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import in_portions, resources

# How many of a stray's nearest locations are looked at.
_LOOKED_AT = 20
# At least this many locations of other regions must lie nearer than the row's own region does.
_FEWEST_FOREIGN = 3
# The row is among them if the nearest _CROWD of them are _NEARER times as near.
_CROWD, _NEARER = 10, 3.0
# At this many times its region's reach, a row need not be as close to them as that.
_FAR = 10.0
_BYTES_EACH = 80 * _LOOKED_AT
_COMPARING = "comparing rows with their regions"


class Exiles(NamedTuple):
    """Each field has rows of the atlas."""

    rows: Ints
    kin: Ints  # The nearest row of the same region that is where it belongs.
    hosts: Ints  # The nearest row of another region.
    is_among: Mask  # If not, the row is merely very far, and may lie in no region at all.

    def only(self, kept: Mask) -> Exiles:
        return Exiles(self.rows[kept], self.kin[kept], self.hosts[kept], self.is_among[kept])


class _Surroundings(NamedTuple):
    """What lies nearer to each of some strays than its region's body does."""

    is_settled: Mask  # It is mostly of the stray's own region, as on an island or in an exclave.
    # The distances to the crowd of foreign locations and to the third, or infinity if too few.
    crowd: Floats
    third: Floats
    hosts: Ints


def find_exiles(bodies: Bodies, asked: Mask) -> Exiles:
    """The exiles among the `asked` rows of the atlas."""
    atlas, region = bodies.atlas, bodies.level.region
    rows = np.flatnonzero(asked & bodies.is_stray)
    if not len(rows):
        return Exiles(rows, rows, rows, np.empty(0, np.bool_))
    claims = _Claims(bodies)
    around = _look_around(bodies, claims, rows)
    settled = rows[around.is_settled & bodies.is_member[rows]]
    left = np.flatnonzero(~around.is_settled & (around.third < np.inf))
    rows, points = rows[left], taken(atlas.points, rows[left])

    # A row near a settled stray is not far from home. Those that were not asked about count too.
    is_concerned = np.zeros(bodies.level.count + 1, np.bool_)
    is_concerned[region[rows]] = True
    others = np.flatnonzero(bodies.is_stray & bodies.is_member & ~asked)
    others = others[is_concerned[region[others]]]
    settled = np.append(settled, others[_look_around(bodies, claims, others).is_settled])
    gap, kin = bodies.body.nearest(points, region[rows])
    to_settled, nearest = bodies.some(settled).nearest(points, region[rows])
    gap, kin = np.minimum(gap, to_settled), np.where(to_settled < gap, nearest, kin)

    reach = bodies.reach[region[rows]]
    is_among = (gap > reach) & (gap > _NEARER * around.crowd[left])
    fits = is_among | ((gap > _FAR * reach) & (gap > around.third[left]))
    return Exiles(rows, kin, around.hosts[left], is_among).only(fits)


class _Claims:
    """Which regions the members claim at each location. Most locations have one."""

    def __init__(self, bodies: Bodies) -> None:
        atlas, level = bodies.atlas, bodies.level
        self._level = level
        members = np.flatnonzero(bodies.is_member)
        locations = taken(atlas.location, members)
        # These have one more entry, for a location of -1.
        self.member_at = np.full(len(atlas.first_row) + 1, -1, np.int32)
        self.member_at[locations] = members
        self._region_at = taken(np.append(level.region, np.int32(-1)), self.member_at)
        others = members[taken(self.member_at, locations) != members]
        self._has_others = np.zeros(len(self.member_at), np.bool_)
        self._has_others[atlas.location[others]] = True
        self._other_keys = level.keys(atlas.location[others], level.region[others])

    def sides(self, locations: Index, regions: Index) -> tuple[Mask, Mask]:
        """In each region's row of locations, those that claim it, and those that claim others."""
        claimed = self._region_at[locations]
        is_own = claimed == regions[:, None]
        if len(self._other_keys):
            row, place = np.nonzero(self._has_others[locations])
            keys = self._level.keys(locations[row, place], regions[row])
            is_own[row, place] |= np.isin(keys, self._other_keys)
        return is_own, (claimed >= 0) & ~is_own


def _look_around(bodies: Bodies, claims: _Claims, rows: Ints) -> _Surroundings:
    def look(some: slice) -> _Surroundings:
        resources().plan(_BYTES_EACH * len(rows[some]), _COMPARING)
        return _surroundings(bodies, claims, rows[some])

    resources().plan(200 * len(rows), _COMPARING)
    return _Surroundings(*stacked(in_portions(look, len(rows), _BYTES_EACH)))


def _surroundings(bodies: Bodies, claims: _Claims, rows: Ints) -> _Surroundings:
    regions = bodies.level.region[rows]
    locations, distances = bodies.atlas.nearest(rows, _LOOKED_AT)
    is_own, is_foreign = claims.sides(locations, regions)
    # No stray lies close to its body. Where all of these are close, they are nearer with no search.
    gap = np.full(len(rows), np.inf)
    unsure = np.flatnonzero(distances[:, -1] >= LEAST_GAP * bodies.reach[regions])
    gap[unsure] = bodies.body.nearest(bodies.atlas.points[rows[unsure]], regions[unsure])[0]
    is_nearer = distances < gap[:, None]
    rank = np.cumsum(is_foreign & is_nearer, axis=1, dtype=np.int8)
    foreign, each = rank[:, -1], np.arange(len(rows))

    def place_of(number: int | np.ndarray) -> Ints:
        return np.asarray((rank == np.reshape(number, (-1, 1))).argmax(axis=1))

    crowd, third = (
        np.where(foreign >= _FEWEST_FOREIGN, distances[each, place_of(number)], np.inf)
        for number in (np.minimum(foreign, _CROWD), _FEWEST_FOREIGN)
    )
    own = np.count_nonzero(is_own & is_nearer, axis=1)
    hosts = claims.member_at[locations[each, place_of(1)]].astype(np.int64)
    return _Surroundings(own >= np.maximum(foreign, 1), crowd, third, hosts)
