"""Coordinates as people spell them."""

import math

import numpy as np
import pytest

from pglof.engine.texts.column import Texts
from pglof.tabular.values import numbers_in, points_in

ANGLES = {
    40.1: [
        *["40.1", " +40,1 ", "40°06'00\"N", "40 06 00 N", "40°06.0'N", "N40.1", "40.1°", "40.1 n"],
        *["40º 6\u2032 0\u2033", "40°06'00''N", "40d06m00s", "40:06:00", "40-06-00.0N", "4.01e1"],
        *["N 40° 06,0'", "40 deg 6 min North", "\uff14\uff10\uff0e\uff11", "\ufeff40.1\xa0"],
    ],
    -75.1: [
        *["75.1 W", "\u201375.1", "\u221275.1", "W75.1", "75°06'S", "-75 06 00", "-75.1° W"],
        *["75d 6m 0s S", "-75.1° E", "75 06 00S", "75.1 Z", "- 75.1", "(75.1)", "75.1-"],
    ],
    -0.5: ["-0°30'", "0 30 W", "-.5", "-0,5", "-,5"],
    math.inf: ["Infinity", "1e999"],
}
JUNK = [
    *["", " ", None, "n/a", "NaN", "4_0", "40°61'", "40.5°30'", "40°06.5'30\"", "N40.1S", "40-6"],
    *["1,234.5", "40.1 km", "40.1,-75.1", "#", "°", "1.2.3", "--5", "40 6 0 0", "0x28"],
]
POINTS = [
    *[
        "(40.1, -75.1)",
        "40.1,-75.1",
        "40.1 -75.1",
        "[40.1,\u201375.1]",
        "40,1; -75,1",
        "40.1/-75.1",
    ],
    *["40°06'00\"N 75°06'00\"W", "75.1 W, 40.1 N", "N40 06.0 W075 06.0", "40.1N75.1W"],
    *["40 06 00 N 75 06 00 W", "40,1, -75,1", "POINT(-75.1 40.1)", " point z (-75.1 40.1 9) "],
    *["SRID=4326;POINT(-75.1 40.1)", "POINTM(-7.51e1 40.1 0)", "POINT ( -75.1  40.1 )"],
    '{"type":"Point","coordinates":[-75.1,40.1]}',
    '{\n "coordinates": [ -75.1, 40.1, 12 ],\n "type": "Point" }',
    '{"type": "Feature", "id": 7, "properties": {"name": "No. 1, \\u00e9", "at": [[1, 2]]}, '
    '"geometry": {"type": "Point", "coordinates": [-75.1, 40.1]}}',
    '{"lng": -75.1, "lat": 40.1}',
    '{"latitude": "40.1", "longitude": "-75.1", "needs_recoding": false}',
]
NOT_POINTS = [
    *["", None, "40.1", "1, 2, 3", "40.1 N 75.1 N", "POINT EMPTY", "POLYGON EMPTY", "POINT(1)"],
    *["12 Main St, 5", "{", '{"a": 1}', '{"type": "Point", "coordinates": []}', "{:" + "[" * 9999],
    *['{"type": "Point", "coordinates": [null, 1]}', '{"type": "Feature", "geometry": null}'],
    '{"type": "Point", "coordinates": [true, true]}',
]
SHAPES = [
    *["LINESTRING(0 0,1 1)", "SRID=4326;MULTIPOLYGON (((0 0,1 1,0 1,0 0)))", "MULTIPOINT(1 1)"],
    '{"type": "LineString", "coordinates": [[0, 0], [1, 1]]}',
]


@pytest.mark.parametrize("value", ANGLES)
def test_every_spelling_of_an_angle_gives_the_same_bits(value):
    texts = ANGLES[value]
    found = numbers_in(Texts.of(texts), are_angles=True).values.tolist()
    assert dict(zip(texts, found, strict=True)) == dict.fromkeys(texts, value)


def test_junk_is_no_number():
    found = numbers_in(Texts.of(JUNK), are_angles=True).values
    assert [text for text, x in zip(JUNK, found, strict=True) if not math.isnan(x)] == []
    assert np.isnan(numbers_in(Texts.of(["40 06", "40.1 N", "12°"]), False).values).all()


def test_every_spelling_of_a_point_gives_the_same_bits():
    found = points_in(Texts.of(POINTS)).values.tolist()
    assert dict(zip(POINTS, found, strict=True)) == {text: [40.1, -75.1] for text in POINTS}


def test_other_texts_are_no_points():
    texts = [*NOT_POINTS, *SHAPES]
    found = points_in(Texts.of(texts))
    assert [t for t, x in zip(texts, found.values, strict=True) if not np.isnan(x).all()] == []
    assert found.is_shape.tolist() == [text in SHAPES for text in texts]


def test_an_srid_is_read_from_ewkt_and_from_geojson():
    crs = '"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3857"}}'
    texts = ["SRID=2154;POINT(1 2)", f'{{"type": "Point", {crs}, "coordinates": [1, 2]}}', "1 2"]
    found = points_in(Texts.of(texts))
    assert found.srids.tolist() == [2154, 3857, 0]
    assert found.values.tolist() == [[2, 1], [2, 1], [1, 2]]


def test_random_angles_in_mixed_spellings_over_many_pieces(monkeypatch):
    monkeypatch.setattr("pglof.tabular.values._PIECE_BYTES", 999)
    rng = np.random.default_rng(0)
    forms = ["{d}°{m:02}'{s:05.2f}\"{h}", "{h} {d} {m} {s}", "{sign}{d}:{m}:{s}", "{sign}{x!r}"]
    texts, expected = [], []
    for d, m, s, west, form in rng.integers(0, (180, 60, 6000, 2, 4), (3000, 5)).tolist():
        x = d + m / 60 + s / 360_000
        texts.append(forms[form].format(d=d, m=m, s=s / 100, x=x, h="EW"[west], sign="-" * west))
        expected.append(-x if west else x)
    np.testing.assert_allclose(numbers_in(Texts.of(texts), True).values, expected, 1e-15)


def test_random_junk_never_raises():
    rng = np.random.default_rng(0)
    pieces = [*"0123456789.,-+e #°'\"()[]{}:;NSEWO\x01é", "POINT", "SRID=", '"coordinates":', "inf"]
    texts = Texts.of(["".join(rng.choice(pieces, rng.integers(12))) for _ in range(5000)])
    assert 0 < np.isfinite(numbers_in(texts, True).values).sum() < 5000
    assert 0 < np.isfinite(points_in(texts).values[:, 0]).sum() < 5000
