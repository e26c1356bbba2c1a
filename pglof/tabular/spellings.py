"""What the pattern of a spelled coordinate means. In a pattern, # stands for a number."""

from __future__ import annotations

import json
import re
from itertools import count
from typing import Any, NamedTuple

from pglof.engine.texts.scanning import NUMBER, WITH_COMMA, WITH_DOUBTFUL_COMMA
from pglof.tabular.names import Axis, Sense, axis_of, found_pairs


def _all_to(plain: str, variants: str) -> dict[int, str]:
    return dict.fromkeys(map(ord, variants), plain)


_NUMBERS = "".join(map(chr, (NUMBER, WITH_COMMA, WITH_DOUBTFUL_COMMA)))
_PLAIN_NUMBERS = {**_all_to("?", "#"), **_all_to("#", _NUMBERS)}
_PLAIN_SIGNS = {
    **_PLAIN_NUMBERS,
    # A minus, hyphens, and dashes of each length.
    **_all_to("-", "\u2212\u2010\u2011\u2012\u2013\u2014\uff0d"),
    # The last is the sign's byte in Latin-1, as a database in SQL_ASCII may hold it.
    **_all_to("°", "º\u02da\udcb0"),
    **_all_to("'", "\u2032\u2018\u2019\u00b4`"),
    **_all_to('"', "\u2033\u201c\u201d"),
    **_all_to("", "\ufeff\u200b"),
}
# O is east in German and Dutch, and west in Spanish, Portuguese, Italian and French.
EAST_OR_WEST = "o"
_HEMISPHERES = {
    **dict.fromkeys(["n", "north"], (Axis.NORTH, 1)),
    **dict.fromkeys(["s", "z", "south"], (Axis.NORTH, -1)),
    **dict.fromkeys(["e", "l", "east", EAST_OR_WEST], (Axis.EAST, 1)),
    **dict.fromkeys(["w", "west"], (Axis.EAST, -1)),
}
_HEMISPHERE = "|".join(_HEMISPHERES)
# Each run of white space is one space by now.
_ANGLE = re.compile(
    rf"""(?:(?P<before>{_HEMISPHERE})\ ?)? (?P<sign>[-+])?\ ?
    (?: \#\ ?d\ ?\#\ ?m\ ?\#\ ?s
      | \# (?:\ ?(?:°|d|deg|degrees))?
        (?: \ ?[-:]?\ ?\# (?:\ ?(?:'|m|min))?
            (?: \ ?[-:]?\ ?\# (?:\ ?(?:"|''|'|sec))? )? )? )
    (?:\ ?(?P<after>{_HEMISPHERE}))?""",
    re.VERBOSE,
)
_PLAIN_NUMBER = re.compile(r"[-+]?#")
# As a spreadsheet or an accounting system may write them.
_LEDGER_NEGATIVES = ("(#)", "#-")
_INFINITY = re.compile(r"[-+]?inf(inity)?")
_WKT = re.compile(r"(?P<srid>srid ?= ?# ?; ?)?(?P<shape>[a-z]+)( [zm]+)? ?(?P<body>\(.*| empty)")
_WKT_POINT = re.compile(r"\( ?([-+]?)#(?:,? |,)([-+]?)#(?:,? [-+]?#){0,2} ?\)")
_SHAPES = re.compile("(multi)?(linestring|polygon)[zm]*|multipoint[zm]*|geometrycollection")
_LONGEST_PAIR = 80


class Spelled(NamedTuple):
    """How to make one coordinate of a text's numbers."""

    first: int  # The place of its first number among the text's.
    parts: int  # 1, or up to 3 for degrees, minutes and seconds. 0 means infinity.
    sign: int
    hemisphere: str = ""

    @property
    def axis(self) -> Axis | None:
        return _HEMISPHERES[self.hemisphere][0] if self.hemisphere else None


class Point(NamedTuple):
    """The two coordinates: (north, east) if the text says which is which, else as written."""

    first: Spelled
    second: Spelled
    is_ordered: bool
    srid: int = -1  # The place of the number that is its SRID, if it has one.


class NotAPointError(Exception):
    """The text is a line, a polygon or another shape."""


def number(pattern: str, is_angle: bool) -> Spelled | None:
    """None if the text is no number. Only an angle may have minutes, or a hemisphere."""
    plain = _plain(pattern).lower()
    if plain in _LEDGER_NEGATIVES:
        return Spelled(0, 1, -1)
    if _PLAIN_NUMBER.fullmatch(plain) or _INFINITY.fullmatch(plain):
        return Spelled(0, plain.count("#"), -1 if plain[0] == "-" else 1)
    return _angle(plain, 0) if is_angle else None


