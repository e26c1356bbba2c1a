"""The estimator: scikit-learn's arguments, attributes and methods."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from pglof.engine.runtime.kernels import Floats, Ints
from pglof.sklearn.scorers import ListScorer, ModelScorer
from pglof.spec.errors import LofWarning
from pglof.spec.options import MAX_DIMENSIONS, MAX_K, Kind, Options, checked

# What contamination="auto" means in scikit-learn. pglof's own threshold is 2.
_AUTO_OFFSET = -1.5


def _only_with(novelty: bool) -> Any:
    """Hide a method from hasattr, which is how a Pipeline learns what its last step can do."""

    def check(estimator: LocalOutlierFactor) -> bool:
        if bool(estimator.novelty) != novelty:
            raise AttributeError(f"this method needs novelty={novelty}")
        return True

    return available_if(check)


class LocalOutlierFactor(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for sklearn.neighbors.LocalOutlierFactor, with its arguments and attributes.

    Under Euclidean, haversine and cosine distance, all rows that tie at the k-distance are
    neighbours, and `duplicates` ("distinct", "collapse" or "keep") says how equal rows count. Any
    other metric takes its neighbours from scikit-learn, and gives scikit-learn's scores.
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        duplicates: str = "distinct",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs
        self.duplicates = duplicates

    def fit(self, X: ArrayLike, y: object = None) -> LocalOutlierFactor:
        """Score the rows of X, into `negative_outlier_factor_`."""
        share: Any = None if self.contamination == "auto" else self.contamination
        # Past pglof's limit on k, scikit-learn finds the neighbours.
        k = checked("n_neighbors", self.n_neighbors, Kind("integer", "", least=1))
        options = Options(duplicates=self.duplicates, contamination=share)
        self._fit_X = rows = self._rows(X, reset=True, ensure_min_samples=2)
        self.n_samples_fit_ = count = rows.shape[0]
        if k >= count:
            message = (
                f"n_neighbors = {k} needs {k + 1} rows, but X has {count}, so {count - 1} is used"
            )
            warnings.warn(message, LofWarning, stacklevel=2)
        self.n_neighbors_ = min(k, count - 1)
        names = ("algorithm", "leaf_size", "metric", "p", "metric_params", "n_jobs")
        self._search = NearestNeighbors(
            n_neighbors=self.n_neighbors_, **{name: getattr(self, name) for name in names}
        )
        self._scorer: ModelScorer | ListScorer
        if metric := self._own_metric():
            self._scorer = ModelScorer(rows, replace(options, k=self.n_neighbors_, metric=metric))
            self.n_neighbors_ = self._search.n_neighbors = self._scorer.k
            self.effective_metric_, self.effective_metric_params_ = metric, dict[str, Any]()
        else:
            search = self._search.fit(rows)
            self._scorer = ListScorer(search.kneighbors)
            self.effective_metric_ = search.effective_metric_
            self.effective_metric_params_ = search.effective_metric_params_
        self.negative_outlier_factor_ = -self._scorer.scores.astype(rows.dtype)
        self.offset_ = _AUTO_OFFSET
        if options.contamination is not None:
            # Between infinite scores, which "keep" can give, a percentile would be NaN.
            finite = np.nan_to_num(self.negative_outlier_factor_)
            self.offset_ = float(np.percentile(finite, 100 * options.contamination))
        return self

    @_only_with(novelty=False)  # type: ignore[untyped-decorator]
    def fit_predict(self, X: ArrayLike, y: object = None) -> Ints:
        """Score the rows of X: -1 for an outlier, and 1 for the rest."""
        return self.fit(X)._predict()

    @_only_with(novelty=True)  # type: ignore[untyped-decorator]
    def predict(self, X: ArrayLike | None = None) -> Ints:
        """-1 for each new row that is an outlier, and 1 for the rest. No X is the fitted rows."""
        return self._predict(X)

    @_only_with(novelty=True)  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """`score_samples` less `offset_`: negative for an outlier."""
        scores: Floats = self.score_samples(X)
        return scores - self.offset_

    @_only_with(novelty=True)  # type: ignore[untyped-decorator]
    def score_samples(self, X: ArrayLike) -> Floats:
        """Minus the LOF of each new row."""
        check_is_fitted(self)
        rows = self._rows(X, reset=False)
        return -self._scorer.of_new(rows).astype(rows.dtype)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Exactly `n_neighbors` rows each, by scikit-learn's search, so ties are cut short."""
        return self._searcher().kneighbors(self._queries(X), n_neighbors, return_distance)

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a sparse matrix."""
        return self._searcher().kneighbors_graph(self._queries(X), n_neighbors, mode)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _predict(self, X: ArrayLike | None = None) -> Ints:
        check_is_fitted(self)
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    def _own_metric(self) -> str | None:
        """The name of the metric in pglof, if pglof can find the neighbours."""
        is_too_large = self._fit_X.shape[1] > MAX_DIMENSIONS or self.n_neighbors_ > MAX_K
        if self.metric_params or is_too_large:
            return None
        if self.metric in ("euclidean", "l2") or (self.metric == "minkowski" and self.p == 2):
            return "euclidean"
        if self.metric == "cosine":
            # scikit-learn gives a zero vector a distance, and is quicker on sparse ones.
            is_plain = isinstance(self._fit_X, np.ndarray) and self._fit_X.any(axis=1).all()
            return "cosine" if is_plain and self._fit_X.shape[1] > 1 else None
        return "haversine" if self.metric == "haversine" else None

    def _rows(self, X: ArrayLike, **checks: Any) -> Any:
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        kinds = (np.float64, np.float32)
        return validate_data(
            self, X, accept_sparse="csr", dtype=kinds, copy=True, ensure_all_finite=finite, **checks
        )

    def _queries(self, X: ArrayLike | None) -> Floats | None:
        return None if X is None else self._rows(X, reset=False)

    def _searcher(self) -> NearestNeighbors:
        """Fitted on first use, where scoring did not need scikit-learn's slower tree."""
        check_is_fitted(self)
        if not hasattr(self._search, "n_samples_fit_"):
            self._search.fit(self._fit_X)
        return self._search
