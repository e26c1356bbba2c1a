"""Find the swap or the change of sign that puts a row back where it belongs.

A repair is named only if it lands in the body of the row's region or group, and only if that body
covers so little of the globe that landing in it is no accident.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.checking.bodies import Bodies
from pglof.engine.checking.evidence import Evidence
from pglof.engine.metrics import EARTH_RADIUS, SCORABLE, with_signed_longitudes
from pglof.engine.runtime.indexing import stacked, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import in_portions, resources
from pglof.engine.scoring.baseline import Placed, predict

# Each repair's name, whether it swaps the coordinates, and the signs that it then gives them.
_REPAIRS = {
    "swap latitude and longitude": (True, 1, 1),
    "flip the sign of latitude": (False, -1, 1),
    "flip the sign of longitude": (False, 1, -1),
    "flip both signs": (False, -1, -1),
}
NAMES = list(_REPAIRS)
SWAP = NAMES[0]

# One kilometre, as a distance between unit vectors.
KILOMETRE = 1000 / EARTH_RADIUS
# A body is regional if it holds this share of its locations, nearly all this near its centre.
_BODY_SHARE, _NEARLY_ALL, _REGIONAL = 0.6, 0.9, 4000 * KILOMETRE
# A point this near a body has landed in it, unless the body is far smaller or far sparser.
_LANDING = 100 * KILOMETRE
# A stray must lie this many reaches from the body, and its repair this many times nearer to it.
_LEAST_REACHES, _NEARER_BODY = 2.0, 10.0
# Any other row's repair must give an ordinary score, and neighbours this many times nearer.
_NEARER_NEIGHBORS = 5.0
# As it is, its nearest neighbour must be farther off than this share of the repair's k-distance.
_ALONE = 0.5
# The memory for trying every repair on one row.
_BYTES_EACH = 1000


class Repairs(NamedTuple):
    """An entry for each repair that fits a row. A row's entries are adjacent, the best first."""

    rows: Ints
    kinds: Ints  # Places in NAMES.
    coordinates: Floats


def find_repairs(evidence: Evidence, asked: Mask) -> Repairs:
    """The finest level that has evidence for a row decides. The row's whole group comes last."""
    asked, found = asked.copy(), []
    for bodies in (*evidence.region_bodies[::-1], evidence.group_bodies):
        for rows, kinds, coordinates, distances in _Trials(evidence, bodies).run(asked):
            resources().plan(400 * len(rows), "writing a hint for each misplaced row")
            found.append((rows, kinds, coordinates, distances))
            asked[rows] = False
    rows, kinds, coordinates, distances = stacked(found)
    # A repair is likelier the nearer it lands, and the more rows there are that only it can mend.
    is_only = np.bincount(rows)[rows] == 1
    votes = 1 + np.bincount(kinds[is_only], minlength=len(NAMES))
    order = np.lexsort((distances**2 / votes[kinds], rows))
    return Repairs(rows[order], kinds[order], coordinates[order])


