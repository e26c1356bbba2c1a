"""CSV that a spreadsheet can open without running anything in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import groupby
from typing import Any

from pglof.cli.formats.values import as_text, lines_of
from pglof.client import Table

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-=+@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\Z')
# Where texts are joined by NULs, a sign that one of them may need more than to be copied.
_CAREFUL_START = re.compile(r"\0[-=+@\s\0]")


def csv(tables: Iterable[Table]) -> Iterator[str]:
    for number, table in enumerate(tables):
        if number == 0:
            yield ",".join(map(_cell, table.columns)) + "\n"
        if len(table):
            yield _lines(table) + "\n"


def _lines(table: Table) -> str:
    """Columns of numbers that stand side by side are printed together."""
    # In CSV, the text of an integer looks just like the integer.
    names = [table.texts_of.get(name, name) for name in table.columns]
    if table.plain.issuperset(names):
        return lines_of([table.columns[name] for name in names], null="")
    parts: list[Sequence[str]] = []
    for are_plain, run in groupby(names, table.plain.__contains__):
        columns = [table.columns[name] for name in run]
        parts += [lines_of(columns, null="").split("\n")] if are_plain else map(_cells, columns)
    return "\n".join(map(",".join, zip(*parts, strict=True)))


def _cells(column: Sequence[Any]) -> Sequence[str]:
    # Only a column of texts with no NULL can be joined.
    with suppress(TypeError):
        joined = "\0".join(["", *column, ""])
        if not (_CAREFUL_START.search(joined) or any(sign in joined for sign in '",\r\n')):
            return column
    return list(map(_any_cell, column))


def _any_cell(value: Any) -> str:
    """A number is no formula, even if it is -Infinity."""
    if value is None:
        return ""
    return as_text(value) if isinstance(value, (int, float, Decimal)) else _cell(as_text(value))


def _cell(text: str) -> str:
    """As in COPY, an empty text is quoted and NULL is not."""
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
