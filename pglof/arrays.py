"""pglof on NumPy arrays, with no database."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pglof.engine.analysis import explanation, tuning
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats, Index, Mask
from pglof.engine.scoring import baseline, diagnosis
from pglof.engine.scoring.model import Model, fit
from pglof.spec.errors import LofError, LofWarning
from pglof.spec.options import DEFAULT_K, Options, check_dimensions

_NAME = "the array"


@dataclass(frozen=True)
class Scores:
    """An entry for each point, in input order. A point with no score has NaN and False."""

    lof: Floats
    k_distance: Floats
    lrd: Floats
    is_outlier: Mask


@dataclass(frozen=True)
class Explanation:
    """Why a point has its score. Each neighbouring location is named by its first row."""

    lof: float
    summary: str
    neighbors: list[dict[str, float]]
    contributions: list[float] | None


@dataclass(frozen=True)
class Result(Scores):
    """The scores of an array, which can also score new points and explain its own."""

    _model: Model = field(repr=False)
    _coordinates: Floats = field(repr=False)
    _labels: dict[Any, int] | None = field(repr=False)

    def predict(self, points: ArrayLike, partition: ArrayLike | None = None) -> Scores:
        """Score new points, each as one more row that changes no other."""
        coordinates = _coordinates(points, "euclidean")
        if coordinates.shape[1] != self._coordinates.shape[1]:
            raise LofError(
                f"each new point has {coordinates.shape[1]} coordinates, "
                f"but the scored points have {self._coordinates.shape[1]}",
                "Pass a row for each point, even for a single one.",
            )
        if (partition is None) != (self._labels is None):
            raise LofError("partition must be given if, and only if, partition_by was")
        groups, labels = _groups(partition, len(coordinates))
        if labels is not None and self._labels is not None:
            groups = np.array([self._labels.get(label, -1) for label in labels], np.int32)[groups]
        scores = baseline.predict(self._model, coordinates, groups)[0]
        diagnosis.report_unscored(scores, "the new points", _Warnings())
        return Scores(*scores[:4])

    def explain(self, row: int) -> Explanation:
        """Say why the point in this row has its score."""
        layout = self._model.layout
        group = layout.groups[layout.location[[row]]]
        found = explanation.explain(self._model, self._coordinates[[row]], group)[0]
        rows = [np.flatnonzero(layout.location == location) for location in found.locations]
        columns = (found.distances.tolist(), found.copies.tolist(), found.scores.tolist())
        neighbors = [
            {"row": int(there[0]), "distance": distance, "copies": copies, "lof": lof}
            for there, distance, copies, lof in zip(rows, *columns, strict=True)
        ]
        shares = None if found.shares is None else found.shares.tolist()
        return Explanation(found.lof, found.summary, neighbors, shares)


def lof(
    points: ArrayLike,
    k: int = DEFAULT_K,
    metric: str = "euclidean",
    *,
    partition_by: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Score points, one to a row: (latitude, longitude) in degrees under `haversine`.

    `partition_by` has a label, or a row of labels, for each point. The other options are those
    of lof_scores: k_max, duplicates, method, threshold, contamination, scale and components.
    """
    settings = _options(k=k, metric=metric, **options).settings()
    coordinates = _coordinates(points, settings.metric)
    groups, labels = _groups(partition_by, len(coordinates))
    diagnosis.refuse_swapped(coordinates, settings, _NAME)
    model = fit(coordinates, groups, len(labels or "1"), settings)
    diagnosis.refuse_unscorable(model, _NAME, labels is not None)
    scores = diagnosis.row_scores(model)
    diagnosis.report_unscored(scores, _NAME, _Warnings())
    if labels is not None:
        diagnosis.report_small_groups(diagnosis.Groups.of(model.layout), settings, _Warnings())
    return Result(*scores[:4], model, coordinates, labels)


def tune(
    points: ArrayLike,
    ks: Sequence[int] | None = None,
    contaminations: Sequence[float] | None = None,
    *,
    partition_by: ArrayLike | None = None,
    **options: Any,
) -> list[tuning.Tuning]:
    """Choose k and contamination together: an entry for each contamination, one the best."""
    given = _options(**options)
    coordinates = _coordinates(points, given.metric)
    groups, labels = _groups(partition_by, len(coordinates))
    grids = [None if grid is None else np.asarray(grid).tolist() for grid in (ks, contaminations)]
    return tuning.tune(
        coordinates, groups, len(labels or "1"), given, grids[0], grids[1], _NAME, _Warnings()
    )


class _Warnings:
    def warn(self, message: str, hint: str | None = None) -> None:
        warnings.warn(message, LofWarning, stacklevel=4)

    notice = warn


def _options(**options: Any) -> Options:
    for name in ("columns", "id_column"):
        if name in options:
            raise LofError(f"{name} is for tables", "Pass just the coordinates, a row for each.")
    return Options(**options)


def _coordinates(points: ArrayLike, metric: str | None) -> Floats:
    try:
        given = np.asarray(points)
        if given.dtype.kind in "cmM":
            raise TypeError(f"they are {given.dtype}")
        values = (
            as_printed(given) if given.dtype == np.float32 else np.array(given, float, order="C")
        )
    except (TypeError, ValueError) as error:
        raise LofError(f"points must be numbers, in rows of one length ({error})") from None
    if np.ma.is_masked(points):
        values[np.ma.getmaskarray(np.asanyarray(points))] = np.nan
    if values.ndim == 1:
        values = values.reshape(-1, 2 if metric == "haversine" and not len(values) else 1)
    if values.ndim != 2 or not values.shape[1]:
        raise LofError(f"points must have a row for each point, not the shape {values.shape}")
    if metric == "haversine" and values.shape[1] != 2:
        raise LofError(f"haversine takes (latitude, longitude), not {values.shape[1]} coordinates")
    check_dimensions(values.shape[1])
    return values


def _groups(partition: ArrayLike | None, count: int) -> tuple[Index, dict[Any, int] | None]:
    """Each row's group, and each label's. None and NaN are one group."""
    if partition is None:
        return np.zeros(count, np.int32), None
    given = np.asarray(partition, None if hasattr(partition, "dtype") else object)
    if given.ndim not in (1, 2) or len(given) != count:
        raise LofError(f"partition_by must have a label for each of the {count:,} points")
    if given.ndim == 1 and given.dtype.kind in "iub":
        distinct, groups = np.unique(given, return_inverse=True)
        return groups.astype(np.int32), {(x,): at for at, x in enumerate(distinct.tolist())}
    labels: dict[Any, int] = {}
    columns = [
        [x if x == x else None for x in column] for column in np.atleast_2d(given.T).tolist()
    ]
    codes = [labels.setdefault(label, len(labels)) for label in zip(*columns, strict=True)]
    return np.array(codes, np.int32), labels
