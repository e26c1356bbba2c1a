"""What the calls can ask of a scored source, whichever way it got its scores."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from pglof.database.source.groups import Labels
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring.baseline import Baseline


class Picked(NamedTuple):
    """Some of a source's rows."""

    keys: list[str | None]
    coordinates: Floats
    lof: Floats


class ScoredSource(Protocol):
    """All but `baseline` need a source that was opened with its keys.

    `locations` are the names that the baseline gives them.
    """

    source: Source

    def baseline(self, labels: Labels) -> tuple[Baseline, Index]:
        """A baseline that holds these groups, and its number for each of them, or -1."""

    def with_key(self, key: str | None) -> Rows:
        """The rows with this key."""

    def keys_at(self, locations: Ints) -> list[str | None]:
        """The lowest key at each location."""

    def rows_at(self, locations: Ints) -> Picked:
        """The row with the lowest key at each location."""
