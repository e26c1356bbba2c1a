"""Numbers in texts are read to the same bits as Python reads them."""

import math
from decimal import Decimal

import numpy as np

from pglof.engine.texts import scanning
from pglof.engine.texts.column import Texts


def numerals():
    rng = np.random.default_rng(0)
    values = (rng.random(6000) * 10.0 ** rng.integers(-8, 20, 6000)).tolist()
    # Each of these lies half way between two floats, until it is cut short.
    halves = [(Decimal(x) + Decimal(math.nextafter(x, math.inf))) / 2 for x in values[:1500]]
    return [
        *map(repr, values),
        *(f"{x:.{places}f}" for x in values[:1500] for places in (0, 6, 15, 25)),
        *(f"{x:.{digits}E}" for x in values[:1500] for digits in (3, 17, 18)),
        *(f"{x:.{digits}g}" for x in halves for digits in (17, 18, 19, 20, 60)),
        *["0", "00.50", "5.", "9007199254740993", "1e999", "1e-999", "4.9e-324", "9" * 400],
    ]


def test_every_number_is_rounded_correctly():
    texts = numerals()
    found = scanning.scan(Texts.of([f"({text})" for text in texts]), reads_commas=False)
    assert set(found.patterns.tolist()) == {"(\x01)"}
    assert found.numbers[found.firsts].tolist() == list(map(float, texts))


def test_a_plain_number_is_right_or_is_left_for_a_scan():
    texts = [sign + text for text in numerals() for sign in ("", "-")]
    found, expected = scanning.plain_numbers(Texts.of(texts)), np.array(list(map(float, texts)))
    assert ((found == expected) | np.isnan(found)).all()
    places = np.random.default_rng(0).uniform(-180, 180, 5000).tolist()
    assert scanning.plain_numbers(Texts.of(list(map(repr, places)))).tolist() == places
    assert np.isnan(scanning.plain_numbers(Texts.of([None, "", "-", "1 ", "1e", "1,5"]))).all()


def test_a_pattern_keeps_all_but_the_numbers():
    texts = Texts.of(["-1,5°2'", None, "1,234 0,234 11.5E", "\x01.5.5", "1,2,3,4", ",5"])
    found = scanning.scan(texts, reads_commas=True)
    assert found.patterns.tolist() == [
        *["-\x02°\x01'", "", "\x03 \x02 \x01E", "?\x01\x01", "\x02,\x02", "\x02"]
    ]
    assert found.numbers[found.firsts].tolist() == [1.5, 0, 1.234, 0.5, 1.2, 0.5]


def test_texts_survive_being_split_taken_and_joined():
    values = ["a", None, "", "é\udcff", "a;b", None]
    texts = Texts.concatenated([Texts.of(values[:2]), Texts.of([]), Texts.of(values[2:])])
    assert texts[np.arange(6)[::-1]].tolist() == values[::-1]
    assert Texts.split(texts.joined(b";!", b"NULL"), 6, b";!", b"NULL").tolist() == values
    assert texts.distinct().of_row.tolist() == [0, 1, 1, 2, 3, 1]
