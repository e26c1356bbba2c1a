"""What columns' names say: which two are a pair of coordinates, which is which, and their unit."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import permutations, product
from typing import NamedTuple


class Axis(Enum):
    EAST = auto()
    NORTH = auto()
    UP = auto()


class Sense(Enum):
    """What a word says of its column's values."""

    DEGREES = auto()
    DEGREES_OR_SIZE = auto()  # German and Dutch also use these words for width and length.
    PLANE = auto()


_WORDS = {
    (Axis.NORTH, Sense.DEGREES): "lat lati latit latitu latitud latitude latitudine latt lattitude "
    "breitengrad breedtegraad",
    (Axis.EAST, Sense.DEGREES): "lon lng long longi longit longitu longitud longitude longitudine "
    "longtitude langengrad laengengrad lengtegraad",
    (Axis.NORTH, Sense.DEGREES_OR_SIZE): "breite breedte",
    (Axis.EAST, Sense.DEGREES_OR_SIZE): "lange laenge lengte",
    (Axis.NORTH, Sense.PLANE): "y n north northing norte nord noord nordwert hochwert",
    (Axis.EAST, Sense.PLANE): "x e east easting este leste est ost oost ostwert rechtswert",
    (Axis.UP, Sense.PLANE): "z",
}
# Words that say only that a column is a coordinate, or of what kind.
_PLAIN = re.compile(
    r"""( coord(s|inates?|inata|inaat|enadas?|onnees?)? | coor | koord(inaten?)? | point | punto
        | pos(ition)? | loc(ation)? | centroid | geo(m|gr|gra(ph|f)ische)? | gis | gps | map | grid
        | utm | wgs | epsg | etrs | nad | rd | lambert | l93 | lv | (web)?mercator | stateplane
        | dec(imal|imaal)? | deg(rees?)? | dd | dms | m | met(er|re)s | ft | cd | e?\d )*""",
    re.VERBOSE,
)
_SAYS_DEGREES = re.compile(r"wgs|4326|4269|4258|gps|(^| |coord)(deg|degrees?|dd)( |$)")
_SAYS_PROJECTED = re.compile("utm|mercator|3857")
# The words after an axis that say in which direction it grows, with the sign that each gives.
_DIRECTIONS = {
    Axis.NORTH: {"n": 1, "north": 1, "s": -1, "south": -1, "y": 1},
    Axis.EAST: {"e": 1, "east": 1, "w": -1, "west": -1, "x": 1},
    Axis.UP: {},
}
# How many of each unit make a degree.
_UNITS = {
    r"(^| )e ?5( |$)": 1e5,
    r"(^| )e ?6( |$)|micro ?deg|(^| )udeg": 1e6,
    r"(^| )e ?7( |$)": 1e7,
    r"semicircles?": 2**31 / 180,
    r"(^| )rad(ians?)?( |$)": math.pi / 180,
}
_COMPASS = ("north", "norte", "nord", "noord")
_ORDERS = {Axis.EAST: "(lon|lng).*lat|xy", Axis.NORTH: "lat.*(lon|lng)"}


class Mention(NamedTuple):
    """A word for an axis, in a name."""

    axis: Axis
    sense: Sense
    rest: str  # The name's other words, with spaces between. Both names of a pair share it.
    subject: str  # What the column is about: the rest, without plain words and directions.
    is_word: bool  # Whether it stands apart, unlike the "lat" in "plate".
    sign: int  # -1 if the name goes on to say south or west.


class Pair(NamedTuple):
    """Two names, by their places."""

    north: int
    east: int
    sense: Sense
    subject: str
    signs: tuple[int, int] = (1, 1)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    return "".join(words(name))


def words(name: str) -> list[str]:
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name[:100]))
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", bare).lower())


def found_pairs(names: Sequence[str]) -> list[Pair]:
    """The pairs that are sure enough to take unasked, those with the plainest names first."""
    # An x or a y says too little unless all the rest of its name is plain.
    sure = [
        (at, each)
        for at, name in enumerate(names)
        for each in mentions(name)
        if each.sense is not Sense.PLANE or (each.is_word and not each.subject)
    ]
    norths, easts = ([m for m in sure if m[1].axis is axis] for axis in (Axis.NORTH, Axis.EAST))
    # Beside a south, a bare north and east are the edges of a box, or sales districts.
    has_others = any(plain(name) in ("south", "sur", "sul", "sud", "zuid") for name in names)
    same, alike = [], []
    for (north, up), (east, across) in product(norths, easts):
        is_vague = plain(names[north]) == "n" or (has_others and plain(names[north]) in _COMPASS)
        if north == east or up.sense is not across.sense or is_vague:
            continue
        if up.rest == across.rest:
            same.append(_pair(north, up, east, across))
        elif (
            up.is_word
            and across.is_word
            and up.sense is not Sense.PLANE
            and up.subject == across.subject
        ):
            alike.append(_pair(north, up, east, across))
    taken = {at for pair in same for at in pair[:2]}
    pairs = [*same, *(pair for pair in alike if not taken & {pair.north, pair.east})]
    pairs.sort(key=lambda pair: len(pair.subject))
    return [pair for at, pair in enumerate(pairs) if pair[:2] not in [p[:2] for p in pairs[:at]]]


