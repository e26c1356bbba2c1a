"""Aligned text for people to read."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from rich.cells import cell_len

from pglof.cli.formats.values import as_text, kind
from pglof.cli.text import inert
from pglof.client import Table

_SAID_BY = {"id": "key", "neighbor_id": "neighbor_key"}


def table(tables: Iterable[Table]) -> Iterator[str]:
    """A later piece may widen a column, so that no result has to be held whole."""
    widths: dict[str, int] = {}
    for number, piece in enumerate(filter(len, tables)):
        columns = []
        for name, values in _for_reading(piece).items():
            cells, heading = list(map(_cell, values)), inert(name)
            widths[name] = width = max(widths.get(name, _width(heading)), *map(_width, cells))
            header = [] if number else [heading, "-" * width]
            pad = str.rjust if kind(values) in (int, float, Decimal, timedelta) else str.ljust
            columns.append([pad(cell, width + len(cell) - _width(cell)) for cell in header + cells])
        yield "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _for_reading(piece: Table) -> dict[str, list[Any]]:
    """A key says all that its id does, so it takes the id's place. The source's columns follow."""
    own = [name for name in piece.columns if name not in piece.carried]
    names = list(dict.fromkeys(_SAID_BY[n] if _SAID_BY.get(n) in own else n for n in own))
    after = sum(name in _SAID_BY.values() for name in names)
    names[after:after] = piece.carried
    return {name: piece.columns[name] for name in names}


def _width(cell: str) -> int:
    return len(cell) if cell.isascii() else cell_len(cell)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e12 else f"{value:.3e}"
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, timedelta):
        return f"{value.total_seconds() * 1000:,.1f} ms"
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return inert(as_text(value))
