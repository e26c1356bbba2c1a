"""Find a relation's coordinate columns, by their names and types."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pglof.database.source.relations import NUMBERS, TEXTS, Column, Relation, folded, listed
from pglof.spec.errors import AMBIGUOUS_COLUMN, NO_COLUMN, WRONG_TYPE, LofError
from pglof.spec.wording import spelled

SHAPES = ("geometry", "geography")
VECTORS = ("vector", "halfvec")
_LATITUDE, _LONGITUDE = "latitude|lat", "longitude|long|lon|lng"


def is_number(column: Column) -> bool:
    return column.scalar in NUMBERS or column.scalar in TEXTS


def is_whole_point(column: Column) -> bool:
    """Whether the one column holds every coordinate."""
    if column.is_array:
        return column.base in NUMBERS
    return column.base in ("point", *SHAPES, *VECTORS)


def find(relation: Relation) -> list[Column]:
    """The only likely coordinates of a relation."""
    numbers = [column for column in relation.columns if is_number(column)]
    candidates = [
        [latitude, longitude]
        for latitude in numbers
        if (stems := _stems(latitude, _LATITUDE))
        for longitude in numbers
        if stems & _stems(longitude, _LONGITUDE)
    ]
    x, y, z = ([c for c in numbers if folded(c.name) == axis] for axis in "xyz")
    candidates += [[across, up, *z[:1]] for across in x for up in y]
    candidates += [[column] for column in relation.columns if is_whole_point(column)]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        choices = " or ".join(f"({listed(candidate)})" for candidate in candidates)
        raise LofError(
            f"the coordinates of {relation.label} could be {choices}",
            f"Name them: {_argument(candidates[0])}.",
            AMBIGUOUS_COLUMN,
        )
    likely = [c for c in numbers if c not in relation.primary_key]
    likely = [c for c in likely if c.scalar in NUMBERS] or likely
    raise LofError(
        f"found no coordinates among the columns of {relation.label}: {listed(relation.columns)}",
        f"Name them: {_argument(likely[:2])}." if likely else "It has no column of numbers.",
        NO_COLUMN,
    )


def named(relation: Relation, names: Sequence[str]) -> list[Column]:
    columns = [relation.column(name, "columns") for name in names]
    for at, column in enumerate(columns):
        if column in columns[:at]:
            raise LofError(f'columns names "{column.name}" twice')
        if not (is_number(column) or (is_whole_point(column) and len(columns) == 1)):
            raise LofError(
                f'column "{column.name}" of type {column.type} cannot be one of these coordinates',
                "Name columns of numbers; or a single point, geometry, array or vector. A view "
                "can convert any other type.",
                WRONG_TYPE,
            )
    return columns


def as_latitude_longitude(columns: Sequence[Column]) -> list[Column] | None:
    """The two columns in that order, if their names say which is which."""
    if len(columns) == 2:
        for latitude, longitude in (columns, columns[::-1]):
            if _stems(latitude, _LATITUDE) & _stems(longitude, _LONGITUDE) or (
                _has_word(latitude, _LATITUDE) and _has_word(longitude, _LONGITUDE)
            ):
                return [latitude, longitude]
    return None


def _stems(column: Column, words: str) -> set[tuple[str, str]]:
    """The text before and after one of the words in a name. It is the same for both of a pair."""
    name = folded(column.name)
    return {(name[: at.start()], name[at.end() :]) for at in re.finditer(words, name)}


def _has_word(column: Column, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower()
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", spaced))


def _argument(columns: Sequence[Column]) -> str:
    return spelled(columns=[column.name for column in columns])
