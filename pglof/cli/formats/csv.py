"""CSV that a spreadsheet can open without running anything in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pglof.cli.formats.values import NON_FINITE, as_text, kind, literals
from pglof.client import Table

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-=+@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\Z')


def csv(tables: Iterable[Table]) -> Iterator[str]:
    for number, table in enumerate(tables):
        if number == 0:
            yield ",".join(table.columns) + "\n"
        if len(table):
            rows = zip(*map(_cells, table.columns.values()), strict=True)
            yield "\n".join(map(",".join, rows)) + "\n"


def _cells(column: Sequence[Any]) -> list[str]:
    if kind(column) in (bool, int, float):
        return literals(column, {"None": "", **NON_FINITE})
    if kind(column) is not str:
        column = [None if value is None else as_text(value) for value in column]
    return ["" if text is None else text if text.isalnum() else _cell(text) for text in column]


def _cell(text: str) -> str:
    """As in COPY, an empty text is quoted and NULL is not."""
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
