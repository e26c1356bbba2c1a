"""Exact k-NN lists, by whichever search is faster on the data at hand."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.damage import check_groups, check_width
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.runtime.resources import MemoryLimitError, resources
from pglof.engine.runtime.threads import in_parallel, mapped
from pglof.engine.search.product_search import ProductSearch
from pglof.engine.search.shortlist import Lists, Overflow, ranks_of, settle
from pglof.engine.search.tree import Forest
from pglof.engine.search.tree_search import find_leaves, search_tree

_TIES = "keeping every tied neighbour"
# A piece of work that meets more ties than this stops and is cut smaller, so that it stays brief.
_MOST_TIES = 1 << 17
# Where a piece's ties have more coordinates than this, they are ordered by rank, which is the same.
_MOST_TIED_COORDINATES = 1 << 22


def nearest(
    forest: Forest,
    queries: Floats,
    groups: Index,
    sizes: Floats,
    k: int,
    metric: Metric,
    by_products: bool | None = None,
) -> Lists:
    """The k-NN lists of queries, which must be sorted by group. Tree order is the fastest.

    Unless `by_products` says which search to use, it is the cheaper one.
    """
    count = len(queries)
    lists, budget = _blank(count, k), resources()
    norms = metric.sizes_between_points(sizes)
    # A search costs more for a larger k, so a piece then has fewer queries.
    grain = max(8, (1 << 15) // max(k, k * k // 50))
    most = grain
    if by_products is None:
        by_products, most = _choose(forest, queries, groups, norms, k)
    search: Callable[..., int] = search_tree
    pieces = _cut(0, count, min(grain, most))
    if by_products:
        search = products = ProductSearch(forest, queries, norms, k)
        pieces = list(pairwise([*products.cuts(grain).tolist(), count]))
    ranks = cache(lambda: ranks_of(forest.points))
    tied: dict[tuple[int, int], tuple[Index, Floats]] = {}
    tied_bytes = [0]
    # Each thread holds this many at once, at 16 bytes each.
    most_ties = min(_MOST_TIES, _MOST_TIES // 32 + budget.share // (32 * budget.threads))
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
        is_slow = need * queries.shape[1] > _MOST_TIED_COORDINATES
        longer = settle(ranks() if is_slow else forest.points, sizes, k, lists, overflow, lo, hi)
        if len(longer[0]):
            tied[lo, hi] = longer
            tied_bytes[0] += 24 * len(longer[0])
            budget.require(tied_bytes[0], _TIES, at_least=True)

    try:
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
    forest: Forest, queries: Floats, groups: Index, sizes: Floats, k: int
) -> tuple[bool, int]:
    """Whether products are cheaper, and the most queries that make a brief piece for the tree.

    The tree is tried on a few queries, and then on more, unless it is clearly too slow. The
    constants are measured costs, in processor cycles.
    """
    count, dimensions = queries.shape
    if dimensions <= 4 or count < 8 or count * dimensions < 512:
        return False, count + 1 if dimensions <= 4 else 1
    # Each pair of a forest's own points is compared once. Other queries also share the cost of
    # rounding every point for them.
    share = 0.5 if queries is forest.points else 1 + 150 / min(count, 256)
    for tries in (2, min(16, count // 4)):
        picks = (2 * np.arange(tries) + 1) * count // (2 * tries)
        reads = _tree_reads(forest, queries[picks], groups[picks], sizes[picks], k)
        by_tree = reads * (30 + 4 * dimensions)
        # Products skip far cells too, though they read many times the points that the tree does.
        members = min(np.diff(forest.bounds)[groups[picks]].mean(), 5000 + 250 * reads)
        by_products = share * members * (0.2 + dimensions / 60) + k * (800 + 2 * dimensions)
        if by_tree > 20 * by_products:
            break
    return bool(by_products < by_tree), max(1, int(2e7 / by_tree))


def _tree_reads(forest: Forest, queries: Floats, groups: Index, sizes: Floats, k: int) -> float:
    """How many boxes and leaves the tree reads for each of these queries, on average."""
    trial = (forest, queries, groups, sizes, k, _blank(len(queries), k), _overflow(0))
    return sum(mapped(lambda at: search_tree(*trial, at, at + 1), range(len(queries)))) / len(
        queries
    )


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