def named_pair(names: Sequence[str]) -> Pair | None:
    """What two names say, given that someone chose them as coordinates."""
    if found := found_pairs(names):
        return found[0]
    for north, east in permutations(range(2)):
        for up, across in product(mentions(names[north]), mentions(names[east])):
            fits = (up.axis, across.axis, up.sense) == (Axis.NORTH, Axis.EAST, across.sense)
            if fits and (up.rest == across.rest or (up.is_word and across.is_word)):
                return _pair(north, up, east, across)
    return None


def is_east_first(names: Sequence[str]) -> bool:
    """Whether two names say so, if only by one of them."""
    if pair := named_pair(names):
        return pair.east == 0
    first, second = (axis_of(name, *Sense) for name in names)
    return first is not second and (first is Axis.EAST or second is Axis.NORTH)


def axis_of(name: str, *senses: Sense) -> Axis | None:
    """The one axis that a name has a word for, in any of these senses."""
    axes = {each.axis for each in mentions(name) if each.is_word and each.sense in senses}
    return axes.pop() if len(axes) == 1 else None


def is_height_beside(name: str, north: str) -> bool:
    """Whether a name is the z to this y."""
    rests = {each.rest for each in mentions(north) if each.is_word}
    return any(each.axis is Axis.UP and each.rest in rests for each in mentions(name))


def per_degree(name: str) -> float:
    """How many of the column's units make a degree: 1e7 for latitudeE7, and usually 1."""
    rests = [each.rest for each in mentions(name) if each.is_word]
    shortest = min(rests, key=len, default=" ".join(words(name)))
    return next((units for word, units in _UNITS.items() if re.search(word, shortest)), 1.0)


def first_axis_in(name: str) -> Axis | None:
    """What the name of a column that holds both coordinates says of their order."""
    return next((axis for axis, order in _ORDERS.items() if re.search(order, plain(name))), None)


@lru_cache(maxsize=4096)
def mentions(name: str) -> tuple[Mention, ...]:
    parts = words(name)
    found = [
        _mention(axis, sense, parts, place, at.start(), at.end())
        for (axis, sense), known in _WORDS.items()
        for word in known.split()
        for place, part in enumerate(parts)
        if word in part
        for at in re.finditer(word, part)
        # But for x, y and z, a plane's short words are too common inside others.
        if word == part or sense is not Sense.PLANE or len(word) > 3 or word in "xyz"
    ]
    # In lat_x, the x is no axis.
    if any(each.is_word and each.sense is not Sense.PLANE for each in found):
        return tuple(each for each in found if each.sense is not Sense.PLANE)
    return tuple(found)


def _mention(axis: Axis, sense: Sense, parts: list[str], place: int, lo: int, hi: int) -> Mention:
    start, end, directions = parts[place][:lo], parts[place][hi:], _DIRECTIONS[axis]
    before, after = [*parts[:place], start], [end, *parts[place + 1 :]]
    # The y of ylat and the x of xlong repeat what the word says.
    letter = {Axis.NORTH: "y", Axis.EAST: "x"}.get(axis)
    is_word = all(glued == letter or _PLAIN.fullmatch(glued) for glued in (start, end))
    sign = next((directions[word] for word in after[1:] if word in directions), 1)
    others = [
        *(word for word in before if word != letter),
        *(w for w in after if w not in directions),
    ]
    subject = "".join(word for word in others if not _PLAIN.fullmatch(word))
    subject = "" if _PLAIN.fullmatch(subject) else subject
    rest = " ".join(filter(None, [*before, *after]))
    return Mention(axis, sense, rest, subject, is_word, sign)


def _pair(north: int, up: Mention, east: int, across: Mention) -> Pair:
    sense = up.sense
    if sense is Sense.PLANE and all(
        _SAYS_DEGREES.search(rest) and not _SAYS_PROJECTED.search(rest)
        for rest in (up.rest, across.rest)
    ):
        sense = Sense.DEGREES
    # A word that both names have, as in lat_s and lon_s, is no direction.
    signs = (1, 1) if up.rest == across.rest else (up.sign, across.sign)
    return Pair(north, east, sense, up.subject, signs)
