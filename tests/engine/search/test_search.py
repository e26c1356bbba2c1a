import threading

import numpy as np
import pytest

import pglof
from pglof.engine.metrics import EUCLIDEAN
from pglof.engine.runtime.indexing import spans
from pglof.engine.runtime.resources import MemoryLimitError, Resources, using
from pglof.engine.search import neighbors
from pglof.engine.search.pair_search import shortlists_of
from pglof.engine.search.tree import plant
from pglof.engine.search.tree_search import search_tree


def grown(points, group_count=1):
    points = np.unique(points, axis=0)
    everyone = np.arange(len(points), dtype=np.int32)
    return plant(points, everyone, everyone % group_count, group_count)


def lists(forest, k, search):
    """Queries that are not the forest's own array are searched as any other points would be."""
    queries = forest.points.copy() if search == "products" else forest.points
    size, by_products = EUCLIDEAN.sizes(queries), search != "tree"
    found = neighbors.nearest(forest, queries, forest.groups, size, k, EUCLIDEAN, by_products)
    at = spans(found.start, found.length)
    return found.length, found.own, found.neighbor[at], found.distance[at]


SHAPES = {
    "normal": lambda rng, d: rng.normal(size=(2500, d)),
    "binary": lambda rng, d: rng.integers(0, 2, (1500, d + 8)).astype(float),
    "far from the origin": lambda rng, d: rng.normal(size=(2000, d)) + 1e12,
    "scales apart": lambda rng, d: (
        rng.normal(size=(2000, d)) * rng.choice([1e-9, 1, 1e60], (2000, 1))
    ),
    "a sentinel in one column": lambda rng, d: np.where(
        (rng.random((2500, 1)) < 0.3) & (np.arange(d) == 0), -99999, rng.normal(size=(2500, d))
    ),
    "near copies": lambda rng, d: (
        rng.normal(size=(30, d)).repeat(70, axis=0) + rng.normal(size=(2100, d)) * 1e-7
    ),
    "the extremes": lambda rng, d: (
        rng.normal(size=(600, d)) * rng.choice([1e-128, 1, 1e149], (600, 1))
    ),
    "fewer than k": lambda rng, d: rng.normal(size=(3, d)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dimensions", "k", "groups"), [(2, 3, 1), (9, 16, 3), (70, 40, 1)])
def test_every_search_gives_the_same_lists(shape, dimensions, k, groups):
    forest = grown(SHAPES[shape](np.random.default_rng(k), dimensions), groups)
    by_tree = lists(forest, k, "tree")
    for search in ("products", "pairs"):
        for one, other in zip(by_tree, lists(forest, k, search), strict=True):
            np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(("dimensions", "k"), [(8, 10), (128, 15), (768, 20)])
def test_pairs_leave_few_ordinary_points_in_doubt_beside_a_wild_one(dimensions, k):
    points = np.random.default_rng(0).normal(size=(3000, dimensions))
    points[0, 0] = 3e38
    forest = grown(points)
    assert shortlists_of(forest, EUCLIDEAN.sizes(forest.points), k).is_in_doubt.mean() < 0.01


def test_ranks_order_long_ties_as_coordinates_do(monkeypatch):
    forest = grown(np.random.default_rng(0).integers(-1, 2, (400, 12)).astype(float))
    expected = lists(forest, 5, "pairs")
    monkeypatch.setattr(neighbors, "_MOST_TIED_COORDINATES", 0)
    for one, other in zip(lists(forest, 5, "pairs"), expected, strict=True):
        np.testing.assert_array_equal(one, other)


def test_one_hot_rows_are_all_ordinary_and_can_be_cancelled():
    assert (pglof.lof(np.eye(500), 1).lof.round(12) == 1).all()
    checks = []

    def checkpoint():
        checks.append(1)
        if len(checks) == 4:
            raise KeyboardInterrupt

    with using(Resources(checkpoint=checkpoint)), pytest.raises(KeyboardInterrupt):
        pglof.lof(np.eye(2000), 1)


COUNT = 200_000
AWKWARD = {
    "a grid": lambda rng: np.indices((450, 450)).reshape(2, -1).T * 0.1,
    "a line": lambda rng: np.arange(COUNT)[:, None] * [1.0, 2.0],
    "sorted": lambda rng: np.sort(rng.random((COUNT, 2)), axis=0),
    "scales apart": lambda rng: rng.normal(size=(COUNT, 2)) * rng.choice([1e-9, 1], (COUNT, 1)),
    "a shared coordinate": lambda rng: (
        rng.random((COUNT, 2)) * [0, 1e-3] + (rng.random((COUNT, 1)) < 0.01)
    ),
    "doubling gaps": lambda rng: 1.001 ** np.arange(COUNT)[:, None],
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_shapes_read_few_leaves_for_each_point(shape, monkeypatch):
    reads = []
    forest = grown(AWKWARD[shape](np.random.default_rng(0)))
    monkeypatch.setattr(neighbors, "search_tree", lambda *given: reads.append(search_tree(*given)))
    lists(forest, 10, "tree")
    assert 0 < sum(reads) < 20 * len(forest.points)


def test_a_million_rows_at_one_location_are_searched_once():
    points = np.vstack([np.zeros((1_000_000, 2)), np.random.default_rng(0).random((50, 2))])
    result = pglof.lof(points, 10)
    assert len(result._model.near.lists.start) == 51
    assert np.isfinite(result.lof).all()


def test_a_pole_ties_with_a_whole_parallel():
    parallel = np.column_stack([np.full(20_000, 80.0), np.arange(20_000) * 0.018])
    explained = pglof.lof(np.vstack([[90, 0], parallel]), 3, "haversine").explain(0)
    assert len(explained.neighbors) == 20_000


@pytest.mark.parametrize("search", ["tree", "products", "pairs"])
def test_pieces_that_meet_too_many_ties_are_redone_whole(search, monkeypatch):
    forest = grown(np.vstack([np.eye(40), np.random.default_rng(0).random((300, 40)) + 5]))
    expected = lists(forest, 3, search)
    monkeypatch.setattr(neighbors, "_MOST_TIES", 20)
    for one, other in zip(lists(forest, 3, search), expected, strict=True):
        np.testing.assert_array_equal(one, other)
    assert expected[0].max() == 39


def test_thread_count_changes_no_bit_and_no_thread_stays():
    points, before = (
        np.round(np.random.default_rng(0).normal(size=(90_000, 3)), 2),
        threading.active_count(),
    )
    results = []
    for threads in (1, 5):
        with using(Resources(threads)):
            results.append(pglof.lof(points, 6).lof)
    np.testing.assert_array_equal(*results)
    assert threading.active_count() == before


def test_ties_past_the_memory_limit_are_refused():
    with using(Resources(max_memory=48 << 20)), pytest.raises(MemoryLimitError, match="tied"):
        pglof.lof(np.eye(1000), 2)
