"""Decide how to read a table's coordinates, finding whatever the caller left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pglof.engine.metrics import EUCLIDEAN, HAVERSINE, METRICS, Metric
from pglof.engine.runtime.kernels import Floats
from pglof.engine.scoring.diagnosis import Listener
from pglof.spec.errors import AMBIGUOUS_COLUMN, LofError
from pglof.spec.options import Options, check_dimensions
from pglof.spec.quoting import quoted
from pglof.spec.wording import spelled
from pglof.tabular import contents, detection, names
from pglof.tabular.advice import Advice
from pglof.tabular.names import Axis, Pair, Sense
from pglof.tabular.reading import Form, Reading
from pglof.tabular.systems import Angles, System
from pglof.tabular.tables import AnyColumn, Kind, Table, listed, names_of
from pglof.tabular.values import numbers_in, points_in

_ON_GLOBE, _ON_PLANE = (Axis.NORTH, Axis.EAST), (Axis.EAST, Axis.NORTH)


def decide(table: Table[AnyColumn], options: Options, listener: Listener) -> Reading[AnyColumn]:
    asked = METRICS[options.metric] if options.metric else None
    if options.columns:
        columns = detection.named(table, options.columns)
    else:
        columns = detection.find(table, asked, listener)
    column = columns[0]
    if column.kind is Kind.SHAPE:
        return _of_shapes(table, column, asked)
    if column.kind is Kind.POINT:
        return _of_whole(table, column, Form.X_AND_Y, asked or EUCLIDEAN)
    if column.kind in (Kind.VECTOR, Kind.INTEGER_ARRAY):
        if asked and asked.is_geographic:
            return _of_whole(table, column, Form.ARRAY, asked)
        return Reading(table, columns, Form.ARRAY, asked or EUCLIDEAN)
    if len(columns) == 1 and column.kind is not Kind.NUMBER:
        reading = _of_one_text(table, column, asked)
        if not options.columns and reading.metric.is_geographic:
            _tell_order(reading, listener)
        return reading
    return _of_columns(table, columns, asked, options)


def refuse_dimensions(count: int, metric: Metric) -> None:
    if metric.is_geographic and count != 2:
        raise LofError(
            f"metric {metric.name} needs 2 coordinates, but columns gives {count}",
            f"Name a latitude and a longitude, or pass {spelled(metric=EUCLIDEAN.name)}.",
        )
    check_dimensions(count)


def _of_whole(
    table: Table[AnyColumn],
    column: AnyColumn,
    form: Form,
    metric: Metric,
    system: System | None = None,
) -> Reading[AnyColumn]:
    axes = _ON_GLOBE if metric.is_geographic else _ON_PLANE
    are_degrees = metric.is_geographic or bool(system and system.angles)
    return Reading(table, [column], form, metric, axes, are_degrees, system)


def _of_shapes(
    table: Table[AnyColumn], column: AnyColumn, asked: Metric | None
) -> Reading[AnyColumn]:
    system = table.system_of(column)
    if asked and asked.is_geographic and system.is_projected:
        raise LofError(
            f'metric {asked.name} needs degrees, but "{column.name}" is projected '
            f"(SRID {system.srid})",
            table.advice(
                "Leave metric out, or transform the shapes",
                {"in_degrees": f"ST_Transform({quoted(column.name)}, 4326)"},
            ),
        )
    metric = asked or (HAVERSINE if system.angles else EUCLIDEAN)
    reading = _of_whole(table, column, Form.X_AND_Y, metric, system)
    return replace(reading, finds_metric=system.is_from_rows and not asked)


def _of_one_text(
    table: Table[AnyColumn], column: AnyColumn, asked: Metric | None
) -> Reading[AnyColumn]:
    """Its values say whether it holds points or single numbers, and whether they are degrees."""
    (sample,) = table.sample([column])
    must_be_points = column.kind is Kind.JSON or (asked and asked.is_geographic)
    if not (must_be_points or contents.holds_points(sample, is_named=True)):
        metric = asked or EUCLIDEAN
        return Reading(table, [column], Form.COLUMNS, metric, (None,), finds_metric=not asked)
    found = points_in(sample)
    srid = int(min(found.srids[np.flatnonzero(found.srids)[:1]].sum(), 2**31 - 1))
    are_degrees = srid == 4326 or all(map(contents.are_in_range, found.values.T))
    system = System(srid, Angles() if are_degrees else None, is_from_rows=True)
    metric = asked or (HAVERSINE if are_degrees else EUCLIDEAN)
    reading = _of_whole(table, column, Form.SPELLED_POINT, metric, system)
    bare = found.values[~found.is_ordered & ~np.isnan(found.values[:, 0])]
    is_order_said = not len(bare) and (found.is_ordered.any() or found.is_shape.any())
    first = None if is_order_said else _first_of_bare(column.name, bare)
    return replace(reading, finds_metric=not asked, first_of_bare=first)


def _first_of_bare(name: str, pairs: Floats) -> Axis:
    """Latitude, unless the name says otherwise, or only the second numbers could be latitudes."""
    first, second = np.count_nonzero((np.abs(pairs) > 90) & (np.abs(pairs) <= 360), axis=0)
    is_east = not second and 50 * first > len(pairs)
    return names.first_axis_in(name) or (Axis.EAST if is_east else Axis.NORTH)


def _tell_order(reading: Reading[AnyColumn], listener: Listener) -> None:
    name, first = reading.columns[0].name, reading.first_of_bare
    if first and not names.first_axis_in(name):
        order = "latitude, longitude" if first is Axis.NORTH else "longitude, latitude"
        listener.notice(
            f'"{name}" of {reading.table.label} is read as ({order})',
            Advice(reading).swapping("If that is wrong, give the order in the column's name"),
        )


def _of_columns(
    table: Table[AnyColumn], columns: list[AnyColumn], asked: Metric | None, options: Options
) -> Reading[AnyColumn]:
    titles = names_of(columns)
    pairs = [names.named_pair(titles)] if len(columns) == 2 else names.found_pairs(titles)
    pair = next(iter(pairs), None)
    if pair and len(columns) == 3 and not options.columns and asked and asked.is_geographic:
        # A z that was found beside x and y is a height, and is left out.
        return _of_columns(table, columns[:2], asked, options)
    # Whether the caller has said nothing of how the columns' units compare.
    is_unsaid = not (asked or options.scale)
    if is_unsaid and len(columns) > 2:
        _refuse_mixed_units(columns, [each for each in pairs if each])
    are_degrees = bool(pair and len(columns) == 2 and _are_degrees(table, columns, pair, asked))
    metric = asked or (HAVERSINE if are_degrees else EUCLIDEAN)
    refuse_dimensions(len(columns), metric)
    if metric.is_geographic:
        return _on_globe(table, columns, pair)

    axes: list[Axis | None] = [None] * len(columns)
    if pair and len(pairs) == 1:
        axes = [
            Axis.UP if names.axis_of(title, Sense.PLANE) is Axis.UP else None for title in titles
        ]
        axes[pair.north], axes[pair.east] = Axis.NORTH, Axis.EAST
    # The axes of one space share a unit, however little one of them varies.
    is_one_space = None not in axes and not (pair and pair.subject)
    reading = Reading(table, columns, Form.COLUMNS, metric, tuple(axes), are_degrees)
    return replace(reading, compares_spreads=is_unsaid and len(columns) > 1 and not is_one_space)


def _are_degrees(
    table: Table[AnyColumn], columns: list[AnyColumn], pair: Pair, asked: Metric | None
) -> bool:
    if pair.sense is not Sense.DEGREES_OR_SIZE or asked:
        return pair.sense is Sense.DEGREES
    values = [numbers_in(sample, True).values for sample in table.sample(columns)]
    if not all(map(contents.are_in_range, values)):
        return False
    if not all(map(contents.are_fine, values)):
        raise LofError(
            f"{listed(columns, ' and ')} of {table.label} could be degrees or sizes",
            f"Pass {spelled(metric=HAVERSINE.name)} for degrees, "
            f"or {spelled(metric=EUCLIDEAN.name)} for sizes.",
            AMBIGUOUS_COLUMN,
        )
    return True


def _on_globe(
    table: Table[AnyColumn], columns: list[AnyColumn], pair: Pair | None
) -> Reading[AnyColumn]:
    """The names say which is latitude, if they can. Otherwise it is the first."""
    if names.is_east_first(names_of(columns)):
        columns = columns[::-1]
    signs = list(pair.signs if pair else (1, 1))
    for at, column in enumerate(columns):
        # A column of degrees west may hold them as negative numbers already.
        if signs[at] < 0:
            values = numbers_in(table.sample([column])[0], True).values
            signs[at] = 1 if np.count_nonzero(values < 0) > np.count_nonzero(values > 0) else -1
    units = tuple(sign * names.per_degree(c.name) for sign, c in zip(signs, columns, strict=True))
    return Reading(table, columns, Form.COLUMNS, HAVERSINE, _ON_GLOBE, True, per_degree=units)


def _refuse_mixed_units(columns: list[AnyColumn], pairs: Sequence[Pair]) -> None:
    in_degrees = [pair for pair in pairs if pair.sense is Sense.DEGREES]
    places = {at for pair in in_degrees for at in (pair.north, pair.east)}
    others = [column for at, column in enumerate(columns) if at not in places]
    if in_degrees and others:
        place = [columns[in_degrees[0].north], columns[in_degrees[0].east]]
        raise LofError(
            f"{listed(place, ' and ')} are degrees, which cannot be added to {listed(others)}",
            f"To score places, pass {spelled(columns=names_of(place))}. "
            f"To weigh all the columns alike, pass {spelled(scale='standard')}.",
        )
