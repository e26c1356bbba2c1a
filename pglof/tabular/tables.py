"""What detection needs to know of a table, which is a relation or a DataFrame."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import Generic, Protocol, TypeVar

from pglof.engine.texts.column import Texts
from pglof.spec.errors import AMBIGUOUS_COLUMN, NO_COLUMN, LofError
from pglof.tabular.systems import System

# A sample has up to this many rows, and each of its values is cut at this many letters.
SAMPLE_ROWS, SAMPLE_LETTERS = 500, 1000


class Kind(Enum):
    NUMBER = auto()
    MONEY = auto()
    TIME = auto()  # A timestamp, a date or an interval.
    TEXT = auto()
    JSON = auto()
    POINT = auto()  # PostgreSQL's own.
    SHAPE = auto()  # A geometry or a geography.
    VECTOR = auto()  # An array of fractions, or one of pgvector's types.
    INTEGER_ARRAY = auto()
    OTHER_ARRAY = auto()
    OTHER = auto()


class Heading(Protocol):
    """A column."""

    @property
    def name(self) -> str: ...

    @property
    def type(self) -> str: ...

    @property
    def kind(self) -> Kind: ...


AnyColumn = TypeVar("AnyColumn", bound=Heading)


class Table(ABC, Generic[AnyColumn]):
    name: str
    label: str  # As a message calls it.
    columns: Sequence[AnyColumn]

    @abstractmethod
    def sample(self, columns: Sequence[AnyColumn]) -> list[Texts]:
        """The columns' values as text, in the first rows that have a value in any of them."""

    @abstractmethod
    def system_of(self, column: AnyColumn) -> System:
        """The reference system of a column of shapes."""

    def readable(self, columns: Sequence[AnyColumn]) -> list[AnyColumn]:
        """Those of the columns that the caller may read."""
        return list(columns)

    def advice(self, step: str, added: dict[str, str], condition: str | None = None) -> str:
        """A hint to take a step, which a table in SQL follows with a call that takes it.

        That call scores the `added` columns, given as SQL, in the rows that meet the condition.
        """
        return f"{step}."

    def matching(self, name: str) -> list[AnyColumn]:
        """The column of this name; else those that differ only in case, spaces or quotes."""
        exact = [column for column in self.columns if column.name == name]
        return exact or [c for c in self.columns if folded(c.name) == folded(name)]

    def column(self, name: str, option: str) -> AnyColumn:
        found = self.matching(name)
        if len(found) > 1:
            are_alike = found[0].name == found[1].name
            raise LofError(
                f'"{name}" in {option} could be {listed(found, " or ")} of {self.label}',
                "Rename one of them." if are_alike else "Write it in the column's own letter case.",
                AMBIGUOUS_COLUMN,
            )
        if not found:
            raise LofError(
                f'column "{name}" in {option} does not exist in {self.label}',
                f"Its columns are {listed(self.columns)}.",
                NO_COLUMN,
            )
        return found[0]


def shared_columns(
    table: Table[AnyColumn], accepted: Table[AnyColumn], coordinates: Sequence[AnyColumn]
) -> list[tuple[AnyColumn, AnyColumn]]:
    """The columns of a table that its accepted rows have too, each with its counterpart."""
    shared = [column for column in table.columns if accepted.matching(column.name)]
    if lacking := [column for column in coordinates if column not in shared]:
        raise LofError(
            f"{accepted.label} cannot be accepted rows of {table.label}: "
            f"it has no column {listed(lacking, ' or ')}",
            "Give it the coordinate columns, so that a row which moves is judged again.",
            NO_COLUMN,
        )
    return [(column, accepted.column(column.name, "accepted")) for column in shared]


def folded(name: str) -> str:
    """A name without what a CSV header's author may have added: case, spaces, quotes, a BOM."""
    return name.strip(' \t\r\n\xa0\ufeff"').lower()


def listed(columns: Sequence[Heading], between: str = ", ") -> str:
    more = ", ..." if len(columns) > 30 else ""
    return between.join(f'"{column.name}"' for column in columns[:30]) + more


def names_of(columns: Sequence[Heading]) -> list[str]:
    return [column.name for column in columns]


def shown(value: str) -> str:
    """A value, short enough for a message."""
    return f'"{value}"' if len(value) <= 60 else f'"{value[:57]}..."'
