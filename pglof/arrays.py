"""pglof on NumPy arrays and on DataFrames, with no database."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pglof.engine import pipeline
from pglof.engine.analysis import explanation, tuning
from pglof.engine.runtime.kernels import Floats, Mask
from pglof.engine.scoring.model import Model
from pglof.engine.settings import Settings
from pglof.inputs.given import Given, read, read_new
from pglof.inputs.messages import telling
from pglof.spec.options import Options

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Scores:
    """An entry for each point, in input order. A point with no score has NaN and False."""

    lof: Floats
    k_distance: Floats
    lrd: Floats
    is_outlier: Mask
    _index: Any = field(repr=False)

    def to_frame(self) -> DataFrame:
        """The scores under the index of the frame that was scored. This needs pandas."""
        from pandas import DataFrame

        names = ("lof", "is_outlier", "k_distance", "lrd")
        return DataFrame({name: getattr(self, name) for name in names}, index=self._index)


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
    _given: Given = field(repr=False)

    def predict(
        self, points: ArrayLike, partition: ArrayLike | None = None, values: ArrayLike | None = None
    ) -> Scores:
        """Score new points, each as one more row that changes no other."""
        with telling() as listener:
            new = read_new(points, partition, self._given, listener, "the new points", values)
            scores = pipeline.predict(self._model, new.rows, listener)
        return Scores(*scores[:4], new.row_index)

    def explain(self, row: int) -> Explanation:
        """Say why the point in this row has its score."""
        layout, given = self._model.layout, self._given
        coordinates, group = given.rows.coordinates, layout.groups[layout.location[[row]]]
        value = None if given.rows.values is None else given.rows.values[[row]]
        found = explanation.explain(self._model, coordinates[[row]], group, value)[0]
        firsts, shares = layout.first_rows()[found.locations], None
        if found.shares is not None:
            names = [f"column {axis}" for axis in range(coordinates.shape[1])]
            names = given.reading.axis_names(len(names)) if given.reading else names
            shares = found.shares.tolist()
            found = found.naming_columns(names, coordinates[row], coordinates[firsts])
        pairs = zip(firsts.tolist(), found.listed(), strict=True)
        neighbors = [{"row": first, **each} for first, each in pairs]
        return Explanation(found.lof, found.summary, neighbors, shares)


def lof(
    points: ArrayLike,
    k: int | None = None,
    metric: str | None = None,
    *,
    partition_by: ArrayLike | None = None,
    values: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Score the rows of an array or of a DataFrame.

    An array is Euclidean, or under `haversine` (latitude, longitude) in degrees. A frame's
    coordinates and metric are found as a table's are, unless `columns` names them.

    `partition_by` has a label, or a row of labels, for each point, or names a frame's columns.
    `values` has a number for each point, to score against its neighbours'. For a frame, that can be
    its `value_column`. The other options are those of lof_scores: k_max, duplicates, method,
    threshold, contamination, scale and components.
    """
    with telling() as listener:
        asked = Options(k=k, metric=metric, **options)
        given = read(points, partition_by, asked, listener, values=values)
        model = pipeline.fit(given.rows, Settings.of(given.options), listener)
    return Result(*model.row_scores()[:4], given.row_index, model, given.detached())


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
    with telling() as listener:
        given = read(points, partition_by, Options(**options), listener)
        return tuning.tune(given.rows, given.options, grids[0], grids[1], listener)
