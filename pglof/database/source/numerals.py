"""Read numbers out of text as a CSV import leaves it: padded, empty, or with a decimal comma."""

from __future__ import annotations

import math
import re

import numpy as np

from pglof.database.wire.fields import Values
from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import resources
from pglof.spec.errors import BAD_DATA, LofError

_PIECE = 1 << 16
_SIGNS = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,", "\ufeff\u200b")
_COMMA = re.compile(r"\s*[-+]?(\d*),(\d+)\s*")


def parse_numbers(texts: Values, column: str, are_degrees: bool) -> Floats:
    """NaN for whatever is not a number."""
    result, commas = np.empty(len(texts)), _Commas()
    for lo in range(0, len(texts), _PIECE):
        resources().check()
        piece = texts[lo : lo + _PIECE]
        try:
            # Python alone would read 1_000 as a number.
            if "_" in "".join(piece):
                raise ValueError
            result[lo : lo + _PIECE] = piece
        except (TypeError, ValueError):
            cleaned = [
                t if t.isascii() else t.translate(_SIGNS) for t in np.where(piece, piece, "")
            ]
            result[lo : lo + _PIECE] = [_number(text) for text in cleaned]
            # An angle is never in the thousands, so its comma is always a decimal one.
            if not are_degrees:
                commas.study(cleaned)
    if commas.doubtful and not commas.are_decimal:
        raise LofError(
            f'the comma of "{commas.doubtful}" in column "{column}" could mark '
            "thousands or decimals",
            "Score a view that converts the column, with replace() or to_number().",
            BAD_DATA,
        )
    return result


class _Commas:
    """The comma of 1,234 is ambiguous, unless another value, such as 1,23, settles it."""

    doubtful: str | None = None
    are_decimal = False

    def study(self, texts: list[str]) -> None:
        for found in filter(None, map(_COMMA.fullmatch, () if self.are_decimal else texts)):
            if len(found[2]) != 3 or not 1 <= len(found[1]) <= 3 or found[1].startswith("0"):
                self.are_decimal = True
                return
            self.doubtful = self.doubtful or found[0].strip()


def _number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return math.nan
