"""One generation of a tracked view's stages: a build makes one, and refreshes then change it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pglof.database.source.source import Source
from pglof.database.stored.catalog import Tracked
from pglof.database.wire.connection import Connection
from pglof.engine.runtime.kernels import Ints
from pglof.spec.errors import LofError


@dataclass
class Generation:
    tracked: Tracked
    source: Source
    number: int
    dimensions: int  # Of the source's coordinates.
    # Whether to read through the guarded views, as any role but the owner must.
    is_guarded: bool = False
    # Whether all goes to scratch tables for now, because readers still need the old ones.
    is_staged: bool = False

    @property
    def db(self) -> Connection:
        return self.source.db

    @property
    def width(self) -> int:
        """The length of the stored points."""
        settings = self.source.settings
        return settings.components or settings.metric.width(self.dimensions)

    def table(self, name: str) -> str:
        if self.is_guarded:
            name = f"shared_{name}"
        elif self.is_staged:
            name = f"{name}_{self.number}"
        return f"{self.tracked.schema}.{name}"

    def next_id(self, table: str, column: str) -> int:
        """One more than the highest value in the column."""
        statement = (
            f"SELECT coalesce(max({column})::bigint + 1, 0) AS next FROM {self.table(table)}"
        )
        return int(self.db.rows(statement)[0]["next"])

    def ids(self, table: str, column: str) -> Ints:
        """Every value of a column of integers."""
        packed = self.db.packed(f"ARRAY(SELECT {column}::bigint FROM {self.table(table)})")
        values: Ints = self.db.unpacked(self.db.rows(f"SELECT {packed} AS ids")[0]["ids"], "i8")
        return values

    def delete(self, table: str, column: str, values: Ints) -> None:
        """Delete the rows that have any of these values in an indexed column."""
        if len(values):
            statement = f"DELETE FROM {self.table(table)} WHERE {column} = ANY (pglof.unpack($1))"
            self.db.rows(statement, values)

    @contextmanager
    def probing(self) -> Iterator[None]:
        """Have the block's statements use indexes.

        Their plans are kept, and one that was made for a small table would go on scanning it
        however much it grew. An error of the server's undoes the setting by itself.
        """
        setting = (
            "SELECT current_setting('enable_seqscan') AS was, "
            "set_config('enable_seqscan', $1::text, true)"
        )
        was = self.db.rows(setting, "off")[0]["was"]
        try:
            yield
        except LofError:
            self.db.rows(setting, was)
            raise
        self.db.rows(setting, was)
