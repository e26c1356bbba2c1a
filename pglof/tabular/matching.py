"""Read new rows as their baseline is read, whatever their columns are called."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pglof.engine.metrics import HAVERSINE
from pglof.engine.scoring.diagnosis import Listener
from pglof.spec.errors import NO_COLUMN, LofError
from pglof.spec.options import Options
from pglof.spec.wording import spelled
from pglof.tabular.deciding import decide
from pglof.tabular.names import Axis
from pglof.tabular.reading import Form, Reading
from pglof.tabular.tables import AnyColumn, Table, listed, names_of

_AS_AN_ARRAY = (Axis.EAST, Axis.NORTH, Axis.UP)


def read_like(
    table: Table[AnyColumn], like: Reading[Any], listener: Listener
) -> Reading[AnyColumn]:
    """Take the columns with the baseline's names, or else find some that mean the same."""
    wanted = names_of(like.columns)
    has_them = all(table.matching(name) for name in wanted)
    options = Options(columns=wanted if has_them else None, metric=like.metric.name)
    found = decide(table, options, listener)
    if has_them and found.form is like.form:
        # Such rows are bound for the baseline's table, so its order and its signs hold for them.
        order = like.first_of_bare or found.first_of_bare
        found = replace(found, per_degree=like.per_degree, first_of_bare=order)
    if like.metric.is_geographic:
        return found
    ours, theirs = (reading.system.srid if reading.system else 0 for reading in (found, like))
    if ours and theirs and ours != theirs:
        raise LofError(
            f"{table.label} has SRID {ours}, but {like.table.label} has {theirs}",
            f"Transform its shapes to SRID {theirs}.",
        )
    if has_them:
        return found
    matched = _in_order(found, like)
    is_projected = bool(found.system and found.system.is_projected)
    if matched and not (is_projected if like.are_degrees else found.are_degrees):
        return matched
    hint = f"Give it the columns {listed(like.columns)}."
    if matched and found.are_degrees and not theirs:
        hint += f" Or, if both are degrees, pass {spelled(metric=HAVERSINE.name)}."
    raise LofError(
        f"cannot compare ({listed(found.columns)}) of {table.label} "
        f"with ({listed(like.columns)}) of {like.table.label}",
        hint,
        NO_COLUMN,
    )


def _in_order(found: Reading[AnyColumn], like: Reading[Any]) -> Reading[AnyColumn] | None:
    """With its coordinates in the baseline's order, if each has a counterpart there."""
    if Form.ARRAY in (found.form, like.form):
        axes = found.axes or like.axes
        return found if axes == _AS_AN_ARRAY[: len(axes)] else None
    if None in like.axes or not set(like.axes) <= set(found.axes):
        return None
    if found.form is Form.COLUMNS:
        columns = [found.columns[found.axes.index(axis)] for axis in like.axes]
        return replace(found, columns=columns, axes=like.axes)
    is_free = found.form is Form.X_AND_Y
    return replace(found, axes=like.axes) if is_free or found.axes == like.axes else None
