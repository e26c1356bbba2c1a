"""Tell a row that is cut off from its neighbours from one that a thin line of rows leads to.

The last station of a railway scores as high as a stray point does. But short steps join it to the
rest, so the longest edge in the spanning tree of its neighbourhood is a small part of the way.
"""

from __future__ import annotations

import numpy as np

from pglof.engine.checking.atlas import search
from pglof.engine.checking.evidence import Evidence
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, allocating_kernel
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.scoring.baseline import Placed
from pglof.engine.search.distances import squared_distance
from pglof.engine.search.locations import find_locations
from pglof.engine.search.shortlist import Lists
from pglof.engine.search.tree import Forest, plant
from pglof.engine.stages import neighbor_counts

# A row is cut off if that edge is at least this share of the distance to its farthest neighbour.
_LONGEST_STEP = 0.6
# New rows are not trusted yet, so a step to or from one counts as this many times as long.
_DOUBT = 1.6


def are_cut_off(evidence: Evidence, rows: Ints) -> Mask:
    """For each of these scored rows. Other checked rows can be steps, as can the baseline's."""
    points, groups = evidence.sites.points, evidence.sites.groups
    found = find_locations(taken(points, rows), groups[rows])
    others, k = _other_steps(evidence), evidence.settings.ks[-1]

    def outcome(some: Ints, placed: Placed) -> tuple[Ints, Mask]:
        counts = np.minimum(neighbor_counts(placed.near, placed.scores.k_distance), np.int32(k))
        steps = (placed.found.points, placed.found.lists, counts)
        more = (others.points, search(others, placed.points, groups[some], k))
        result = np.empty(len(some), np.bool_)
        in_parallel(
            lambda lo, hi: _cut_off(placed.points, *steps, *more, k, result, lo, hi),
            len(some),
            1 + (1 << 22) // (k * k * placed.points.shape[1]),
        )
        return some, result

    firsts, is_cut_off = rows[found.first_row], np.zeros(len(groups), np.bool_)
    for some, result in evidence.placed(firsts, outcome):
        is_cut_off[some] = result
    return is_cut_off[firsts[found.of_row]]


def _other_steps(evidence: Evidence) -> Forest:
    """The checked rows' locations, in the baseline's space. None, if they are the baseline."""
    fitted, sites = evidence.baseline.fitted, evidence.sites
    rows = np.flatnonzero(sites.groups >= 0) if evidence.trusted else np.empty(0, np.int64)
    groups = sites.groups[rows]
    points = fitted.space.map(taken(sites.points, rows), groups, fitted.settings.metric)[0]
    firsts = find_locations(points, groups).first_row
    return plant(points, firsts, groups[firsts], len(fitted.cutoffs))


@allocating_kernel
def _cut_off(
    queries: Floats,
    points: Floats,
    lists: Lists,
    counts: Index,
    more_points: Floats,
    more_lists: Lists,
    k: int,
    result: Mask,
    lo: int,
    hi: int,
) -> None:
    """Grow each query's spanning tree by Prim's method, until it has all of the neighbours."""
    nodes, to_tree = np.empty((2 * k, queries.shape[1])), np.empty(2 * k)
    for query in range(lo, hi):
        needed, size = counts[query], counts[query] + min(more_lists.length[query], k)
        for node in range(size):
            if node < needed:
                point = points[lists.neighbor[lists.start[query] + node]]
            else:
                point = more_points[more_lists.neighbor[more_lists.start[query] + node - needed]]
            for axis in range(len(point)):
                nodes[node, axis] = point[axis]
            to_tree[node] = squared_distance(queries[query], point)
            to_tree[node] *= 1.0 if node < needed else _DOUBT**2
        # Distances are squared here, and a node that has joined the tree is marked with -1.
        limit = _LONGEST_STEP**2 * to_tree[needed - 1] if needed else 0.0
        left, result[query] = needed, not needed
        while left:
            nearest, step = 0, np.inf
            for node in range(size):
                if 0 <= to_tree[node] < step:
                    nearest, step = node, to_tree[node]
            if step >= limit:
                result[query] = True
                break
            to_tree[nearest] = -1
            left -= nearest < needed
            for node in range(size):
                doubt = 1.0 if max(node, nearest) < needed else _DOUBT**2
                step = doubt * squared_distance(nodes[nearest], nodes[node])
                to_tree[node] = min(to_tree[node], step)
