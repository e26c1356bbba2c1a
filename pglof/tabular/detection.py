"""Find a table's coordinate columns: by their names, by their types, or else by their values."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from pglof.engine.metrics import COSINE, EUCLIDEAN, HAVERSINE, Metric
from pglof.engine.scoring.diagnosis import Listener
from pglof.spec.errors import AMBIGUOUS_COLUMN, NO_COLUMN, WRONG_TYPE, LofError
from pglof.spec.wording import spelled
from pglof.tabular import contents, names
from pglof.tabular.names import Axis, Sense
from pglof.tabular.tables import AnyColumn, Kind, Table, listed, names_of
from pglof.tabular.values import numbers_in

# The kinds of column that can hold one coordinate, and those that hold them all.
SINGLE = (Kind.NUMBER, Kind.TEXT)
WHOLE = (Kind.POINT, Kind.SHAPE, Kind.VECTOR, Kind.INTEGER_ARRAY, Kind.JSON)
# The values of no more columns than this are looked at.
_MOST_SAMPLED = 100
# Columns that keep coordinates as they were first recorded, beside the ones to use.
_SUPERSEDED = ("verbatim", "orig", "raw")


class _Rank(IntEnum):
    """Of several candidates, the one of the first rank is taken, if it is alone there."""

    LATITUDE_AND_LONGITUDE = auto()
    USUAL = auto()  # A point, a shape, a vector, a bare x and y, or a superseded pair.
    OTHER_DEGREES = auto()
    OTHER = auto()


class _Candidate(NamedTuple):
    rank: _Rank
    places: list[int]  # Among the table's columns.


def named(table: Table[AnyColumn], given: Sequence[str]) -> list[AnyColumn]:
    columns = [table.column(name, "columns") for name in given]
    for at, column in enumerate(columns):
        if column in columns[:at]:
            raise LofError(f'columns names "{column.name}" twice')
        if not (column.kind in SINGLE or (column.kind in WHOLE and len(columns) == 1)):
            raise LofError(
                f'column "{column.name}" of type {column.type} cannot be one of these coordinates',
                "Name columns of numbers; or a single point, geometry, array or vector. Convert "
                "any other type first.",
                WRONG_TYPE,
            )
    return columns


def find(table: Table[AnyColumn], metric: Metric | None, listener: Listener) -> list[AnyColumn]:
    """The only likely coordinates of a table."""
    candidates = _by_name_and_type(table, metric) or _by_content(table)
    if not candidates:
        raise _nothing_found(table)
    candidates.sort(key=lambda each: each.rank)
    best, *others = ([table.columns[at] for at in each.places] for each in candidates)
    if others and candidates[0].rank == candidates[1].rank:
        choices = " or ".join(f"({listed(columns)})" for columns in [best, *others][:10])
        hint = f"Name them: {spelled(columns=names_of(best))}."
        if any(len(table.matching(column.name)) > 1 for column in best):
            hint = "Give the columns different names."
        message = f"the coordinates of {table.label} could be {choices}"
        raise LofError(message, hint, AMBIGUOUS_COLUMN)
    if others:
        unused = " or ".join(f"({listed(columns)})" for columns in others[:10])
        listener.notice(
            f"the coordinates of {table.label} are taken from ({listed(best)}), not {unused}",
            f"To use others, name them: {spelled(columns=names_of(others[0]))}.",
        )
    return best


def _by_name_and_type(table: Table[AnyColumn], metric: Metric | None) -> list[_Candidate]:
    vectors = [at for at, column in enumerate(table.columns) if column.kind is Kind.VECTOR]
    if vectors and metric is COSINE:
        return [_Candidate(_Rank.USUAL, [at]) for at in vectors]
    singles = [at for at, column in enumerate(table.columns) if column.kind in SINGLE]
    titles = [table.columns[at].name for at in singles]
    candidates = []
    for pair in names.found_pairs(titles):
        north, east = singles[pair.north], singles[pair.east]
        if pair.sense is Sense.PLANE:
            heights = [at for at in singles if _is_height(table, at, north)]
            rank = _Rank.USUAL if names.plain(titles[pair.north]) == "y" else _Rank.OTHER
            candidates.append(_Candidate(rank, [east, north, *heights[:1]]))
        elif pair.sense is Sense.DEGREES and not names.axis_of(titles[pair.north], Sense.PLANE):
            is_passed_over = pair.subject.startswith(_SUPERSEDED) or metric is EUCLIDEAN
            rank = _Rank.USUAL if is_passed_over else _Rank.LATITUDE_AND_LONGITUDE
            candidates.append(_Candidate(rank, [north, east]))
        elif pair.sense is Sense.DEGREES or _could_be_degrees(table, north, east):
            candidates.append(_Candidate(_Rank.OTHER_DEGREES, [north, east]))
    # An array of integers is more often a list of tags or of keys than a point.
    kinds = (Kind.POINT, Kind.SHAPE, Kind.VECTOR)
    whole = [at for at, column in enumerate(table.columns) if column.kind in kinds]
    return candidates + [_Candidate(_Rank.USUAL, [at]) for at in whole]


def _is_height(table: Table[AnyColumn], at: int, north: int) -> bool:
    return names.is_height_beside(table.columns[at].name, table.columns[north].name)


def _could_be_degrees(table: Table[AnyColumn], *places: int) -> bool:
    samples = table.sample([table.columns[at] for at in places])
    return all(contents.are_in_range(numbers_in(each, True).values) for each in samples)


def _by_content(table: Table[AnyColumn]) -> list[_Candidate]:
    columns = _to_sample(table, Kind.TEXT, Kind.JSON)
    return [
        _Candidate(_Rank.OTHER, [table.columns.index(column)])
        for column, sample in zip(columns, table.sample(columns), strict=True)
        if contents.holds_points(sample, is_named=False)
    ]


def _to_sample(table: Table[AnyColumn], *kinds: Kind) -> list[AnyColumn]:
    return table.readable([column for column in table.columns if column.kind in kinds])[
        :_MOST_SAMPLED
    ]


def _nothing_found(table: Table[AnyColumn]) -> LofError:
    """The hint names columns only where their values look like places."""
    columns = _to_sample(table, *SINGLE)
    samples = dict(zip(columns, table.sample(columns), strict=True))
    likely = [column for column in columns if contents.looks_like_degrees(samples[column])]
    hint = "Name them as columns. Any columns of numbers will do."
    if any(column.kind is Kind.INTEGER_ARRAY for column in table.columns):
        hint += " An array of integers counts only if it is named."
    if len(likely) == 2:
        first, second = likely
        is_east = (abs(numbers_in(samples[first], True).values) > 90).any()
        if is_east or names.axis_of(second.name, *Sense) is Axis.NORTH:
            first, second = second, first
        call = spelled(columns=[first.name, second.name], metric=HAVERSINE.name)
        hint = f'If "{first.name}" is latitude and "{second.name}" longitude, pass {call}.'
    message = f"found no coordinates among the columns of {table.label}: {listed(table.columns)}"
    return LofError(message, hint, NO_COLUMN)
