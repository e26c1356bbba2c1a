"""CSV that a spreadsheet can open without running anything in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import groupby
from typing import Any

from pglof.cli.formats.values import as_text, kind, rows_of
from pglof.client import Table

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-=+@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\Z')
# Where texts are joined by NULs, a sign that one of them may need more than to be copied.
_CAREFUL_START = re.compile(r"\0[-=+@\s\0]")


def csv(tables: Iterable[Table]) -> Iterator[str]:
    for number, table in enumerate(tables):
        if number == 0:
            yield ",".join(map(_cell, table.columns)) + "\n"
        # Columns of numbers that stand side by side are printed together.
        parts: list[Sequence[str]] = []
        for are_numbers, names in groupby(table.columns, table.plain.__contains__):
            columns = [table.columns[name] for name in names]
            parts += [rows_of(columns, null="")] if are_numbers else map(_cells, columns)
        if len(table):
            yield "\n".join(map(",".join, zip(*parts, strict=True))) + "\n"


def _cells(column: Sequence[Any]) -> Sequence[str]:
    # Only a column of texts with no NULL can be joined.
    with suppress(TypeError):
        joined = "\0".join(["", *column, ""])
        if not (_CAREFUL_START.search(joined) or any(sign in joined for sign in '",\r\n')):
            return column
    # A number is no formula, even if it is -Infinity.
    quoted = _cell if kind(column) not in (int, float, Decimal) else str
    return ["" if value is None else quoted(as_text(value)) for value in column]


def _cell(text: str) -> str:
    """As in COPY, an empty text is quoted and NULL is not."""
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
