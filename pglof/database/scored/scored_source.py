"""What the calls can ask of a scored source, whichever way it got its scores."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from pglof.database.source.groups import Labels
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring.baseline import Baseline


class Picked(NamedTuple):
    """Some of a source's rows. `groups` are places in `labels`."""

    keys: list[str | None]
    coordinates: Floats
    groups: Index
    labels: Labels
    lof: Floats
    values: Floats | None = None  # Those of value_column.

    def first(self, count: int) -> Picked:
        keys, coordinates, groups, labels, lof, values = self
        values = None if values is None else values[:count]
        return Picked(
            keys[:count], coordinates[:count], groups[:count], labels, lof[:count], values
        )


class Totals(NamedTuple):
    rows: int
    scored: int
    outliers: int  # For a tracked view, by its own threshold.
    lowest: float | None  # Of the finite scores, as is `highest`.
    highest: float | None


class Freshness(NamedTuple):
    refreshed_at: str
    is_fresh: bool | None
    pending_changes: int | None
    problem: str | None


class ScoredSource(Protocol):
    """All but `baseline` need a source that was opened with its keys.

    `locations` are the names that the baseline gives them.
    """

    source: Source
    freshness: Freshness | None  # None unless the scores are stored.

    def baseline(self, labels: Labels) -> tuple[Baseline, Index]:
        """A baseline that holds these groups, and its number for each of them, or -1."""

    def with_key(self, key: str | None) -> Rows:
        """The rows with this key."""

    def keys_at(self, locations: Ints) -> list[str | None]:
        """The lowest key at each location."""

    def rows_at(self, locations: Ints) -> Picked:
        """The row with the lowest key at each location."""

    @property
    def totals(self) -> Totals: ...

    def counts(self, edges: Floats) -> Ints:
        """Entry i counts the scored rows that are over exactly i of these rising edges."""

    def highest_and_sample(self, highest: int, sample: int) -> tuple[Picked, Picked]:
        """The rows with the highest scores, in order, and a repeatable sample of the others."""

    def unscored(self, most: int) -> Picked:
        """The rows with no score, lowest key first."""
