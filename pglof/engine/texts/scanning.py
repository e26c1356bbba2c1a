"""Take the numbers out of texts.

What is left of a text is its *pattern*: that of 40°06'N is #°#'N. A column has few patterns, so
plain Python can work out what each means, and NumPy can then apply that to the numbers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Bytes, Floats, Ints, kernel, step
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.texts.column import Texts

# What stands for a number in a pattern: one with no comma, one whose comma can only be a decimal
# mark, as in 1,23, and one whose comma could also mark thousands, as in 1,234.
NUMBER, WITH_COMMA, WITH_DOUBTFUL_COMMA = 1, 2, 3

_ZERO, _NINE, _POINT, _COMMA, _PLUS, _MINUS, _SMALL_E, _LARGE_E, _UNKNOWN, _SPACE = b"09.,+-eE? "
# These powers of ten, and no higher ones, are exact as floats.
_TENS = np.array([float(10**power) for power in range(23)])
# One more digit on a whole number this large could overflow.
_FULL = 9 * 10**17
# A number that Python must read is noted as minus (its start * _LONGEST + its length).
_LONGEST = 1 << 20


class Scanned(NamedTuple):
    """The numbers have no sign: a minus stays in the pattern."""

    patterns: Texts
    numbers: Floats
    firsts: Ints  # For each text, the place of its first number in `numbers`.


def plain_numbers(texts: Texts) -> Floats:
    """The value of each text that is only a number, such as -75.1.

    Any other text gets NaN, and so do a few numbers with very many digits, which `scan` can read.
    """
    result = np.empty(len(texts))
    in_parallel(
        lambda lo, hi: _plain(texts.data, texts.starts, texts.lengths, result, lo, hi), len(texts)
    )
    return result


def scan(texts: Texts, reads_commas: bool) -> Scanned:
    """With `reads_commas`, a comma between digits is a decimal mark."""
    sizes = np.maximum(texts.lengths, 0)
    # Each number but the first takes two bytes or more, with what parts it from the one before.
    starts, firsts = offsets(sizes), offsets(sizes // 2 + 1)
    letters, lengths, numbers = np.empty(starts[-1], np.uint8), sizes.copy(), np.zeros(firsts[-1])

    def work(lo: int, hi: int) -> None:
        _scan(
            texts.data, texts.starts, sizes, reads_commas,
            letters, starts, lengths, numbers, firsts, lo, hi,
        )  # fmt: skip

    in_parallel(work, len(texts), 1 << 13)
    left = np.flatnonzero(numbers < 0)
    numerals = Texts(texts.data, *np.divmod((-numbers[left]).astype(np.int64), _LONGEST))
    numbers[left] = numerals.joined(b" ").replace(b",", b".").split()
    return Scanned(Texts(letters, starts[:-1], lengths), numbers, firsts[:-1])


@kernel
def _plain(data: Bytes, starts: Ints, lengths: Ints, result: Floats, lo: int, hi: int) -> None:
    for row in range(lo, hi):
        at, end = starts[row], starts[row] + lengths[row]
        is_negative = _byte(data, at, end) == _MINUS
        result[row] = math.nan
        if _is_digit(_byte(data, at + is_negative, end)):
            value, after, _ = _number(data, at + is_negative, end, False)
            if after == end:
                result[row] = -value if is_negative else value


@kernel
def _scan(
    data: Bytes,
    starts: Ints,
    lengths: Ints,
    reads_commas: bool,
    letters: Bytes,
    pattern_starts: Ints,
    pattern_lengths: Ints,
    numbers: Floats,
    firsts: Ints,
    lo: int,
    hi: int,
) -> None:
    for row in range(lo, hi):
        at, end, out, slot = (
            starts[row],
            starts[row] + lengths[row],
            pattern_starts[row],
            firsts[row],
        )
        while at < end:
            letter = _byte(data, at, end)
            may_lead = at == starts[row] or data[at - 1] in (_PLUS, _MINUS, _SPACE)
            is_mark = letter == _POINT or (reads_commas and letter == _COMMA and may_lead)
            if _is_digit(letter) or (is_mark and _is_digit(_byte(data, at + 1, end))):
                value, after, letter = _number(data, at, end, reads_commas)
                is_left = math.isnan(value) and after - at < _LONGEST
                numbers[slot] = -(at * _LONGEST + after - at) if is_left else value
                at, slot = after, slot + 1
            else:
                letter = _UNKNOWN if letter <= WITH_DOUBTFUL_COMMA else letter
                at += 1
            letters[np.uint64(out)] = letter
            out += 1
        pattern_lengths[row] = out - pattern_starts[row]


@step
def _byte(data: Bytes, at: int, end: int) -> int:
    """0 past the end of the text."""
    return int(data[np.uint64(at)]) if at < end else 0


@step
def _is_digit(letter: int) -> bool:
    return _ZERO <= letter <= _NINE


@step
def _number(data: Bytes, first: int, end: int, reads_commas: bool) -> tuple[float, int, int]:
    """Read the number that starts here: its value or NaN, its end, and its sign in a pattern."""
    at, digits, power, mark, is_cut = first, 0, 0, -1, False
    while True:
        letter = _byte(data, at, end)
        if _is_digit(letter) and digits < _FULL:
            digits = 10 * digits + letter - _ZERO
            power -= mark >= 0
        elif _is_digit(letter):
            is_cut |= letter != _ZERO
            power += mark < 0
        elif mark < 0 and (
            letter == _POINT
            or (reads_commas and letter == _COMMA and _is_digit(_byte(data, at + 1, end)))
        ):
            mark = at
        else:
            break
        at += 1

    sign = NUMBER
    if mark >= 0 and data[mark] == _COMMA:
        could_group = at - mark == 4 and 1 <= mark - first <= 3 and data[first] != _ZERO
        sign = WITH_DOUBTFUL_COMMA if could_group else WITH_COMMA
    exponent, at = _exponent(data, at, end)
    return _rounded(digits, power + exponent, is_cut), at, sign


@step
def _exponent(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """The exponent that starts here and its end, or 0 and the start."""
    letter, sign = _byte(data, start, end), _byte(data, start + 1, end)
    at, exponent = start + 1 + (sign in (_PLUS, _MINUS)), 0
    if not (letter in (_SMALL_E, _LARGE_E) and _is_digit(_byte(data, at, end))):
        return 0, start
    while _is_digit(_byte(data, at, end)):
        exponent = min(10 * exponent + _byte(data, at, end) - _ZERO, 1 << 40)
        at += 1
    return -exponent if sign == _MINUS else exponent, at


@step
def _rounded(digits: int, power: int, is_cut: bool) -> float:
    """The float nearest to digits * 10**power, or NaN where that takes more care.

    If later digits were cut off, the true `digits` are up to 1 more.
    """
    if abs(power) >= len(_TENS) or (power > 0 and digits > 1 << 53):
        return math.nan
    ten, high = float(_TENS[abs(power)]), float(digits)
    if digits <= 1 << 53:
        # Both are exact, so one operation rounds correctly.
        return high * ten if power > 0 else high / ten
    rough = high / ten
    rest = (_remainder(high, rough, ten) + (digits - int(high))) / ten
    # Take the result only if it is the same at both ends of what the rest could be.
    slack = rough * 1e-25
    least, most = rough + (rest - slack), rough + (rest + slack + is_cut / ten)
    return least if least == most else math.nan


@step
def _remainder(whole: float, a: float, b: float) -> float:
    """whole - a * b, exactly, where the two nearly cancel (Dekker, 1971)."""
    a_high, b_high = _upper_half(a), _upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return whole - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low


@step
def _upper_half(value: float) -> float:
    """The first 26 bits, so that a product of two halves is exact."""
    scaled = value * ((1 << 27) + 1)
    return scaled - (scaled - value)
