import threading

import numpy as np
import pytest

import pglof
from pglof.engine.metrics import EUCLIDEAN
from pglof.engine.runtime.indexing import spans
from pglof.engine.runtime.resources import MemoryLimitError, Resources, using
from pglof.engine.search import neighbors
from pglof.engine.search.product_search import search_products
from pglof.engine.search.tree import plant
from pglof.engine.search.tree_search import search_tree


def grown(points, group_count=1):
    points = np.unique(points, axis=0)
    everyone = np.arange(len(points), dtype=np.int32)
    return plant(points, everyone, everyone % group_count, group_count)


def lists(forest, k, search):
    size = EUCLIDEAN.sizes(forest.points)
    found = neighbors.nearest(forest, forest.points, forest.groups, size, k, EUCLIDEAN, search)
    at = spans(found.start, found.length)
    return found.length, found.own, found.neighbor[at], found.distance[at]


SHAPES = {
    "normal": lambda rng, d: rng.normal(size=(2500, d)),
    "binary": lambda rng, d: rng.integers(0, 2, (1500, d + 8)).astype(float),
    "far from the origin": lambda rng, d: rng.normal(size=(2000, d)) + 1e12,
    "scales apart": lambda rng, d: (
        rng.normal(size=(2000, d)) * rng.choice([1e-9, 1, 1e60], (2000, 1))
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dimensions", "k", "groups"), [(2, 3, 1), (9, 16, 3), (70, 40, 1)])
def test_the_tree_and_the_products_give_the_same_lists(shape, dimensions, k, groups):
    forest = grown(SHAPES[shape](np.random.default_rng(k), dimensions), groups)
    by_tree, by_products = (lists(forest, k, search) for search in (search_tree, search_products))
    for one, other in zip(by_tree, by_products, strict=True):
        np.testing.assert_array_equal(one, other)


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
def test_awkward_shapes_read_few_leaves_for_each_point(shape):
    reads = []
    forest = grown(AWKWARD[shape](np.random.default_rng(0)))
    lists(forest, 10, lambda *arguments: reads.append(search_tree(*arguments)))
    assert sum(reads) < 20 * len(forest.points)


def test_a_million_rows_at_one_location_are_searched_once():
    points = np.vstack([np.zeros((1_000_000, 2)), np.random.default_rng(0).random((50, 2))])
    result = pglof.lof(points, 10)
    assert len(result._model.near.lists.start) == 51
    assert np.isfinite(result.lof).all()


def test_a_pole_ties_with_a_whole_parallel():
    parallel = np.column_stack([np.full(20_000, 80.0), np.arange(20_000) * 0.018])
    explained = pglof.lof(np.vstack([[90, 0], parallel]), 3, "haversine").explain(0)
    assert len(explained.neighbors) == 20_000


@pytest.mark.parametrize("search", [search_tree, search_products])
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
