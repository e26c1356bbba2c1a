"""Print integers, UUIDs and rows of them as PostgreSQL does, in a fraction of its time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Bytes, Ints, Mask, kernel, step
from pglof.engine.texts.column import NULL, Texts, as_array

_LONGEST_INTEGER, _UUID_LETTERS = 20, 36
_HEX = as_array(b"0123456789abcdef").copy()
_ZERO, _MINUS, _QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE = b'0-"\\,()'
# A field of a row is quoted if it holds one of these bytes.
_NEEDS_QUOTES = np.isin(np.arange(256), list(b'"\\(), \t\n\r\v\f'))


def integers(values: Ints, are_null: Mask) -> Texts:
    letters = np.empty(len(values) * _LONGEST_INTEGER, np.uint8)
    starts, lengths = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    _integers(values, letters, starts, lengths)
    lengths[are_null] = NULL
    return Texts(letters, starts, lengths)


def uuids(values: np.ndarray, are_null: Mask) -> Texts:
    """Each value is 16 bytes."""
    letters = np.empty(len(values) * _UUID_LETTERS, np.uint8)
    _uuids(values.view(np.uint8), letters)
    starts = np.arange(len(values)) * _UUID_LETTERS
    return Texts(letters, starts, np.where(are_null, NULL, _UUID_LETTERS))


def records(fields: Sequence[Texts]) -> Texts:
    """Each row of the fields, such as (7,"a b")."""
    count = len(fields[0])
    # At worst, each letter is doubled, and each field gains two quotes and a comma.
    room = offsets(np.sum([2 * np.maximum(field.lengths, 0) + 3 for field in fields], axis=0) + 1)
    letters, starts = np.empty(room[-1], np.uint8), room[:-1]
    ends = starts.copy()
    for place, field in enumerate(fields):
        lead = _COMMA if place else _OPEN
        _append_field(field.data, field.starts, field.lengths, lead, letters, ends)
    letters[ends] = _CLOSE
    return Texts(letters, starts, ends + 1 - starts) if count else Texts.of([])


@kernel
def _integers(values: Ints, letters: Bytes, starts: Ints, lengths: Ints) -> None:
    """Each is written backwards from the end of its room."""
    ten = np.uint64(10)
    for row in range(len(values)):
        at = end = (row + 1) * _LONGEST_INTEGER
        rest = np.uint64(abs(values[row]))
        while rest or at == end:
            at -= 1
            letters[at] = np.uint64(_ZERO) + rest % ten
            rest //= ten
        if values[row] < 0:
            at -= 1
            letters[at] = _MINUS
        starts[row], lengths[row] = at, end - at


@kernel
def _uuids(data: Bytes, letters: Bytes) -> None:
    for row in range(len(data) // 16):
        at = row * _UUID_LETTERS
        for place in range(16):
            if place in (4, 6, 8, 10):
                letters[np.uint64(at)] = _MINUS
                at += 1
            byte = data[np.uint64(16 * row + place)]
            letters[np.uint64(at)], letters[np.uint64(at + 1)] = _HEX[byte >> 4], _HEX[byte & 15]
            at += 2


@step
def _put(letters: Bytes, at: int, letter: int) -> int:
    letters[np.uint64(at)] = letter
    return at + 1


@kernel
def _append_field(
    data: Bytes, starts: Ints, lengths: Ints, lead: int, letters: Bytes, ends: Ints
) -> None:
    """Write `lead` and a field at the end of each row's text. A NULL is written as nothing."""
    for row in range(len(starts)):
        first, last = starts[row], starts[row] + lengths[row]
        is_quoted = first == last
        for place in range(first, last):
            is_quoted |= _NEEDS_QUOTES[data[np.uint64(place)]]
        at = _put(letters, ends[row], lead)
        if is_quoted:
            at = _put(letters, at, _QUOTE)
        for place in range(first, last):
            letter = data[np.uint64(place)]
            if letter in (_QUOTE, _BACKSLASH):
                at = _put(letters, at, letter)
            at = _put(letters, at, letter)
        ends[row] = _put(letters, at, _QUOTE) if is_quoted else at
