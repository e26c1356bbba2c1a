"""Read one column of numbers that is no coordinate, such as a price."""

from __future__ import annotations

from pglof.engine.metrics import EUCLIDEAN
from pglof.spec.errors import WRONG_TYPE, LofError
from pglof.tabular.detection import SINGLE
from pglof.tabular.reading import Form, Reading
from pglof.tabular.tables import AnyColumn, Kind, Table


def read_as_numbers(table: Table[AnyColumn], column: AnyColumn) -> Reading[AnyColumn]:
    """It is read as a single coordinate would be, in any of the same spellings."""
    return Reading(table, [column], Form.COLUMNS, EUCLIDEAN, (None,))


def value_reading(table: Table[AnyColumn], name: str) -> Reading[AnyColumn]:
    column = table.column(name, "value_column")
    if column.kind not in (*SINGLE, Kind.MONEY):
        raise LofError(
            f'value_column "{column.name}" of {table.label} is of type {column.type}',
            "Name a column of numbers, or convert this one first.",
            WRONG_TYPE,
        )
    return read_as_numbers(table, column)
