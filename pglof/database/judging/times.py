"""Read a source's column of times, and look at its first rows for signs of tracks."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from pglof.database.source.columns import Column
from pglof.database.source.conversions import as_text
from pglof.database.source.coordinates import Coordinates
from pglof.database.source.rows import RowReader
from pglof.database.source.source import Source
from pglof.database.wire.fields import NULL_FLOAT, Field
from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import released, resources
from pglof.spec.errors import LofError
from pglof.spec.quoting import literal
from pglof.tabular import times
from pglof.tabular.numbers import read_as_numbers
from pglof.tabular.tables import Kind


class Clock:
    """A column of times."""

    def __init__(self, source: Source, name: str) -> None:
        relation, self._db = source.relation, source.db
        self.column = column = relation.column(name, "time_column")
        self._numbers = None
        if times.holds_numbers(relation, column):
            self._numbers = Coordinates(relation, read_as_numbers(relation, column))
        self.field = self._numbers.fields[0] if self._numbers else _since_1970(column)

    def seconds(self, received: Any) -> Floats:
        """Given its `field`. It is NaN where a row has no time."""
        if not self._numbers:
            return np.where(received == NULL_FLOAT, np.nan, received)
        numbers = self._numbers.matrix({self.field: received}).ravel()
        return times.in_seconds(numbers, self.column.name, self._db)


def notice_tracks(source: Source, clock: Clock | None = None) -> None:
    """This is only advice, so it is left out if the first rows cannot be read by themselves."""
    likely = [clock.column] if clock else times.likely_times(source.reading)
    if not likely:
        return
    others = [*likely, *source.key.columns[: len(source.key.columns) == 1]]
    things = [] if source.partition else times.likely_things(source.reading, others)
    fields = [
        *map(_in_order, likely),
        *(Field(f"hashtext({as_text(c)})::int8", "i8") for c in things),
    ]
    count = min(times.SAMPLE_FIXES, resources().share // 1000)
    columns = dict.fromkeys([*likely, *things, *source.coordinates.columns, *source.partition])
    uses = [column.sql for column in columns]
    first = (
        f"(SELECT {', '.join(uses)} FROM {source.relation.origin(uses, count)} LIMIT {count}) AS s"
    )
    with suppress(LofError), released():
        rows = RowReader(source, fields).few(first)
        numbers = {
            c.name: _as_numbers(x) for c, x in zip(likely + things, rows.columns, strict=True)
        }
        times.notice_tracks(
            source.label,
            source.settings.metric,
            rows.coordinates,
            rows.groups,
            {column.name: numbers[column.name] for column in likely},
            {column.name: numbers[column.name] for column in things},
            clock is not None,
            source.db,
        )


def _since_1970(column: Column) -> Field:
    """A text that is no date is NULL. Without a zone, it is in UTC."""
    value = f"{column.sql}::{column.base}"
    if column.kind is Kind.TEXT:
        text = as_text(column)
        value = f'CASE WHEN {text} COLLATE "C" ~ {literal(times.DATE)} THEN {text}::timestamptz END'
    return Field(f"date_part('epoch', {value})", "f8")


def _in_order(column: Column) -> Field:
    """Dates as text sort as they do, and so need no cast, which could fail."""
    if column.kind is Kind.TIME:
        return _since_1970(column)
    if column.kind is Kind.TEXT:
        return Field(f"coalesce(left({as_text(column)}, 40), '')", "O")
    return Field(f"least(greatest({column.sql}, -1e30), 1e30)::float8", "f8")


def _as_numbers(values: np.ndarray) -> Floats:
    if values.dtype == object:
        return np.unique(values.astype(str), return_inverse=True)[1].astype(float)
    return np.where(values == NULL_FLOAT, np.nan, values)