class _Trials:
    """Tries the repairs against the bodies of one level."""

    def __init__(self, evidence: Evidence, bodies: Bodies) -> None:
        self._evidence, self._bodies = evidence, bodies
        self._region: Index = evidence.of_checked(bodies.level.region)
        self._is_stray: Mask = evidence.of_checked(bodies.is_stray)
        self._is_suspect = evidence.scores.lof > evidence.settings.method.threshold

        count = bodies.level.count
        region, held = bodies.body.regions, bodies.body.sizes
        from_centre = taken(bodies.from_centre, bodies.body.rows)
        beyond = np.bincount(region[from_centre > _REGIONAL], minlength=count)
        is_regional = (held > _BODY_SHARE * bodies.sizes) & (held - beyond >= _NEARLY_ALL * held)
        # The last entry serves the rows whose region is -1.
        self._is_regional = np.append(is_regional, False)
        self._extent = np.zeros(count)
        np.maximum.at(self._extent, region, from_centre)
        spacing = bodies.reach / np.sqrt(np.maximum(bodies.sizes, 1))
        self._landing = np.maximum(np.minimum(_LANDING, 10 * bodies.reach), 4 * spacing)

    def run(self, asked: Mask) -> list[tuple[Ints, Ints, Floats, Floats]]:
        """For each repair that fits: its row, its kind, where it lands, and how near the body."""
        rows = np.flatnonzero(asked & (self._is_stray | self._is_suspect))
        rows = rows[self._is_regional[self._region[rows]]]
        return list(in_portions(lambda some: self._try(rows[some]), len(rows), _BYTES_EACH))

    def _try(self, rows: Ints) -> tuple[Ints, Ints, Floats, Floats]:
        evidence, bodies = self._evidence, self._bodies
        resources().plan(_BYTES_EACH * len(rows), "trying repairs")
        given = with_signed_longitudes(taken(evidence.coordinates, rows))
        rows, kinds, tried, points = stacked(
            self._near_body(rows, kind, given) for kind in range(len(NAMES))
        )
        regions = self._region[rows]
        distances = bodies.body.nearest(points, regions)[0]
        lands = distances <= self._landing[regions]

        fits = lands & self._is_stray[rows]
        needed = np.maximum(_LEAST_REACHES * bodies.reach[regions], _NEARER_BODY * distances)
        # Most strays are so far out that the body's extent settles this, with no search.
        least_gap = evidence.of_checked(bodies.from_centre)[rows] - self._extent[regions]
        unsure = np.flatnonzero(fits & (least_gap < needed))
        gaps = bodies.body.nearest(evidence.sites.points[rows[unsure]], regions[unsure])[0]
        fits[unsure] = gaps >= needed[unsure]

        others = np.flatnonzero(lands & ~fits & self._is_suspect[rows])
        if len(others):
            fits[others] = self._become_ordinary(rows[others], tried[others], distances[others])
        return rows[fits], kinds[fits], tried[fits], distances[fits]

    def _near_body(self, rows: Ints, kind: int, given: Floats) -> tuple[np.ndarray, ...]:
        """Apply one repair, and keep the rows that it brings near enough to be worth a search."""
        swaps, *signs = _REPAIRS[NAMES[kind]]
        # Adding 0.0 turns a flipped zero, which would print as -0, back into 0.
        tried = np.ascontiguousarray((given[:, ::-1] if swaps else given) * signs + 0.0)
        points, cause = self._evidence.settings.metric.embed(tried)
        regions = self._region[rows]
        offsets = points - taken(self._bodies.centres, regions)
        most = np.minimum(self._extent + self._landing, _REGIONAL)[regions]
        near = np.flatnonzero(
            (cause == SCORABLE) & (np.einsum("ij,ij->i", offsets, offsets) <= most**2)
        )
        return rows[near], np.full(len(near), kind), tried[near], points[near]

    def _become_ordinary(self, rows: Ints, tried: Floats, to_body: Floats) -> Mask:
        """Whether each row is alone where it is, and would be ordinary where it is tried."""
        evidence, settings = self._evidence, self._evidence.settings
        after = predict(evidence.baseline, tried, evidence.groups[rows])[0]
        around = settings.metric.between_points(after.k_distance)
        fits: Mask = (
            (after.lof <= settings.method.threshold)
            & (after.k_distance <= evidence.scores.k_distance[rows] / _NEARER_NEIGHBORS)
            # In a sparse region, a point can land in the body and yet be among another's rows.
            & (to_body <= np.maximum(around, _LANDING))
        )
        # The towns of a small island score high too, but each has others close by.
        fits[fits] = _to_nearest(evidence, rows[fits]) >= _ALONE * after.k_distance[fits]
        return fits


def _to_nearest(evidence: Evidence, rows: Ints) -> Floats:
    """The distance from each row to the nearest other location of the baseline."""

    def outcome(some: Ints, placed: Placed) -> tuple[Ints, Floats]:
        return some, placed.found.lists.distance[placed.found.lists.start]

    distances = np.empty(len(evidence.groups))
    for some, found in evidence.placed(rows, outcome):
        distances[some] = found
    return distances[rows]
