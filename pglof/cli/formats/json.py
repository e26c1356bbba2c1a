"""JSON and GeoJSON, with a row on each line."""

from collections.abc import Iterable, Iterator, Sequence
from json import dumps
from typing import Any

from pglof.cli.formats.values import NON_FINITE, kind, literals, plain
from pglof.client import Table

_SPELLINGS = {"None": "null", **{python: dumps(name) for python, name in NON_FINITE.items()}}


def json(tables: Iterable[Table]) -> Iterator[str]:
    yield from _array(_objects(table.columns) for table in tables)
    yield "\n"


def geojson(tables: Iterable[Table]) -> Iterator[str]:
    """Each table has a column `geometry` that holds GeoJSON already."""
    yield '{"type": "FeatureCollection", "features": '
    yield from _array(map(_features, tables))
    yield "}\n"


def _features(table: Table) -> list[str]:
    columns = dict(table.columns)
    pairs = zip(columns.pop("geometry"), _objects(columns), strict=True)
    return [f'{{"type": "Feature", "geometry": {at}, "properties": {row}}}' for at, row in pairs]


def _array(pieces: Iterable[list[str]]) -> Iterator[str]:
    yield "["
    for number, items in enumerate(filter(None, pieces)):
        yield (",\n" if number else "\n") + ",\n".join(items)
    yield "\n]"


def _objects(columns: dict[str, list[Any]]) -> list[str]:
    template = "{" + ", ".join(f'"{name}": %s' for name in columns) + "}"
    return [template % row for row in zip(*map(_cells, columns.values()), strict=True)]


def _cells(column: Sequence[Any]) -> list[str]:
    if kind(column) in (bool, int, float):
        return literals(column, _SPELLINGS)
    return list(map(dumps, column if kind(column) is str else map(plain, column)))
