"""pglof on NumPy arrays, with no database."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pglof.engine import pipeline
from pglof.engine.analysis import explanation, tuning
from pglof.engine.metrics import EUCLIDEAN, Metric
from pglof.engine.pipeline import Dataset
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats, Index, Mask
from pglof.engine.scoring.model import Model
from pglof.engine.settings import Settings
from pglof.spec.errors import LofError, LofWarning
from pglof.spec.options import Options, check_dimensions
from pglof.spec.wording import Wording, worded_for

# The number of each group, by its label.
_Labels = dict[Any, int]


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
    _labels: _Labels | None = field(repr=False)

    def predict(self, points: ArrayLike, partition: ArrayLike | None = None) -> Scores:
        """Score new points, each as one more row that changes no other."""
        coordinates = _coordinates(points, EUCLIDEAN)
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
        with _telling() as listener:
            rows = Dataset("the new points", coordinates, groups)
            scores = pipeline.predict(self._model, rows, listener)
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
    k: int | None = None,
    metric: str = "euclidean",
    *,
    partition_by: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Score points, one to a row: (latitude, longitude) in degrees under `haversine`.

    `partition_by` has a label, or a row of labels, for each point. The other options are those
    of lof_scores: k_max, duplicates, method, threshold, contamination, scale and components.
    """
    with _telling() as listener:
        settings = Settings.of(_options(k=k, metric=metric, **options))
        rows, labels = _dataset(points, partition_by, settings.metric)
        model = pipeline.fit(rows, settings, listener)
    return Result(*model.row_scores()[:4], model, rows.coordinates, labels)


def tune(
    points: ArrayLike,
    ks: Sequence[int] | None = None,
    contaminations: Sequence[float] | None = None,
    *,
    partition_by: ArrayLike | None = None,
    **options: Any,
) -> list[tuning.Tuning]:
    """Choose k and contamination together: an entry for each contamination, one the best."""
    grids = [None if grid is None else np.asarray(grid).tolist() for grid in (ks, contaminations)]
    with _telling() as listener:
        given = _options(**options)
        metric = tuning.tuning_settings(given, grids[0], grids[1]).metric
        rows = _dataset(points, partition_by, metric)[0]
        return tuning.tune(rows, given, grids[0], grids[1], listener)


class _Messages(list[str]):
    def warn(self, message: str, hint: str | None = None) -> None:
        self.append(message)

    notice = warn


@contextmanager
def _telling() -> Iterator[_Messages]:
    """Word hints for Python, and turn the engine's messages into warnings at the user's line."""
    messages = _Messages()
    with worded_for(Wording.PYTHON):
        yield messages
    for message in messages:
        # The frames are this function, contextlib, pglof's public function, and then its caller.
        warnings.warn(message, LofWarning, stacklevel=4)


def _options(**options: Any) -> Options:
    for name in ("columns", "id_column"):
        if name in options:
            raise LofError(f"{name} is for tables", "Pass just the coordinates, a row for each.")
    return Options(**options)


def _dataset(
    points: ArrayLike, partition: ArrayLike | None, metric: Metric
) -> tuple[Dataset, _Labels | None]:
    coordinates = _coordinates(points, metric)
    groups, labels = _groups(partition, len(coordinates))
    group_count = len(labels) if labels else 1
    return Dataset("the array", coordinates, groups, group_count, labels is not None), labels


def _coordinates(points: ArrayLike, metric: Metric) -> Floats:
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
        values = values.reshape(-1, 2 if metric.is_geographic and not len(values) else 1)
    if values.ndim != 2 or not values.shape[1]:
        raise LofError(f"points must have a row for each point, not the shape {values.shape}")
    if metric.is_geographic and values.shape[1] != 2:
        raise LofError(
            f"{metric.name} takes (latitude, longitude), not {values.shape[1]} coordinates"
        )
    check_dimensions(values.shape[1])
    return values


def _groups(partition: ArrayLike | None, count: int) -> tuple[Index, _Labels | None]:
    """The group of each row, and of each label. None and NaN are the same label."""
    if partition is None:
        return np.zeros(count, np.int32), None
    given = np.asarray(partition, None if hasattr(partition, "dtype") else object)
    if given.ndim not in (1, 2) or len(given) != count:
        raise LofError(f"partition_by must have a label for each of the {count:,} points")
    if given.ndim == 1 and given.dtype.kind in "iub":
        distinct, groups = np.unique(given, return_inverse=True)
        return groups.astype(np.int32), {(x,): at for at, x in enumerate(distinct.tolist())}
    labels: _Labels = {}
    columns = [
        [x if x == x else None for x in column] for column in np.atleast_2d(given.T).tolist()
    ]
    codes = [labels.setdefault(label, len(labels)) for label in zip(*columns, strict=True)]
    return np.array(codes, np.int32), labels
