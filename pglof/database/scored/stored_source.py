"""A source whose scores a tracked view holds. Each question reads only what it needs of them."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pglof.database.scored.scored_source import Picked
from pglof.database.source.groups import Labels
from pglof.database.source.rows import RowReader, Rows
from pglof.database.source.source import Source
from pglof.database.stored import group_table, tile_tables
from pglof.database.stored.catalog import Tracked
from pglof.database.stored.generation import Generation
from pglof.database.stored.scored_rows import joined, stage
from pglof.database.stored.stored_columns import key_match, stored_key, under_source_names
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import NULL_FLOAT, Field, unnested
from pglof.engine.runtime.kernels import Index, Ints
from pglof.engine.settings import Settings
from pglof.engine.tiles.tile_search import TileBaseline
from pglof.spec.errors import WRONG_STATE, LofError
from pglof.spec.wording import spelled_call

_FRESHNESS = """
SELECT h.*, to_char(t.refreshed_at, 'YYYY-MM-DD HH24:MI TZ') AS refreshed_at
FROM pglof.visible AS t, pglof.health(t) AS h WHERE t.id = $1::bigint
"""


class Freshness(NamedTuple):
    refreshed_at: str | None
    is_fresh: bool | None
    pending_changes: int | None
    problem: str | None

    @property
    def why(self) -> str:
        """Why the view is not fresh."""
        count = self.pending_changes
        return self.problem or f"{count:,} {'change is' if count == 1 else 'changes are'} pending"


def freshness_of(db: Connection, tracked: Tracked) -> Freshness:
    return Freshness(**db.rows(_FRESHNESS, tracked.id)[0])


class StoredSource:
    """A ScoredSource, as of the view's last refresh. Its locations are named by their addresses."""

    def __init__(self, tracked: Tracked, source: Source, settings: Settings) -> None:
        """Warns if the view is not fresh."""
        self.source, self._db, self._settings = source, source.db, settings
        self.stored = stored = _current_generation(tracked, source)
        self._rows = stored.table("rows")
        # A subquery of the stored rows, each with its `lof`.
        self.with_scores = (
            f"(SELECT r.*, {stage('lof')} AS lof FROM {joined(self._rows, stored.table('scores'))})"
        )
        self._key = stored_key(source, "r")
        self.freshness = freshness_of(source.db, tracked)
        if not self.freshness.is_fresh:
            source.db.warn(f"{tracked.view} is used as of its last refresh: {self.freshness.why}")

    def baseline(self, labels: Labels) -> tuple[TileBaseline, Index]:
        ids = group_table.group_ids(self.stored, labels)
        tiles, present = tile_tables.open_tiles(self.stored, ids[ids >= 0], self._settings)
        places = np.where(ids >= 0, np.searchsorted(present, ids), -1).astype(np.int32)
        return TileBaseline(tiles), places

    def with_key(self, key: str | None) -> Rows:
        typed, parameters = self.source.key.typed(key)
        condition = key_match(self._db, self.source, self._key, typed)
        renamed = under_source_names(self.source)
        origin = f"(SELECT {renamed} FROM {self._rows} AS r WHERE {condition}) AS s"
        return RowReader(self.source).few(origin, *parameters)

    def keys_at(self, locations: Ints) -> list[str | None]:
        asked, parameters = unnested({"address": locations})
        found = self._db.rows(
            f"SELECT (SELECT {self._key.text} FROM {self._rows} AS r WHERE r.address = u.address "
            f"ORDER BY {self._key.order} LIMIT 1) AS key FROM {asked} AS u",
            *parameters,
        )
        return [row["key"] for row in found]

    def rows_at(self, locations: Ints) -> Picked:
        asked, parameters = unnested({"place": np.arange(len(locations)), "address": locations})
        origin = (
            f"(SELECT r.* FROM {asked} AS u, LATERAL (SELECT * FROM {self.with_scores} AS r "
            f"WHERE r.address = u.address ORDER BY {self._key.order} LIMIT 1) AS r "
            f"ORDER BY u.place) AS r, LATERAL (SELECT {under_source_names(self.source)}) AS s"
        )
        wanted = [Field(self._key.text, "O"), Field("r.lof", "f8")]
        rows = RowReader(self.source, wanted).few(origin, *parameters)
        keys, lof = rows.columns
        lof[lof == NULL_FLOAT] = np.nan
        return Picked(keys.tolist(), rows.coordinates, lof)

    @cached_property
    def row_count(self) -> int:
        counted = "SELECT rows FROM pglof.visible WHERE id = $1::bigint"
        return int(self._db.rows(counted, self.stored.tracked.id)[0]["rows"] or 0)


def _current_generation(tracked: Tracked, source: Source) -> Generation:
    hint = f"Run {spelled_call('refresh')} first."
    if tracked.generation is None or tracked.dimensions is None:
        raise LofError(f"{tracked.view} has never been built", hint, WRONG_STATE)
    if not tracked.holds_points_like(source):
        raise LofError(
            f"{tracked.view} holds points of {tracked.dimensions} coordinates, and those of "
            f"{source.label} now have another length, order, sign or SRID",
            hint,
            WRONG_STATE,
        )
    is_guarded = not tracked.may_read_tables
    return Generation(tracked, source, tracked.generation, tracked.dimensions, is_guarded)
