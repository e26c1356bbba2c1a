"""A call's result in a client."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pglof.spec.columns import Columns


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[Any]]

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
        columns: dict[str, list[Any]] = {}
        for table in tables:
            for name, values in table.columns.items():
                columns.setdefault(name, []).extend(values)
        return cls(columns)
