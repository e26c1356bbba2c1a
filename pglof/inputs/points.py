"""Coordinates and group labels that are given as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pglof.engine.metrics import Metric
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats, Index
from pglof.spec.errors import LofError
from pglof.spec.options import check_dimensions
from pglof.tabular.names import is_east_first

# The number of each group, by its label.
Labels = dict[Any, int]


def coordinates_of(points: ArrayLike, metric: Metric) -> Floats:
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


def column_names_of(points: object) -> list[str]:
    """The frames of other libraries than pandas pass as arrays, but their names still count."""
    names = getattr(points, "column_names", None) or getattr(points, "columns", ())
    return list(map(str, names))


def in_named_order(coordinates: Floats, points: object, metric: Metric) -> Floats:
    """The coordinates of `points`, with latitude first if their names say that it is not."""
    names = column_names_of(points)
    if metric.is_geographic and len(names) == 2 and is_east_first(names):
        return np.ascontiguousarray(coordinates[:, ::-1])
    return coordinates


def groups_of(partition: ArrayLike | None, count: int) -> tuple[Index, Labels | None]:
    """The group of each row, and of each label. None and NaN are the same label."""
    if partition is None:
        return np.zeros(count, np.int32), None
    given = np.asarray(partition, None if hasattr(partition, "dtype") else object)
    if given.ndim not in (1, 2) or len(given) != count:
        raise LofError(f"partition_by must have a label for each of the {count:,} points")
    if given.ndim == 1 and given.dtype.kind in "iub":
        distinct, groups = np.unique(given, return_inverse=True)
        return groups.astype(np.int32), {(x,): at for at, x in enumerate(distinct.tolist())}
    labels: Labels = {}
    columns = [
        [x if x == x else None for x in column] for column in np.atleast_2d(given.T).tolist()
    ]
    codes = [labels.setdefault(label, len(labels)) for label in zip(*columns, strict=True)]
    return np.array(codes, np.int32), labels
