"""JSON and GeoJSON, with a row on each line."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from json import dumps
from typing import Any

from pglof.cli.formats.geometry import geometries
from pglof.cli.formats.values import are_plain_numbers, plain, rows_of
from pglof.client import Table


def json(tables: Iterable[Table]) -> Iterator[str]:
    yield from _array(_objects(table.columns) for table in tables)
    yield "\n"


def geojson(tables: Iterable[Table]) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": '
    yield from _array(map(_features, tables))
    yield "}\n"


def _features(table: Table) -> list[str]:
    pairs = zip(geometries(table), _objects(table.columns), strict=True)
    return [f'{{"type": "Feature", "geometry": {at}, "properties": {row}}}' for at, row in pairs]


def _array(pieces: Iterable[list[str]]) -> Iterator[str]:
    yield "["
    for number, items in enumerate(filter(None, pieces)):
        yield (",\n" if number else "\n") + ",\n".join(items)
    yield "\n]"


def _objects(columns: dict[str, list[Any]]) -> list[str]:
    template = "{" + ", ".join(dumps(name).replace("%", "%%") + ": %s" for name in columns) + "}"
    return [template % row for row in zip(*map(_cells, columns.values()), strict=True)]


def _cells(column: Sequence[Any]) -> list[str]:
    if are_plain_numbers(column):
        return rows_of([column])
    return [_cell(value) for value in column]


def _cell(value: Any) -> str:
    is_number = isinstance(value, Decimal) and value.is_finite()
    return str(value) if is_number else dumps(value if isinstance(value, str) else plain(value))
