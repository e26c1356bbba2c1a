"""Exact k-NN lists, by whichever search is faster on the data at hand."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.damage import check_groups, check_width
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.runtime.resources import MemoryLimitError, resources
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.product_search import QUERIES, search_products
from pglof.engine.search.shortlist import Lists, Overflow, settle
from pglof.engine.search.tree import Forest
from pglof.engine.search.tree_search import find_leaves, search_tree

Search = Callable[..., int]
_TIES = "keeping every tied neighbour"
# A piece of work that meets more ties than this stops and is cut smaller, so that it stays brief.
_MOST_TIES = 1 << 17


def nearest(
    forest: Forest,
    queries: Floats,
    groups: Index,
    sizes: Floats,
    k: int,
    metric: Metric,
    search: Search | None = None,
) -> Lists:
    """The k-NN lists of queries, which must be sorted by group. Tree order is the fastest."""
    count = len(queries)
    lists, budget = _blank(count, k), resources()
    norms = metric.sizes_between_points(sizes)
    # A search costs more for a larger k, so a piece then has fewer queries.
    grain = max(8, (1 << 15) // max(k, k * k // 50))
    if search is None:
        search, grain = _choose(forest, queries, groups, norms, k, grain)
    tied: dict[tuple[int, int], tuple[Index, Floats]] = {}
    tied_bytes = [0]
    # Each thread holds this many at once, at 16 bytes each.
    most_ties = min(_MOST_TIES, _MOST_TIES // 32 + budget.share // (32 * budget.threads))
    pieces = _cut(0, count, grain)
    again: list[tuple[int, int]] = []

    def work(piece: int, _: int) -> None:
        lo, hi = pieces[piece]
        overflow = _overflow(min(most_ties, (hi - lo) * len(forest.points)))
        search(forest, queries, groups, norms, k, lists, overflow, lo, hi)
        need = int(overflow.used[0])
        budget.require(tied_bytes[0] + 40 * need * budget.threads, _TIES, at_least=True)
        if need > len(overflow.query):
            if hi - lo > 1:
                again.extend(_cut(lo, hi, -(-(hi - lo) // 8)))
                return
            overflow = _overflow(need)
            search(forest, queries, groups, norms, k, lists, overflow, lo, hi)
        _measure(metric, forest.points, queries, k, lists, overflow, lo, hi)
        longer = settle(forest.points, sizes, k, lists, overflow, lo, hi)
        if len(longer[0]):
            tied[lo, hi] = longer
            tied_bytes[0] += 24 * len(longer[0])
            budget.require(tied_bytes[0], _TIES, at_least=True)

    try:
        with _blas().limit(limits=1) if search is search_products else nullcontext():
            while pieces:
                in_parallel(work, len(pieces), 1)
                pieces, again = again, []
    except MemoryLimitError as error:
        error.hint = "Very many rows lie at equal distances. Add a column that tells them apart."
        raise
    budget.planned += tied_bytes[0] // 2
    return _with_ties(lists, tied)


def nearest_unsorted(
    forest: Forest, queries: Floats, groups: Index, sizes: Floats, k: int, metric: Metric
) -> Lists:
    """The k-NN lists of queries that come in any order."""
    check_groups(groups, len(forest.roots))
    check_width(queries, forest.points.shape[1])
    leaves = np.empty(len(queries), np.int64)
    in_parallel(lambda lo, hi: find_leaves(forest, queries, groups, leaves, lo, hi), len(queries))
    order = np.argsort(leaves)
    found = nearest(forest, taken(queries, order), groups[order], sizes[order], k, metric)
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return found.of(back)


def _measure(
    metric: Metric,
    points: Floats,
    queries: Floats,
    k: int,
    lists: Lists,
    overflow: Overflow,
    lo: int,
    hi: int,
) -> None:
    """Turn the squares that were found for queries lo..hi into the metric's distances."""
    span = slice(lo * k, hi * k)
    metric.from_squares(
        lists.distance[span], lambda at: (queries[lo + at // k], points[lists.neighbor[span][at]])
    )
    if used := overflow.used[0]:
        metric.from_squares(
            overflow.distance[:used],
            lambda at: (queries[overflow.query[at]], points[overflow.neighbor[at]]),
        )


def _cut(lo: int, hi: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(start + size, hi)) for start in range(lo, hi, size)]


def _blank(count: int, k: int) -> Lists:
    return Lists(
        start=np.empty(count, np.int64),
        length=np.empty(count, np.int32),
        neighbor=np.empty(count * k, np.int32),
        distance=np.empty(count * k),
        own=np.empty(count, np.int32),
    )


def _overflow(capacity: int) -> Overflow:
    query, index = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    return Overflow(query, index, np.empty(capacity), np.zeros(1, np.int64))


def _choose(
    forest: Forest, queries: Floats, groups: Index, sizes: Floats, k: int, grain: int
) -> tuple[Search, int]:
    """The cheaper search, and how many queries make one piece of work for it.

    The tree is tried on 16 queries. The constants are measured costs, in processor cycles.
    """
    dimensions = queries.shape[1]
    if dimensions <= 4 or len(queries) < 64:
        return search_tree, grain if dimensions <= 4 else 1
    picks = np.linspace(0, len(queries) - 1, 16).astype(np.int64)
    trial = (forest, queries[picks], groups[picks], sizes[picks], k, _blank(16, k), _overflow(0))
    reads: list[int] = []
    in_parallel(lambda lo, hi: reads.append(search_tree(*trial, lo, hi)), 16, 1)
    by_tree = np.mean(reads) * (30 + 4 * dimensions)
    # Products skip far blocks too, though they read several times the points that the tree does.
    members = min(np.diff(forest.bounds)[groups[picks]].mean(), 40 * np.mean(reads))
    by_products = members * (0.25 + dimensions / 24) + 6 * k * (60 + 3 * dimensions)
    if by_products < by_tree:
        return search_products, QUERIES
    return search_tree, max(1, min(grain, int(2e7 / by_tree)))


@cache
def _blas() -> Any:
    """The BLAS that kernels call is SciPy's. It is slow to load, and few calls need it."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _with_ties(lists: Lists, tied: dict[tuple[int, int], tuple[Index, Floats]]) -> Lists:
    """Append the lists that ties made longer, growing the arrays in place."""
    end = len(lists.neighbor)
    if tied:
        total = end + sum(len(index) for index, _ in tied.values())
        lists.neighbor.resize(total, refcheck=False)
        lists.distance.resize(total, refcheck=False)
    while tied:
        (lo, hi), (index, distance) = tied.popitem()
        start = lists.start[lo:hi]
        np.subtract(end - 1, start, out=start, where=start < 0)
        lists.neighbor[end : end + len(index)] = index
        lists.distance[end : end + len(index)] = distance
        end += len(index)
    return lists
