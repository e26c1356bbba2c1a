"""What the formats share: the type of a column, and values as JSON can hold them."""

import json
import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import orjson

# As PostgreSQL spells them. JSON has no such numbers, so there they are strings.
_NON_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}


def kind(column: Sequence[Any]) -> type:
    """A column holds one type, and NULLs."""
    return type(next((value for value in column if value is not None), None))


def lines_of(columns: Sequence[Sequence[Any]], null: str = "null") -> str:
    """A line for each row of some `plain` columns, with commas between its values.

    orjson prints a float exactly, as repr does, and twenty times as fast. It is given one long
    list, in which an empty list ends each row.
    """
    step = len(columns) + 1
    flat: list[Any] = [[]] * (step * len(columns[0]))
    for at, column in enumerate(columns):
        flat[at::step] = column
    joined = orjson.dumps(flat).decode()[1 : -len(",[]]")]
    if "n" in joined:
        joined = joined.replace("null", null)
    return joined.replace(",[],", "\n")


def plain(value: Any) -> Any:
    """A time as ISO 8601, and a duration in seconds."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return _NON_FINITE[repr(value)]
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, datetime) else value


def as_text(value: Any) -> str:
    shown = plain(value)
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
