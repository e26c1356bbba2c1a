"""Cosine distance, the method knn, and explanations that name columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import LocalOutlierFactor

import pglof
from tests import oracle


@pytest.mark.parametrize(("count", "dimensions"), [(300, 3), (1500, 48), (400, 385)])
def test_cosine_equals_scikit_learn(count, dimensions):
    rng = np.random.default_rng(dimensions)
    vectors, new = (rng.normal(size=(n, dimensions)) * rng.random((n, 1)) for n in (count, 70))
    theirs = LocalOutlierFactor(10, metric="cosine", novelty=True).fit(vectors)
    result = pglof.lof(vectors, 10, "cosine")
    np.testing.assert_allclose(result.lof, -theirs.negative_outlier_factor_, 1e-7)
    np.testing.assert_allclose(result.k_distance, theirs.kneighbors()[0][:, -1], 1e-9)
    np.testing.assert_allclose(result.predict(new).lof, -theirs.score_samples(new), 1e-7)


@pytest.mark.parametrize("factor", [2, 3, 0.1, 1 / 7, 1e-100, 1e100])
def test_vectors_of_one_direction_are_one_location(factor):
    rng = np.random.default_rng(0)
    vectors = np.vstack([rng.normal(size=(30, 6)), rng.integers(1, 10, (30, 6)) / 10])
    scaled, copied = (
        pglof.lof(np.vstack([vectors, vectors * x]), 3, "cosine") for x in (factor, 1)
    )
    np.testing.assert_array_equal(scaled.lof, copied.lof)


def test_counts_whose_cosines_are_equal_on_paper_all_tie():
    counts = np.random.default_rng(0).poisson(0.4, (300, 12)).astype(float)
    counts = counts[counts.any(axis=1)]
    result = pglof.lof(counts, 5, "cosine", duplicates="keep", method="simplified")
    products, squares = counts @ counts.T, (counts**2).sum(axis=1)
    for row in np.flatnonzero(result.k_distance > 0)[:60]:
        # A ratio of small whole numbers is the same float wherever it is the same number.
        closeness = np.delete(products[row] ** 2 / squares, row)
        expected = np.count_nonzero(closeness >= np.sort(closeness)[-5])
        assert sum(each["copies"] for each in result.explain(row).neighbors) == expected


def test_a_zero_vector_is_out_of_range():
    vectors = np.vstack([np.zeros(4), np.random.default_rng(0).normal(size=(30, 4))])
    with pytest.warns(pglof.LofWarning, match="1 out of range"):
        assert np.isnan(pglof.lof(vectors, 3, "cosine").lof).tolist() == [True] + [False] * 30
    failed = pglof.check(pd.DataFrame({"v": list(vectors)}), metric="cosine")
    assert failed.problem.tolist() == ["out_of_range"] and "no direction" in failed.hint[0]


def test_a_frame_takes_its_vectors_or_all_its_numbers_under_cosine():
    vectors = np.random.default_rng(0).random((40, 3))
    expected = oracle.lof(vectors, 3, "cosine")
    for frame in (
        pd.DataFrame(vectors, columns=["x", "y", "weight"]),
        pd.DataFrame({"lat": vectors[:, 0], "lon": vectors[:, 1], "embedding": list(vectors)}),
    ):
        oracle.assert_agree(pglof.lof(frame, 3, "cosine"), expected)


def test_knn_is_the_k_distance_over_the_median_rows():
    result = pglof.lof([0, 1, 3, 7, 15, 15], 1, method="knn")
    assert result.lof.tolist() == [1 / 3, 1 / 3, 2 / 3, 4 / 3, 8 / 3, 8 / 3]
    np.testing.assert_array_equal(result.lrd, 1 / result.k_distance)
    assert result.explain(3).summary.startswith(
        "This row scores 1.33: its nearest neighbour is within 4; the median row's is within 3."
    )
    with pytest.raises(pglof.LofError, match="knn cannot be used with duplicates keep"):
        pglof.lof([0, 1, 3], 1, method="knn", duplicates="keep")


@pytest.mark.parametrize("options", [{}, {"components": 3}])
def test_an_explanation_names_the_columns_that_matter_in_their_own_units(options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"sqft": rng.normal(2e3, 400, 500), "bedrooms": 3, "age": rng.normal(50, 9, 500)}
    )
    frame.loc[:200, "bedrooms"], frame.loc[7, "bedrooms"] = 2, 33
    frame.loc[8, ["sqft", "age"]] = 24_000, 500
    result = pglof.lof(frame, scale="robust", **options)
    assert result.explain(7).summary.endswith(". Its bedrooms is 33; theirs is 3.")
    summary = result.explain(8).summary
    assert "sqft is 24,000; theirs is 2," in summary and "age is 500; theirs is " in summary
    assert "bedrooms" not in summary


def test_an_explanation_names_no_column_where_none_stands_out():
    result = pglof.lof(np.random.default_rng(0).normal(size=(200, 100)))
    assert "Its" not in result.explain(0).summary
