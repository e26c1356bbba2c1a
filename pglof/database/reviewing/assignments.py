"""Write repairs as the SET of an UPDATE, in whatever way the source keeps its coordinates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from pglof.database.source.columns import Column
from pglof.engine.runtime.kernels import Floats
from pglof.engine.texts.column import Texts
from pglof.spec.quoting import quoted, script_literal
from pglof.tabular.converting import Converter
from pglof.tabular.names import Axis
from pglof.tabular.reading import Form, Reading
from pglof.tabular.systems import Angles
from pglof.tabular.tables import Kind

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Such a text may hold more than the two coordinates.
_STRUCTURED = re.compile(r"[{]|point", re.IGNORECASE)


def assignments(
    reading: Reading[Column], old: Floats, new: Floats, texts: Sequence[str | None]
) -> list[str | None]:
    """One for each row, or None where there is no safe one.

    `texts` are the rows' values in the first of the coordinate columns.
    """
    if reading.form is Form.SPELLED_POINT:
        name, spelled = quoted(reading.columns[0].name), _respelled(reading, old, new, texts)
        return [text and f"{name} = {script_literal(text)}" for text in spelled]
    return [_assignment(reading, point) for point in new.tolist()]


def _assignment(reading: Reading[Column], point: list[float]) -> str:
    if reading.form is Form.COLUMNS:
        triples = zip(reading.columns, point, reading.per_degree or (1, 1), strict=True)
        return ", ".join(_of_number(*triple) for triple in triples)
    column, name = reading.columns[0], quoted(reading.columns[0].name)
    if reading.form is Form.ARRAY:
        if column.is_array:
            return f"{name} = ARRAY{point}"
        return f"{name} = '{point}'"
    angles = reading.metric.is_geographic and reading.system and reading.system.angles
    if angles and angles != Angles():
        point = [point[0] / angles.unit, (point[1] - angles.meridian) / angles.unit]
    x, y = point[::-1] if reading.axes[0] is Axis.NORTH else point
    if column.kind is Kind.POINT:
        return f"{name} = point({x!r}, {y!r})"
    # Unlike a new point, this keeps the SRID, and any height or measure.
    gis = column.base_schema
    return f"{name} = {gis}.ST_Affine({name}::{gis}.geometry, 0, 0, 0, 0, {x!r}, {y!r})"


def _of_number(column: Column, coordinate: float, units: float) -> str:
    text = repr(coordinate * units) if abs(units) == 1 else f"{coordinate * units:.15g}"
    return f"{quoted(column.name)} = {text if column.kind is Kind.NUMBER else script_literal(text)}"


def _respelled(
    reading: Reading[Column], old: Floats, new: Floats, texts: Sequence[str | None]
) -> list[str | None]:
    """Of the ways to write each row's new point, the first that reads back as that point."""
    tries = [
        (row, spelling)
        for row, text in enumerate(texts)
        for spelling in _spellings(text or "", old[row].tolist(), new[row].tolist())
    ]
    read = Converter(reading).matrix([Texts.of([spelling for _, spelling in tries])])
    result: list[str | None] = [None] * len(texts)
    for (row, spelling), point in zip(tries, read, strict=True):
        if result[row] is None and np.array_equal(point, new[row]):
            result[row] = spelling
    return result


def _spellings(text: str, old: list[float], new: list[float]) -> Iterator[str]:
    """The text with only its two coordinates changed; or else plain numbers, for one of angles."""
    firsts, seconds = ([n.span() for n in _NUMBER.finditer(text) if float(n[0]) == x] for x in old)
    for spans in ((a, b) for a in firsts[:4] for b in seconds[:4] if a != b):
        changed = text
        for (start, end), number in sorted(zip(spans, new, strict=True), reverse=True):
            changed = changed[:start] + repr(number) + changed[end:]
        yield changed
    if not _STRUCTURED.search(text):
        yield from (f"{new[0]!r}, {new[1]!r}", f"{new[1]!r}, {new[0]!r}")
