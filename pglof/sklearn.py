"""scikit-learn's LocalOutlierFactor, scored by pglof's engine."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from pglof.engine import pipeline
from pglof.engine.metrics import LARGEST, SCORABLE
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.engine.scoring import baseline
from pglof.engine.scoring.model import Model
from pglof.engine.settings import Settings
from pglof.spec.errors import PAST_LIMIT, LofError, LofWarning
from pglof.spec.options import MAX_DIMENSIONS, Options

__all__ = ["LocalOutlierFactor"]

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

    `metric` is Euclidean, or "haversine" on (latitude, longitude) in radians. All rows that tie at
    the k-distance are neighbours, and `duplicates` ("distinct", "collapse" or "keep") says how
    equal rows count. `algorithm`, `leaf_size` and `n_jobs` affect only `kneighbors`.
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
        settings = self._settings()
        rows = self._rows(X, reset=True, ensure_min_samples=2)
        fitted = _fit(_coordinates(rows, settings), settings)
        self._model, self._fit_X = fitted, rows
        self.negative_outlier_factor_ = _negated(fitted.row_scores())
        self.n_neighbors_ = fitted.fitted.settings.ks[0]
        self.n_samples_fit_ = len(rows)
        self.effective_metric_ = settings.metric.name
        self.effective_metric_params_: dict[str, Any] = {}
        self.offset_ = _AUTO_OFFSET
        if settings.contamination is not None:
            # Between infinite scores, which "keep" can give, a percentile would be NaN.
            finite = np.nan_to_num(self.negative_outlier_factor_)
            self.offset_ = float(np.percentile(finite, 100 * settings.contamination))
        self._search = NearestNeighbors(
            n_neighbors=self.n_neighbors_,
            algorithm=self.algorithm,
            leaf_size=self.leaf_size,
            metric=settings.metric.name,
            n_jobs=self.n_jobs,
        )
        return self

    @_only_with(novelty=False)  # type: ignore[untyped-decorator]
    def fit_predict(self, X: ArrayLike, y: object = None) -> Ints:
        """Score the rows of X: -1 for an outlier, and 1 for the rest."""
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @_only_with(novelty=True)  # type: ignore[untyped-decorator]
    def predict(self, X: ArrayLike | None = None) -> Ints:
        """-1 for each new row that is an outlier, and 1 for the rest. No X is the fitted rows."""
        check_is_fitted(self)
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    @_only_with(novelty=True)  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """`score_samples` less `offset_`: negative for an outlier."""
        scores: Floats = self.score_samples(X)
        return scores - self.offset_

    @_only_with(novelty=True)  # type: ignore[untyped-decorator]
    def score_samples(self, X: ArrayLike) -> Floats:
        """Minus the LOF of each new row."""
        check_is_fitted(self)
        points = _coordinates(self._rows(X, reset=False), self._model.fitted.settings)
        return _negated(baseline.predict(self._model, points, np.zeros(len(points), np.int32))[0])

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
        return tags

    def _settings(self) -> Settings:
        is_euclidean = self.metric in ("euclidean", "l2") or (
            self.metric == "minkowski" and self.p == 2
        )
        if self.metric_params or not (is_euclidean or self.metric == "haversine"):
            raise LofError(
                f"metric={self.metric!r} with p={self.p!r} and "
                f"metric_params={self.metric_params!r} is not supported",
                'Pass "euclidean", "minkowski" with p=2, or "haversine", with no metric_params.',
            )
        given: dict[str, Any] = {"k": self.n_neighbors, "duplicates": self.duplicates}
        if self.contamination != "auto":
            given["contamination"] = self.contamination
        return Settings.of(Options(metric="euclidean" if is_euclidean else "haversine", **given))

    def _rows(self, X: ArrayLike, **checks: Any) -> Floats:
        given = validate_data(
            self, X, accept_sparse="csr", dtype=(np.float64, np.float32), **checks
        )
        if given.shape[1] > MAX_DIMENSIONS:
            message = f"{given.shape[1]:,} features is past the limit of {MAX_DIMENSIONS:,}"
            raise LofError(message, "Reduce them first, as with PCA.", PAST_LIMIT)
        rows = np.array(given.toarray() if issparse(given) else given, order="C")
        return as_printed(rows) if rows.dtype == np.float32 else rows

    def _queries(self, X: ArrayLike | None) -> Floats | None:
        return None if X is None else self._rows(X, reset=False)

    def _searcher(self) -> NearestNeighbors:
        """Fitted on first use: scoring never needs scikit-learn's slower tree."""
        check_is_fitted(self)
        if not hasattr(self._search, "n_samples_fit_"):
            self._search.fit(self._fit_X)
        return self._search


def _coordinates(rows: Floats, settings: Settings) -> Floats:
    if settings.metric.is_geographic and rows.shape[1] != 2:
        raise LofError(f"haversine takes (latitude, longitude), not {rows.shape[1]} features")
    return np.degrees(rows) if settings.metric.is_geographic else rows


def _fit(points: Floats, settings: Settings) -> Model:
    """Where there are too few rows for k, lower it as scikit-learn does, and say so."""
    rows = pipeline.Dataset.whole("X", points)
    fitted = pipeline.fit(rows, settings, must_score=False)
    _refuse_out_of_range(fitted.layout.cause)
    most, k = fitted.layout.group_sizes.largest(settings), settings.ks[0]
    if most > k:
        return fitted
    if most == 1:
        raise LofError("every row of X is the same", 'duplicates="keep" scores them all 1.')
    unit = "rows" if settings.duplicates == "keep" else "distinct rows"
    message = f"n_neighbors = {k} needs {k + 1} {unit}, but X has {most}, so {most - 1} is used"
    warnings.warn(message, LofWarning, stacklevel=3)
    return pipeline.fit(rows, replace(settings, ks=(most - 1,)))


def _negated(scores: baseline.RowScores) -> Floats:
    _refuse_out_of_range(scores.cause)
    return -scores.lof


def _refuse_out_of_range(cause: np.ndarray) -> None:
    if count := np.count_nonzero(cause != SCORABLE):
        raise LofError(
            f"X is out of range in {count:,} of its rows",
            f"haversine takes (latitude, longitude) in radians; no value may pass {LARGEST:g}.",
        )
