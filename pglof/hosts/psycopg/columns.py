"""Give a call's result the columns and values that SQL would give it. This needs no NumPy."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import orjson

from pglof.hosts.psycopg.table import Table
from pglof.spec.batches import batch_fields, carrier_of
from pglof.spec.columns import GEOGRAPHY, Column, Columns

_HEADER_BYTES = 20
# How a carried column's values are made from their texts.
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "bigint": int,
    "float8": float,
    "numeric": Decimal,
    "boolean": "t".__eq__,
    "jsonb": json.loads,
}


def from_answer(rows: list[dict[str, Any]], result: Columns) -> Table:
    def value(given: Any) -> Any:
        return None if isinstance(given, float) and math.isnan(given) else given

    return Table({column.name: [value(row[column.name]) for row in rows] for column in result})


def from_batch(batch: dict[str, Any], result: Columns) -> Table:
    """`batch` has the fields of pglof.batch."""
    fields = batch_fields(result)
    sent = {
        c.name: _values([batch.get(field) for field in fields[c.name]], c, batch) for c in result
    }
    count, columns = max(map(len, sent.values())), dict[str, list[Any]]()
    texts_of = {c.name: c.text_of for c in result if c.text_of and not sent[c.name]}
    for name, values in sent.items():
        columns[name] = (
            _printed(sent[texts_of[name]]) if name in texts_of else values or [None] * count
        )

    points, on_globe, types = [], False, {column.name: column.sql_type for column in result}
    for described, data in zip(batch["result"], batch["carried"], strict=True):
        column = Column(**described)
        if column.length:
            flat = _numbers(data, "d")
            points.append(
                [flat[at : at + column.length] for at in range(0, len(flat), column.length)]
            )
            on_globe = column.sql_type == GEOGRAPHY
            continue
        name, values = column.name, _texts(data, batch)
        while name in columns:
            name = f"source_{name}"
        if convert := _FROM_TEXT.get(column.sql_type):
            values = [None if text is None else convert(text) for text in values]
        columns[name], types[name] = values, column.sql_type
    plain = frozenset(name for name, values in columns.items() if _are_plain(values, types[name]))
    return Table(columns, tuple(columns)[len(result) :], plain, texts_of, points, on_globe)


def _are_plain(values: list[Any], sql_type: str) -> bool:
    if sql_type == "float8":
        return math.isfinite(sum(filter(None, values)))
    return sql_type in ("bigint", "integer", "boolean")


def _values(fields: list[bytes | None], column: Column, batch: dict[str, Any]) -> list[Any]:
    """Nothing, if the call did not fill the column."""
    if column.length:
        rows = zip(*(_numbers(field, "d") for field in fields), strict=True)
        return [None if math.isnan(row[0]) else list(row) for row in rows]
    if carrier_of(column) == "text":
        return _texts(fields[0], batch)
    if carrier_of(column) == "float":
        floats = _numbers(fields[0], "d")
        return [x if x == x else None for x in floats] if math.isnan(sum(floats)) else floats
    integers, null = _numbers(fields[0], "q"), batch["null_int"]
    if column.choices or column.sql_type == "boolean":
        return list(map(dict(enumerate(column.choices or (False, True))).get, integers))
    return [None if n == null else n for n in integers] if null in integers else integers


def _numbers(image: bytes | None, code: str) -> list[Any]:
    if image is None:
        return []
    count = (len(image) - _HEADER_BYTES) // 8
    return list(struct.unpack_from(f"<{count}{code}", image, _HEADER_BYTES))


def _texts(joined: bytes | None, batch: dict[str, Any]) -> list[Any]:
    if joined is None:
        return []
    # A database in SQL_ASCII can hold bytes that no file in UTF-8 can.
    whole, null = joined.decode(errors="backslashreplace"), batch["null_text"]
    texts = whole.split(batch["separator"])
    return [None if text == null else text for text in texts] if null in whole else texts


def _printed(integers: list[int | None]) -> list[str | None]:
    joined = orjson.dumps(integers).decode()[1:-1]
    texts: list[Any] = joined.split(",") if joined else []
    return [None if text == "null" else text for text in texts] if "null" in joined else texts
