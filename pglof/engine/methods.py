"""The methods of scoring. Each defines a density, and a score that compares densities."""

from __future__ import annotations

import math

import numpy as np

from pglof.engine import stages
from pglof.engine.runtime.indexing import offsets, ranked
from pglof.engine.runtime.kernels import Floats, Index, Ints, kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.stages import Neighborhoods


class Method:
    """The Local Outlier Factor. Another method overrides whatever differs.

    The arrays have a row for each point p or each location o, and a column for each k.
    """

    name = "lof"
    # A row with this score or less is ordinary, and `contamination` never flags it.
    ordinary = 1 + 1e-9
    # The default thresholds: for is_outlier, and for a check.
    threshold = 2.0
    check_threshold = 10.0
    # Whether scores run from 0 to 1. Otherwise they are ratios, with no upper bound.
    is_probability = False
    # Whether a score depends only on the rows near it. If not, the method has `norms`.
    is_local = True
    # Whether it can score rows whose k-distance is 0, which duplicates keep can give.
    allows_zero_distance = True
    # How many of its arrays are in memory at once.
    array_count = 3
    # How an explanation words a row's 1 / density, and the figure that this is `compared_with`.
    comparison = "its reach to its {neighbors} is {mine}; theirs is typically {theirs}"

    def density(self, near: Neighborhoods, kd_p: Floats, kd_o: Floats) -> Floats:
        """The stage that users see as lrd."""
        return stages.lrd(near, kd_p, kd_o)

    def score(self, near: Neighborhoods, kd_p: Floats, lrd_p: Floats, lrd_o: Floats) -> Floats:
        """The stage that users see as lof, once `normalize` has been applied to it."""
        return stages.lof(near, kd_p, lrd_p, lrd_o)

    def norms(self, scores: Floats, copies: Ints, groups: Index, group_count: int) -> Floats:
        """For each group and each k, a number that sums up the group's scores."""
        return np.empty((group_count, 0))

    def normalize(self, scores: Floats, norms: Floats, groups: Index) -> None:
        """Put scores in proportion to their groups' norms, in place."""

    def compared_with(self, mine: float, score: float, each: Floats, copies: Ints) -> float:
        """The distance that the score compares with `mine`. `each` has those of the neighbours."""
        return float(np.divide(mine, score))


class Simplified(Method):
    """LOF with the k-distance in place of the mean reachability (Schubert, Zimek, Kriegel 2014)."""

    name = "simplified"
    comparison = "its {neighbors} {are} within {mine}; theirs {are} typically within {theirs}"

    def density(self, near: Neighborhoods, kd_p: Floats, kd_o: Floats) -> Floats:
        return stages.inverted(kd_p.copy())


class Loop(Method):
    """Local Outlier Probabilities (Kriegel, Kröger, Schubert and Zimek 2009)."""

    name = "loop"
    ordinary = 0.0
    threshold = 0.9
    check_threshold = 0.99
    is_probability = True
    is_local = False
    allows_zero_distance = False
    array_count = 5
    comparison = "its {neighbors} {are} about {mine} away; theirs {are} about {theirs} away"

    def density(self, near: Neighborhoods, kd_p: Floats, kd_o: Floats) -> Floats:
        """1 / the root mean square of the distances to N(p)."""
        return stages.inverted(np.sqrt(stages.mean(stages.SQUARED_DISTANCE, near, kd_p, kd_o)))

    def score(self, near: Neighborhoods, kd_p: Floats, lrd_p: Floats, lrd_o: Floats) -> Floats:
        """The excess: by what share p's distance passes the mean of its neighbours' distances."""
        usual = stages.mean(stages.VALUE, near, kd_p, 1 / lrd_o)
        excess: Floats = np.maximum(0, (1 / lrd_p) / usual - 1)
        return excess

    def norms(self, scores: Floats, copies: Ints, groups: Index, group_count: int) -> Floats:
        """The root mean square of the excess over each group's rows."""
        norms = np.zeros((group_count, scores.shape[1]))
        rows = np.bincount(groups, copies, group_count)
        filled = np.flatnonzero(rows)
        for column in range(scores.shape[1]):
            resources().check()
            # They are summed in order of size, so that the order of the rows changes no bit.
            roots = scores[:, column] * np.sqrt(copies)
            order, bounds = ranked(roots, groups, group_count)
            norms[filled, column] = np.hypot.reduceat(roots[order], bounds[filled])
        return norms / np.sqrt(np.maximum(rows, 1))[:, None]

    def normalize(self, scores: Floats, norms: Floats, groups: Index) -> None:
        in_parallel(lambda lo, hi: _probabilities(scores, norms, groups, lo, hi), len(scores))

    def compared_with(self, mine: float, score: float, each: Floats, copies: Ints) -> float:
        return float(copies @ each / copies.sum())


class Knn(Simplified):
    """The k-distance, as a multiple of the group's median."""

    name = "knn"
    comparison = "its {neighbors} {are} within {mine}; the median row's {are} within {theirs}"
    is_local = False
    allows_zero_distance = False

    def score(self, near: Neighborhoods, kd_p: Floats, lrd_p: Floats, lrd_o: Floats) -> Floats:
        return kd_p.copy()

    def norms(self, scores: Floats, copies: Ints, groups: Index, group_count: int) -> Floats:
        """The median over each group's rows."""
        norms = np.zeros((group_count, scores.shape[1]))
        filled = np.flatnonzero(np.bincount(groups, minlength=group_count))
        for column in range(scores.shape[1]):
            resources().check()
            order, bounds = ranked(scores[:, column], groups, group_count)
            rows_before = offsets(copies[order])
            ends = rows_before[bounds[filled]] + rows_before[bounds[filled + 1]]
            middle = rows_before.searchsorted([(ends - 1) // 2, ends // 2], "right") - 1
            norms[filled, column] = scores[order[middle], column].mean(axis=0)
        return norms

    def normalize(self, scores: Floats, norms: Floats, groups: Index) -> None:
        scores /= norms[groups]


LOF, KNN = Method(), Knn()
METHODS = {method.name: method for method in (LOF, Simplified(), Loop(), KNN)}


@kernel
def _probabilities(excess: Floats, norms: Floats, groups: Index, lo: int, hi: int) -> None:
    for p in range(lo, hi):
        for column in range(excess.shape[1]):
            if excess[p, column] > 0:
                spread = 2 * norms[groups[p], column] * math.sqrt(2)
                excess[p, column] = math.erf(excess[p, column] / spread)
