"""A call's result in a client."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from pglof.spec.columns import Columns


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[Any]]
    # The columns that come from the source, and not from the call.
    carried: tuple[str, ...] = ()
    # Columns that are known to hold only finite numbers, Booleans and NULLs.
    plain: frozenset[str] = frozenset()
    # For a column that is only the text of a column of integers, the name of that one.
    texts_of: dict[str, str] = field(default_factory=dict)
    # If points were asked for: each row's, east first, and then any of its neighbour's.
    points: list[list[list[float]]] = field(default_factory=list)
    on_globe: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for values in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, values, strict=True))

    @classmethod
    def empty(cls, columns: Columns) -> Table:
        return cls({column.name: [] for column in columns})

    @classmethod
    def joined(cls, tables: Iterable[Table]) -> Table:
        """There must be at least one."""
        pieces = list(tables)
        names, ends = pieces[0].columns, range(len(pieces[0].points))
        return replace(
            pieces[0],
            columns={n: list(chain.from_iterable(p.columns[n] for p in pieces)) for n in names},
            plain=frozenset.intersection(*(piece.plain for piece in pieces)),
            points=[list(chain.from_iterable(p.points[end] for p in pieces)) for end in ends],
        )

    def first(self, count: int) -> Table:
        columns = {name: values[:count] for name, values in self.columns.items()}
        return replace(self, columns=columns, points=[each[:count] for each in self.points])
