"""What the formats share: the type of a column, and values as JSON can hold them."""

import json
import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

# As PostgreSQL spells them. JSON has no such numbers, so there they are strings.
NON_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}


def kind(column: Sequence[Any]) -> type:
    """A column holds one type, and NULLs."""
    return type(next((value for value in column if value is not None), None))


def literals(column: Sequence[Any], spellings: dict[str, str]) -> list[str]:
    """A column of numbers or Booleans, with floats exact."""
    texts = list(map(repr, column))
    return list(map({"True": "true", "False": "false", **spellings}.get, texts, texts))


def plain(value: Any) -> Any:
    """A time as ISO 8601, and a duration in seconds."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else NON_FINITE[repr(value)]
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, datetime) else value


def as_text(value: Any) -> str:
    shown = plain(value)
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
