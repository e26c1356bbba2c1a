"""The estimator, beside scikit-learn's own."""

import inspect
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pglof
from pglof import LofError, LofWarning
from pglof.sklearn import LocalOutlierFactor

THEIR_TESTS = "sklearn.neighbors.tests.test_lof"
BOTH = (LocalOutlierFactor, neighbors.LocalOutlierFactor)
X, NEW = np.split(np.random.default_rng(0).normal(0, 0.3, (400, 2)), [300])
PILED = np.vstack([X, np.zeros((60, 2))])
ARGUMENTS = [
    {},
    {"n_neighbors": 5, "contamination": 0.07, "metric": "euclidean", "n_jobs": 2},
    {"metric": "haversine", "algorithm": "ball_tree", "contamination": 0.5},
]


@pytest.mark.filterwarnings("ignore::pglof.LofWarning", "ignore:Skipping check")
@pytest.mark.parametrize("novelty", [False, True])
def test_it_passes_the_estimator_checks(novelty):
    results = check_estimator(LocalOutlierFactor(novelty=novelty), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 35


def test_it_takes_scikit_learns_arguments_with_their_defaults():
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(kind).parameters.values()]
        for kind in BOTH
    )
    assert ours[:-1] == theirs


@pytest.mark.parametrize("arguments", ARGUMENTS)
def test_labels_and_attributes_are_scikit_learns(arguments):
    ours, theirs = (kind(**arguments) for kind in BOTH)
    frame = pd.DataFrame(X, columns=["a", "b"])
    np.testing.assert_array_equal(ours.fit_predict(frame), theirs.fit_predict(frame))
    for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
        if name in ("negative_outlier_factor_", "offset_"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-7)
        else:
            np.testing.assert_equal(getattr(ours, name), getattr(theirs, name), name)


@pytest.mark.parametrize("arguments", ARGUMENTS)
def test_new_rows_get_scikit_learns_answers_after_pickling(arguments):
    ours, theirs = (kind(novelty=True, **arguments).fit(X) for kind in BOTH)
    ours = pickle.loads(pickle.dumps(ours))
    for method in ("score_samples", "decision_function", "predict", "kneighbors"):
        np.testing.assert_allclose(
            getattr(ours, method)(NEW), getattr(theirs, method)(NEW), 0, 1e-7
        )
    np.testing.assert_array_equal(ours.predict(), theirs.predict())
    assert (ours.kneighbors_graph(n_neighbors=3) != theirs.kneighbors_graph(n_neighbors=3)).nnz == 0


@pytest.mark.parametrize("novelty", [False, True])
def test_a_pipeline_offers_the_same_methods_and_labels(novelty):
    ours, theirs = (make_pipeline(StandardScaler(), kind(novelty=novelty)) for kind in BOTH)
    for method in ("fit_predict", "predict", "decision_function", "score_samples"):
        assert hasattr(ours, method) == hasattr(theirs, method)
    labels = [p.fit(X).predict(NEW) if novelty else p.fit_predict(X) for p in (ours, theirs)]
    np.testing.assert_array_equal(*labels)


def test_a_refit_forgets_the_old_neighbors():
    estimator = LocalOutlierFactor().fit(X)
    assert estimator.kneighbors()[1].shape == (300, 20)
    assert estimator.fit(NEW).kneighbors()[1].shape == (100, 20)


@pytest.mark.parametrize("rows", [X[:20], X[:8], np.repeat(X[:8], 5, axis=0)])
def test_k_is_lowered_only_with_a_warning(rows):
    most = len(np.unique(rows, axis=0)) - 1
    with pytest.warns(LofWarning, match=f"n_neighbors = 20 .* so {most} is used"):
        estimator = LocalOutlierFactor(duplicates="collapse").fit(rows)
    assert (estimator.n_neighbors, estimator.n_neighbors_) == (20, most)
    expected = pglof.lof(rows, most, duplicates="collapse").lof
    np.testing.assert_array_equal(-estimator.negative_outlier_factor_, expected)


@pytest.mark.parametrize("duplicates", ["distinct", "collapse", "keep"])
def test_duplicates_count_as_in_pglof(duplicates):
    estimator = LocalOutlierFactor(duplicates=duplicates, contamination=0.01)
    assert -1 in estimator.fit_predict(PILED)
    expected = pglof.lof(PILED, duplicates=duplicates).lof
    np.testing.assert_array_equal(-estimator.negative_outlier_factor_, expected)
    assert np.isfinite(estimator.offset_)


