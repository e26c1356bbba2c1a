"""One generation of a tracked view's stages: a build makes one, and refreshes then change it."""

from __future__ import annotations

from dataclasses import dataclass

from pglof.database.source.source import Source
from pglof.database.stored.catalog import Tracked
from pglof.database.wire.connection import Connection


@dataclass
class Generation:
    tracked: Tracked
    source: Source
    number: int
    dimensions: int  # Of the source's coordinates.
    # Whether to read through the guarded views, as any role but the owner must.
    is_guarded: bool = False
    # Whether rows and scores go to scratch tables for now, because readers still need the old ones.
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
        elif self.is_staged and name in ("rows", "scores"):
            name = f"{name}_{self.number}"
        return f"{self.tracked.schema}.{name}"

    def next_id(self, table: str, column: str) -> int:
        """One more than the highest value that this generation has in the column."""
        statement = (
            f"SELECT coalesce(max({column}) + 1, 0) AS next FROM {self.table(table)} "
            f"WHERE generation = {self.number}"
        )
        return int(self.db.rows(statement)[0]["next"])
