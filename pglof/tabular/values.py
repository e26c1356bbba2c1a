"""Read coordinates out of columns of text, as people and CSV imports spell them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.texts.column import Texts
from pglof.engine.texts.scanning import (
    WITH_COMMA,
    WITH_DOUBTFUL_COMMA,
    Scanned,
    plain_numbers,
    scan,
)
from pglof.tabular import spellings
from pglof.tabular.spellings import NotAPointError, Point, Spelled

# Scanning takes several times the memory of its texts, so it is given this many bytes at a time.
_PIECE_BYTES = 1 << 21
_NOTHING = Spelled(0, -1, 1)
# Digits of other scripts, and the full-width point and comma.
_FOREIGN = re.compile(r"(?![0-9])\d|[\uff0c\uff0e]")


class Numbers(NamedTuple):
    """A column's values, with NaN for whatever is not a number."""

    values: Floats
    # For each row, the place of its text's pattern in `patterns`, and in `readings`.
    kind: Index
    patterns: list[str]
    readings: list[Spelled]

    def rows_where(self, fits: Sequence[bool]) -> Ints:
        """The rows of the kinds that fit."""
        return np.flatnonzero(np.array(fits)[self.kind]) if any(fits) else np.empty(0, np.int64)

    @property
    def doubtful_commas(self) -> Ints:
        """The comma of 1,234 is ambiguous, unless another value, such as 1,23, settles it."""
        pairs = zip(self.patterns, self.readings, strict=True)
        read = ["" if reading is _NOTHING else pattern for pattern, reading in pairs]
        is_settled = any(chr(WITH_COMMA) in pattern for pattern in read)
        return self.rows_where([chr(WITH_DOUBTFUL_COMMA) in p and not is_settled for p in read])


class Points(NamedTuple):
    values: Floats  # As spellings.Point orders them, with NaN for whatever is not a point.
    is_ordered: np.ndarray
    is_shape: np.ndarray  # Whether the text is a line, a polygon or the like.
    srids: Floats  # 0 where the text has none.


def numbers_in(texts: Texts, are_angles: bool) -> Numbers:
    result = Numbers(plain_numbers(texts), np.zeros(len(texts), np.int32), [""], [Spelled(0, 1, 1)])
    kinds: dict[str, int] = {}
    rest = np.flatnonzero(np.isnan(result.values) & (texts.lengths > 0))
    for rows, scanned, patterns, which in _pieces(texts, rest, reads_commas=True):
        for pattern in patterns:
            if kinds.setdefault(pattern, len(result.patterns)) == len(result.patterns):
                result.patterns.append(pattern)
                result.readings.append(spellings.number(pattern, are_angles) or _NOTHING)
        places = np.array([kinds[pattern] for pattern in patterns])
        result.kind[rows] = places[which]
        result.values[rows] = _worked_out(scanned, [result.readings[at] for at in places], which)
    return result


def points_in(texts: Texts) -> Points:
    count = len(texts)
    no, zeros = np.zeros(count, np.bool_), np.zeros(count)
    result, read = Points(np.full((count, 2), np.nan), no, no.copy(), zeros), cache(_point)
    # A comma parts the two coordinates, unless the text makes sense only with decimal commas.
    for reads_commas in (False, True):
        rest = np.flatnonzero(
            np.isnan(result.values[:, 0]) & ~result.is_shape & (texts.lengths > 0)
        )
        for rows, scanned, patterns, which in _pieces(texts, rest, reads_commas):
            points, are_shapes = zip(*map(read, patterns), strict=True)
            for axis in (0, 1):
                result.values[rows, axis] = _worked_out(scanned, [p[axis] for p in points], which)
            result.is_shape[rows] = np.array(are_shapes)[which]
            result.is_ordered[rows] = np.array([point.is_ordered for point in points])[which]
            places = np.array([point.srid for point in points])[which]
            result.srids[rows] = np.where(places < 0, 0, scanned.numbers[scanned.firsts + places])
    return result


def _point(pattern: str) -> tuple[Point, bool]:
    """How to read the point, and whether the text is another shape."""
    nothing = Point(_NOTHING, _NOTHING, is_ordered=False)
    try:
        return spellings.point(pattern) or nothing, False
    except NotAPointError:
        return nothing, True


def _pieces(
    texts: Texts, rows: Ints, reads_commas: bool
) -> Iterator[tuple[Ints, Scanned, list[str], Index]]:
    """Scan these rows. Gives each piece's rows, its patterns, and each row's among them."""
    cuts = np.flatnonzero(np.diff(offsets(texts.lengths[rows])[:-1] // _PIECE_BYTES)) + 1
    for piece in np.split(rows, cuts) if len(rows) else ():
        resources().check()
        scanned, patterns, which = _scanned(texts[piece], reads_commas)
        if _FOREIGN.search("".join(patterns)):
            plain = [_FOREIGN.sub(_in_ascii, text) for text in texts[piece].tolist()]
            scanned, patterns, which = _scanned(Texts.of(plain), reads_commas)
        yield piece, scanned, patterns, which


def _scanned(texts: Texts, reads_commas: bool) -> tuple[Scanned, list[str], Index]:
    scanned = scan(texts, reads_commas)
    found = scanned.patterns.distinct()
    return scanned, scanned.patterns[found.first_row].tolist(), found.of_row


def _in_ascii(found: re.Match[str]) -> str:
    return str(unicodedata.digit(found[0], unicodedata.normalize("NFKC", found[0])))


def _worked_out(scanned: Scanned, readings: list[Spelled], which: Index) -> Floats:
    """Each text's coordinate, given how to read each pattern, and each text's pattern."""
    first, parts, sign = np.array([reading[:3] for reading in readings]).T
    at, counts = scanned.firsts + first[which], parts[which]
    values = scanned.numbers[at]
    if parts.max() > 1:
        rows = np.flatnonzero(counts > 1)
        minutes = scanned.numbers[at[rows] + 1]
        seconds = np.where(counts[rows] > 2, scanned.numbers.take(at[rows] + 2, mode="clip"), 0)
        values[rows] = _degrees(values[rows], minutes, seconds)
    if parts.min() < 1:
        values[counts == 0], values[counts < 0] = np.inf, np.nan
    signed: Floats = values * sign[which]
    return signed


def _degrees(degrees: Floats, minutes: Floats, seconds: Floats) -> Floats:
    """Only the last part may have a fraction. Rounding can leave it at 60, but no higher."""
    is_sound = (degrees == np.floor(degrees)) & ((minutes == np.floor(minutes)) | (seconds == 0))
    is_sound &= (minutes <= 60) & (seconds <= 60)
    with np.errstate(over="ignore"):
        return np.where(is_sound, (degrees * 3600 + minutes * 60 + seconds) / 3600, np.nan)
