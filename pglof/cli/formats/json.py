"""JSON and GeoJSON, with a row on each line."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from json import dumps
from typing import Any

from pglof.cli.formats.geometry import geometries
from pglof.cli.formats.values import lines_of, plain
from pglof.client import Table


def json(tables: Iterable[Table]) -> Iterator[str]:
    yield from _array(_objects(table) for table in tables)
    yield "\n"


def geojson(tables: Iterable[Table]) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": '
    yield from _array(map(_features, tables))
    yield "}\n"


def _features(table: Table) -> list[str]:
    pairs = zip(geometries(table), _objects(table), strict=True)
    return [f'{{"type": "Feature", "geometry": {at}, "properties": {row}}}' for at, row in pairs]


def _array(pieces: Iterable[list[str]]) -> Iterator[str]:
    yield "["
    for number, items in enumerate(filter(None, pieces)):
        yield (",\n" if number else "\n") + ",\n".join(items)
    yield "\n]"


def _objects(table: Table) -> list[str]:
    members = (dumps(name).replace("%", "%%") + ": %s" for name in table.columns)
    template = "{" + ", ".join(members) + "}"
    cells = (
        lines_of([column]).splitlines() if name in table.plain else _cells(column)
        for name, column in table.columns.items()
    )
    return [template % row for row in zip(*cells, strict=True)]


def _cells(column: Sequence[Any]) -> list[str]:
    if column and set(map(type, column)) <= {str, type(None)}:
        # A line break within a text is written as \n, so the real ones part the values.
        return dumps(column, separators=("\n", ":"))[1:-1].split("\n")
    return list(map(_cell, column))


def _cell(value: Any) -> str:
    is_number = isinstance(value, Decimal) and value.is_finite()
    return str(value) if is_number else dumps(value if isinstance(value, str) else plain(value))