def point(pattern: str) -> Point | None:
    """None if the text is no point: in WKT, in JSON, or as two numbers or angles."""
    plain = _plain(pattern)
    if plain.startswith("{") and ":" in plain:
        return _json_point(pattern.translate(_PLAIN_NUMBERS))
    if wkt := _WKT.fullmatch(plain.lower()):
        return _wkt_point(wkt)
    return _two_angles(plain.lower()) if len(plain) <= _LONGEST_PAIR else None


def _plain(pattern: str) -> str:
    return " ".join(pattern.translate(_PLAIN_SIGNS).split())


def _angle(plain: str, first: int) -> Spelled | None:
    found = _ANGLE.fullmatch(plain)
    if not found or (found["before"] and found["after"]) or "##" in plain:
        return None
    hemisphere = found["before"] or found["after"] or ""
    # Without a hemisphere, 40-6 could as well be a range, or two coordinates.
    if "#-#" in plain.replace(" ", "") and plain.count("#") == 2 and not hemisphere:
        return None
    is_negative = found["sign"] == "-" or (hemisphere and _HEMISPHERES[hemisphere][1] < 0)
    return Spelled(first, plain.count("#"), -1 if is_negative else 1, hemisphere)


def _two_angles(plain: str) -> Point | None:
    """Try each way to cut the text in two halves that have equally many numbers."""
    if plain[:1] + plain[-1:] in ("()", "[]", "{}"):
        plain = plain[1:-1].strip()
    for cut in re.finditer(r" ?[,;/] ?| |(?<=[nsew])(?=#)|(?<=\S)(?=[nsew] ?#)", plain):
        left, right = plain[: cut.start()], plain[cut.end() :]
        first, second = _angle(left, 0), _angle(right, left.count("#"))
        if not (first and second) or first.parts != second.parts:
            continue
        if EAST_OR_WEST in (first.hemisphere, second.hemisphere):
            return None
        if first.axis is None and second.axis is None:
            return Point(first, second, is_ordered=False)
        if (first.axis, second.axis) == (Axis.NORTH, Axis.EAST):
            return Point(first, second, is_ordered=True)
        if (first.axis, second.axis) == (Axis.EAST, Axis.NORTH):
            return Point(second, first, is_ordered=True)
    return None


def _wkt_point(wkt: re.Match[str]) -> Point | None:
    if _SHAPES.fullmatch(wkt["shape"]) and "#" in wkt["body"]:
        raise NotAPointError
    body = _WKT_POINT.fullmatch(wkt["body"])
    if not (body and wkt["shape"].rstrip("zm") == "point"):
        return None
    first = 1 if wkt["srid"] else 0
    east, north = (Spelled(first + at, 1, -1 if body[1 + at] == "-" else 1) for at in (0, 1))
    return Point(north, east, is_ordered=True, srid=first - 1)


def _json_point(plain: str) -> Point | None:
    """GeoJSON, or an object with keys such as lat and lng.

    Each number is replaced by its place, from 1, so that parsing tells where it stood.
    """
    # A long shape may have been cut short in a sample, and would then not parse.
    if re.search(r'"coordinates"\s*:\s*\[\s*\[[\s\[-]*#', plain):
        raise NotAPointError
    # An escape may have held digits.
    unescaped, places = re.sub(r"\\.", "_", plain), count(1)
    try:
        members = _members(json.loads(re.sub("#", lambda _: str(next(places)), unescaped)))
        north, east, srid = (int(str(member)) for member in members)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None
    first, second = (Spelled(abs(at) - 1, 1, -1 if at < 0 else 1) for at in (north, east))
    return Point(first, second, is_ordered=True, srid=srid - 1)


def _members(document: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The north, the east, and the SRID or 0. Raises if the document has no point."""
    shape = document.get("geometry", document)
    if "coordinates" not in shape:
        keys = [key for key in shape if axis_of(key, *Sense)]
        (pair,) = found_pairs(keys)
        return shape[keys[pair.north]], shape[keys[pair.east]], 0
    east, north, *_ = shape["coordinates"]
    srid = re.search(r"EPSG:+(\d+)", str(shape.get("crs") or document.get("crs")))
    return north, east, srid[1] if srid else 0
