"""Read the points that a caller gave, with their groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pglof.engine.metrics import EUCLIDEAN, HAVERSINE, METRICS
from pglof.engine.pipeline import Dataset
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.scoring.diagnosis import Advisor, Listener
from pglof.inputs.frames import Frame, FrameColumn, as_frame
from pglof.inputs.points import Labels, coordinates_of, groups_of, in_named_order
from pglof.spec.errors import NO_COLUMN, LofError
from pglof.spec.options import Options
from pglof.spec.wording import spelled
from pglof.tabular.deciding import decide
from pglof.tabular.matching import read_like
from pglof.tabular.numbers import value_reading
from pglof.tabular.reading import Reading
from pglof.tabular.spreads import refuse_uneven
from pglof.tabular.tables import Kind, folded, listed, names_of


class Given(NamedTuple):
    rows: Dataset
    # With the metric decided, and with `partition_by` if that named columns.
    options: Options
    labels: Labels | None
    # Both are None for an array. A frame whose columns are only numbered has just the index.
    reading: Reading[FrameColumn] | None
    row_index: Any

    def detached(self) -> Given:
        """Without the frame's values, which a result should not keep alive."""
        if self.reading is None:
            return self
        assert isinstance(self.reading.table, Frame)
        shell = Frame(self.reading.table.frame.iloc[:0].copy(), self.rows.name)
        rows = self.rows._replace(advisor=Advisor())
        return self._replace(rows=rows, reading=replace(self.reading, table=shell))


def read(
    points: Any,
    partition_by: Any,
    options: Options,
    listener: Listener,
    name: str = "",
    values: Any = None,
    beside: Sequence[str] = (),
) -> Given:
    """`partition_by` is a label for each point, or the names of a frame's columns.

    `values` are numbers to use in place of value_column. The columns `beside` are no coordinates.
    """
    if options.id_column:
        raise LofError(
            "id_column is for tables", "A result keeps the order and the index of its rows."
        )
    frame = as_frame(points)
    table = _table(frame, name or "the frame")
    if table is None:
        if options.columns:
            raise LofError("columns is for tables", "Pass just the coordinates, a row for each.")
        metric = METRICS[options.metric or EUCLIDEAN.name]
        coordinates = in_named_order(coordinates_of(points, metric), points, metric)
        reading, advisor = None, Advisor()
    else:
        if _are_names(partition_by, table):
            options, partition_by = replace(options, partition_by=partition_by), None
        reading = _decide(table, options, listener, beside)
        metric, (coordinates, advisor) = reading.metric, table.coordinates(reading)
        refuse_uneven(reading, coordinates)
    groups, labels = _groups(table, options, partition_by, len(coordinates))
    label, count = table.label if table else name or "the array", len(labels) if labels else 1
    if values is not None:
        if options.value_column is not None:
            raise LofError("values and value_column cannot be used together", "Pass one of them.")
        options = replace(options, value_column="value")
    numbers = _values(table, options, values, len(coordinates), advisor)
    rows = Dataset(label, coordinates, groups, count, labels is not None, advisor, numbers)
    index = None if frame is None else frame.index
    return Given(rows, replace(options, metric=metric.name), labels, reading, index)


def read_new(
    points: Any, partition: Any, like: Given, listener: Listener, name: str, values: Any = None
) -> Given:
    """New points, with their groups numbered as `like` has them, or -1."""
    frame, metric = as_frame(points), METRICS[like.options.metric or EUCLIDEAN.name]
    table, reading = _table(frame, name), None
    if table and like.reading:
        reading = read_like(table, like.reading, listener)
    elif table and metric.is_geographic:
        reading = _decide(table, Options(metric=metric.name), listener)
    advisor = Advisor()
    if table and reading:
        coordinates, advisor = table.coordinates(reading)
    else:
        coordinates = in_named_order(coordinates_of(points, EUCLIDEAN), points, metric)
    if coordinates.shape[1] != (dimensions := like.rows.coordinates.shape[1]):
        raise LofError(
            f"each new point has {coordinates.shape[1]} coordinates, "
            f"but the scored points have {dimensions}",
            "Pass a row for each point, even for a single one.",
        )
    groups, labels = _groups(table, like.options, partition, len(coordinates))
    if (labels is None) != (like.labels is None):
        raise LofError("partition must be given if, and only if, partition_by was")
    if labels is not None and like.labels is not None:
        groups = np.array([like.labels.get(label, -1) for label in labels], np.int32)[groups]
    if values is not None and like.options.value_column is None:
        raise LofError("values cannot be scored, since the scored points have none")
    numbers = _values(table, like.options, values, len(coordinates), advisor)
    rows = Dataset(name, coordinates, groups, advisor=advisor, values=numbers)
    return Given(rows, like.options, labels, reading, None if frame is None else frame.index)


def _table(frame: Any, label: str) -> Frame | None:
    """None for an array, and for a frame of numbers that has no names."""
    if frame is None:
        return None
    table = Frame(frame, label)
    is_unnamed = not any(isinstance(name, str) for name in frame.columns)
    return None if is_unnamed and all(c.kind is Kind.NUMBER for c in table.columns) else table


def _are_names(partition_by: Any, table: Frame) -> bool:
    if not isinstance(partition_by, (list, tuple)):
        return isinstance(partition_by, str)
    are_texts = all(isinstance(item, str) for item in partition_by)
    return are_texts and (
        len(partition_by) != len(table.frame) or all(map(table.matching, partition_by))
    )


def _groups(
    table: Frame | None, options: Options, labels: Any, count: int
) -> tuple[Index, Labels | None]:
    if table and options.partition_by and labels is None:
        return table.groups([table.column(name, "partition_by") for name in options.partition_by])
    return groups_of(labels, count)


def _values(
    table: Frame | None, options: Options, given: Any, count: int, advisor: Advisor
) -> Floats | None:
    if options.value_column is None:
        return None
    if given is not None:
        values = coordinates_of(given, EUCLIDEAN)
        if values.shape != (count, 1):
            raise LofError(f"values must have a number for each of the {count:,} points")
    elif table:
        values, advice = table.coordinates(value_reading(table, options.value_column))
        advisor.unreadable_value = advice.unreadable
    else:
        raise LofError("these points have no value_column", "Pass a number for each, as values.")
    return values.ravel()


def _decide(
    table: Frame, options: Options, listener: Listener, beside: Sequence[str] = ()
) -> Reading[FrameColumn]:
    """As in SQL, but a frame that holds only numbers can also be points as a whole."""
    if options.columns or table.geometry:
        return decide(table, replace(options, columns=options.columns or table.geometry), listener)
    grouping = [table.column(name, "partition_by") for name in options.partition_by or ()]
    named = [c for name in (options.value_column, *beside) if name for c in table.matching(name)]
    rest = [column for column in table.columns if column not in (*grouping, *named)]
    if not (rest and all(c.kind is Kind.NUMBER and folded(c.name) != "id" for c in rest)):
        return decide(table, options, listener)
    whole = replace(options, columns=names_of(rest))
    if options.scale or options.components or options.metric not in (None, HAVERSINE.name):
        return decide(table, whole, listener)
    try:
        reading = decide(table, options, listener)
    except LofError as error:
        if error.sqlstate != NO_COLUMN:
            raise
        return decide(table, whole, listener)
    others = [column for column in rest if column not in reading.columns]
    if others and options.metric is None and not beside:
        listener.notice(
            f"the coordinates of {table.label} are ({listed(reading.columns)}), "
            f"without {listed(others)}",
            f"To score every column, pass {spelled(scale='robust')}.",
        )
    return reading
