import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import LocalOutlierFactor

import pglof
from pglof import LofError, LofWarning
from tests import oracle
from tests.cases import CASES

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(200, 2))


@pytest.mark.filterwarnings("ignore::pglof.LofWarning")
@pytest.mark.parametrize("compute", [pglof.lof, oracle.lof])
@pytest.mark.parametrize("name", CASES)
def test_known_cases(compute, name):
    case = CASES[name]
    result = compute(case.points, **case.options)
    np.testing.assert_allclose(result.lof, np.array(case.lof, float), 1e-8)
    np.testing.assert_allclose(result.k_distance, np.array(case.k_distance, float), 1e-8)


@pytest.mark.parametrize("dimensions", [1, 2, 7, 40])
def test_equals_scikit_learn_where_nothing_ties(dimensions):
    points, new = (np.random.default_rng(n).normal(size=(n, dimensions)) * 100 for n in (1500, 90))
    peer = LocalOutlierFactor(12, novelty=True, algorithm="ball_tree").fit(points)
    result = pglof.lof(points, 12)
    np.testing.assert_allclose(result.lof, -peer.negative_outlier_factor_, 1e-8)
    np.testing.assert_allclose(result.predict(new).lof, -peer.score_samples(new), 1e-8)


def test_haversine_equals_scikit_learn():
    points = RNG.uniform([-90, -180], [90, 180], (800, 2))
    peer = LocalOutlierFactor(10, metric="haversine").fit(np.radians(points))
    np.testing.assert_allclose(
        pglof.lof(points, 10, "haversine").lof, -peer.negative_outlier_factor_, 1e-8
    )


@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e100])
def test_units_change_no_score(unit):
    np.testing.assert_allclose(pglof.lof(POINTS * unit).lof, pglof.lof(POINTS).lof, 1e-12)


@pytest.mark.parametrize(
    "convert", [list, pd.DataFrame, np.asfortranarray, lambda x: x.astype(str), np.float32]
)
def test_any_array_like_gives_the_same_scores(convert):
    points = np.round(POINTS, 1)
    np.testing.assert_array_equal(pglof.lof(convert(points), 5).lof, pglof.lof(points, 5).lof)


def test_contamination_is_counted_in_decimal():
    assert pglof.lof(POINTS[:100], 5, contamination=0.29).is_outlier.sum() == 29


def test_contamination_never_flags_an_ordinary_score():
    ring = np.column_stack([np.cos(np.arange(40) * np.pi / 20), np.sin(np.arange(40) * np.pi / 20)])
    assert not pglof.lof(ring, 2, contamination=0.2).is_outlier.any()


def test_no_points_give_no_scores():
    assert pglof.lof([], metric="haversine").lof.shape == (0,)
    assert pglof.lof(np.empty((0, 3)), partition_by=[]).lof.shape == (0,)


def test_one_warning_counts_unscored_rows_by_cause():
    points = np.vstack([POINTS, [[np.nan, 0], [np.inf, 0], [1e308, 0], [0, 0]]])
    with pytest.warns(LofWarning) as caught:
        pglof.lof(points, 3, partition_by=[1] * 203 + [2])
    assert [str(warning.message) for warning in caught] == [
        "4 of 204 rows in the array cannot be scored: 1 with missing or non-numeric coordinates, "
        "2 out of range, 1 in a group with too few locations"
    ]


@pytest.mark.parametrize("method", ["lof", "simplified", "knn"])
@pytest.mark.parametrize("options", [{}, {"k_max": 9}, {"duplicates": "collapse"}], ids=str)
def test_the_two_figures_of_an_explanation_divide_to_its_score(method, options):
    random = np.random.default_rng(4)
    points = random.normal(size=(150, 2)) * 10 ** random.uniform(0, 3, (150, 1))
    result = pglof.lof(np.vstack([points, points[:20]]), 5, method=method, **options)
    for row, lof in enumerate(result.lof):
        sentence = result.explain(row).summary.split(". ")[0].replace(",", "").rstrip(".")
        mine, theirs = (float(part.split()[-1]) for part in sentence.split("; "))
        assert mine / theirs == pytest.approx(lof, rel=0.01)


def test_under_loop_an_explanation_compares_the_standard_distances():
    summary = pglof.lof([[0], [1], [2], [3], [10]], 1, method="loop").explain(4).summary
    assert "its nearest neighbour is about 7 away; theirs is about 1 away." in summary


def test_an_explanation_names_the_neighbours_and_the_telling_column():
    explained = pglof.lof([[0, 0], [1, 0], [0, 1], [1, 1], [0, 9]], 2).explain(4)
    assert explained.summary == (
        "This row scores 8.03: its reach to its 2 nearest neighbours is 8.03; "
        "theirs is typically 1. Its column 1 is 9; theirs is 1."
    )
    assert [neighbor["row"] for neighbor in explained.neighbors] == [2, 3]
    np.testing.assert_allclose(explained.contributions, [1 / 129, 128 / 129])


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (POINTS, {"k": 0}, "k must be 1 or more"),
        (POINTS, {"k": 2.5}, "whole number"),
        (POINTS, {"k": 1001}, "past the limit"),
        (POINTS[:8], {"k": 10}, "k = 10 needs at least 11 distinct locations, but the array has 8"),
        (POINTS, {"k": 5, "k_max": 4}, "k_max = 4 is below k = 5"),
        (POINTS, {"k": 5, "k_max": 300}, "more than 200 values"),
        (POINTS, {"metric": "manhattan"}, "haversine, euclidean"),
        (POINTS, {"metric": "haversine", "scale": "robust"}, "scale .* haversine"),
        (POINTS, {"threshold": 2, "contamination": 0.1}, "threshold and contamination"),
        (POINTS, {"contamination": 5}, "at most 0.5"),
        (POINTS, {"threshold": float("nan")}, "finite"),
        (POINTS, {"method": "loop", "duplicates": "keep"}, "loop .* keep"),
        (POINTS, {"components": 3}, "more than the 2 columns"),
        (POINTS, {"partition_by": [1, 2]}, "a label for each"),
        (POINTS * 0.1 + [120, 30], {"metric": "haversine"}, "swapped"),
        (POINTS * 1e5, {"metric": "haversine"}, "projected"),
        (POINTS * np.nan, {}, "200 with missing"),
        ([[1, 2], [3]], {}, "rows of one length"),
        ([["a", "b"]], {}, "must be numbers"),
        (np.zeros((3, 3)), {"metric": "haversine"}, "not 3 coordinates"),
        (np.zeros((3, 2001)), {}, "past the limit"),
    ],
)
def test_a_bad_call_says_what_is_wrong(points, options, message):
    with pytest.raises(LofError, match=message):
        pglof.lof(points, **options)