def test_sparse_and_single_precision_rows_score_as_pglof_scores_them():
    single = X.astype(np.float32)
    for given, dense in ((sparse.csr_array(X), X), (single, single)):
        scores = LocalOutlierFactor().fit(given).negative_outlier_factor_
        np.testing.assert_array_equal(
            -scores, pglof.lof(dense).lof.astype(dense.dtype), strict=True
        )


@pytest.mark.filterwarnings("ignore:Duplicate values", "ignore:Parameter p")
@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ({"metric": "cosine"}, np.vstack([X, [0, 0]])),
        ({"p": 1}, X.astype(np.float32)),
        ({"metric_params": {"w": np.array([1.0, 2.0])}, "algorithm": "brute"}, X),
        ({"metric": "precomputed"}, pairwise_distances(X)),
        ({"metric": lambda a, b: np.abs(a - b).max(), "n_neighbors": 3}, X[:40]),
        ({"metric": "manhattan"}, PILED),
        ({"n_neighbors": 5}, sparse.random_array((40, 2001), density=0.1, rng=0, format="csr")),
    ],
)
def test_what_pglof_cannot_search_gets_scikit_learns_scores(arguments, rows):
    ours, theirs = (kind(novelty=True, **arguments).fit(rows) for kind in BOTH)
    for found, expected in (
        (ours.negative_outlier_factor_, theirs.negative_outlier_factor_),
        (ours.score_samples(rows[:9]), theirs.score_samples(rows[:9])),
    ):
        np.testing.assert_allclose(found, expected, 1e-5, strict=True)
    assert ours.effective_metric_ == theirs.effective_metric_


@pytest.mark.filterwarnings("ignore:Duplicate values")
@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3] * 10 + [1000],
        [1, 2, 3] * 200 + [1000],
        [*range(20)] * 5 + [1000, 2000],
        [7] * 30 + [1000],
        [7] * 30,
    ],
)
def test_among_few_distinct_values_the_outliers_are_scikit_learns(values):
    rows = np.array(values, float).reshape(-1, 1)
    ours, theirs = (kind(novelty=True).fit(rows) for kind in BOTH)
    assert ours.predict().tolist() == [-1 if value >= 1000 else 1 for value in values]
    np.testing.assert_array_equal(ours.predict(), theirs.predict())
    assert ours.predict([[values[0]], [5000]]).tolist() == [1, -1]
    assert np.isfinite([*ours.negative_outlier_factor_, *ours.score_samples([[5000]])]).all()


def test_it_passes_most_of_scikit_learns_own_tests(tmp_path, kernels):
    """The rest look for scikit-learn's messages, or for how it treats equal rows."""
    (tmp_path / "swap.py").write_text(
        "import pglof.sklearn, sklearn.neighbors\n"
        "sklearn.neighbors.LocalOutlierFactor = pglof.sklearn.LocalOutlierFactor\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "swap", "--pyargs", THEIR_TESTS],
        cwd=tmp_path,
        env=os.environ | {"SKLEARN_RUN_FLOAT32_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    assert int(re.findall(r"(\d+) passed", done.stdout)[-1]) >= 100


@pytest.mark.parametrize(
    ("arguments", "rows", "message"),
    [
        ({"contamination": 0.7}, X, "at most 0.5"),
        ({"contamination": "half"}, X, "must be a number"),
        ({"n_neighbors": 0}, X, "1 or more"),
        ({"metric": "haversine"}, X + 48, "in radians"),
        ({"metric": "haversine"}, np.hstack([X, X]), "not 4 features"),
    ],
)
def test_what_is_not_supported_says_so(arguments, rows, message):
    with pytest.raises(LofError, match=message):
        LocalOutlierFactor(**arguments).fit(rows)


def test_cosine_is_searched_by_pglof_and_gives_scikit_learns_scores():
    rows, new = np.split(np.random.default_rng(0).normal(size=(400, 30)), [380])
    ours, theirs = (kind(metric="cosine", novelty=True).fit(rows) for kind in BOTH)
    np.testing.assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    np.testing.assert_allclose(ours.score_samples(new), theirs.score_samples(new))
    with pytest.raises(ValueError, match="no vector of zeros"):
        ours.score_samples(np.zeros((1, 30)))
