"""Scored rows to compare points with: computed on the spot, or read from a tracked view's tiles."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from pglof.database.calls.scores import first_rows
from pglof.database.source import detection, groups
from pglof.database.source.groups import Labels
from pglof.database.source.keys import Key, key_texts
from pglof.database.source.relations import describe
from pglof.database.source.source import Rows, Source
from pglof.database.stored.catalog import Tracked, tracked_view
from pglof.database.stored.store import Store
from pglof.database.stored.tables import key_match, stored_key, under_source_names
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import unnested
from pglof.database.wire.reading import Query
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring import diagnosis
from pglof.engine.scoring.baseline import Reference
from pglof.engine.scoring.model import fit
from pglof.engine.tiles.tile_search import StoredReference
from pglof.spec.errors import NO_ROW, TOO_MANY_ROWS, WRONG_STATE, LofError
from pglof.spec.options import Options, Settings


class Baseline(Protocol):
    source: Source

    def reference(self, labels: Labels) -> tuple[Reference, Index]:
        """The rows of these groups, and the number there of each group, or -1."""

    def row(self, key: str | None) -> tuple[Floats, Labels]:
        """The coordinates and the group of the one row with this key."""

    def names(self, locations: Ints) -> list[str | None]:
        """The lowest key at each location."""


def open_baseline(
    db: Connection, oid: int | None, options: Options, *, strict: bool = False, named: bool = False
) -> Baseline:
    """`strict` is for a check, which fails rows rather than calls; `named` if keys are needed."""
    tracked = tracked_view(db, oid)
    source = tracked.open(db, options) if tracked else Source(db, describe(db, oid), options)
    settings = source.options.settings(strict)
    if tracked and _stores(tracked.open(db) if options.given() else source, source):
        return Stored(db, tracked, source, settings)
    rows = source.read_keyed(ordered=True) if named else source.read([])
    if not strict:
        diagnosis.refuse_swapped(rows.coordinates, settings, source.label)
    computed = Computed(source, rows, settings)
    if not strict:
        diagnosis.refuse_unscorable(computed.model, source.label, bool(source.partition))
    return computed


def _stores(tracked: Source, asked: Source) -> bool:
    """Whether the stored stages are those asked for. Any threshold can be applied to them."""
    flags = {"threshold": 0.0, "contamination": None}
    return (
        replace(tracked.settings, **flags) == replace(asked.settings, **flags)  # type: ignore[arg-type]
        and asked.settings.contamination in (None, tracked.settings.contamination)
        and (tracked.coordinates.columns, tracked.partition, tracked.key)
        == (asked.coordinates.columns, asked.partition, asked.key)
    )


def baseline_options(
    db: Connection, baseline: int | None, new: int | None, options: Options
) -> Options:
    """id_column is the new rows'. If only they are a tracked view, its options hold for both."""
    own = tracked_view(db, new)
    inherited = options.over(own.options) if own and not tracked_view(db, baseline) else options
    return replace(inherited, id_column=None)


def open_candidates(db: Connection, oid: int | None, like: Source, options: Options) -> Source:
    """A relation of new rows. Its columns have the baseline's names, or else are found anew."""
    tracked = tracked_view(db, oid)
    relation = describe(db, tracked.source if tracked else oid, "candidates")
    wanted = replace(like.options, id_column=None)
    if not all(relation.matching(name) for name in wanted.columns or ()):
        wanted = replace(wanted, columns=[column.name for column in detection.find(relation)])
    key = None
    if options.id_column:
        wanted = replace(wanted, id_column=options.id_column)
    elif not relation.primary_key and not like.key.is_made_up:
        # A staging table often has the key's columns, but not its constraint.
        found = [relation.matching(column.name) for column in like.key.columns]
        key = Key(tuple(columns[0] for columns in found)) if all(found) else None
    return Source(db, relation, wanted, key)


def refuse_other_length(given: int, what: str, source: Source, dimensions: int) -> None:
    if given != dimensions:
        raise LofError(
            f"{what} has {given} coordinates, but {source.label} has {dimensions}",
            f"Give them in the order of {', '.join(source.options.columns or ())}.",
        )


class Computed:
    def __init__(self, source: Source, rows: Rows, settings: Settings) -> None:
        self.source, self.rows = source, rows
        self.model = fit(rows.coordinates, rows.groups, rows.group_count, settings)

    def reference(self, labels: Labels) -> tuple[Reference, Index]:
        source = self.source
        return self.model, groups.match(source.db, source.partition, self.rows.labels, labels)

    def row(self, key: str | None) -> tuple[Floats, Labels]:
        rows = self.rows
        at = np.flatnonzero(rows.columns[0] == self.source.key.value_of(self.source.db, key))
        _expect_one(len(at), key, self.source)
        return rows.coordinates[at], [texts[rows.groups[at]] for texts in rows.labels]

    def names(self, locations: Ints) -> list[str | None]:
        return key_texts(self.rows.columns[0][first_rows(self.model)[locations]])


class Stored:
    def __init__(
        self, db: Connection, tracked: Tracked, source: Source, settings: Settings
    ) -> None:
        self.db, self.tracked, self.source, self.settings = db, tracked, source, settings
        if tracked.generation is None or tracked.dimensions is None:
            raise LofError(
                f"{tracked.view} has never been built", "Run lof_refresh() first.", WRONG_STATE
            )
        if not tracked.holds_points_like(source):
            raise LofError(
                f"{tracked.view} holds points of {tracked.dimensions} coordinates, and those of "
                f"{source.label} now have another length or SRID",
                "Run lof_refresh() first.",
                WRONG_STATE,
            )
        health = db.rows(
            "SELECT h.* FROM pglof.visible AS t, pglof.health(t) AS h WHERE t.id = $1::bigint",
            tracked.id,
        )[0]
        if not health["is_fresh"]:
            why = health["problem"] or f"{health['pending_changes']:,} changes are pending"
            db.warn(f"{tracked.view} is used as of its last refresh: {why}")
        shared = not tracked.may_read_tables
        self.store = Store(db, tracked, source, tracked.generation, tracked.dimensions, shared)

    def reference(self, labels: Labels) -> tuple[Reference, Index]:
        ids = self.store.group_ids(labels)
        tiles, present = self.store.tiles(ids[ids >= 0], self.settings)
        places = np.where(ids >= 0, np.searchsorted(present, ids), -1).astype(np.int32)
        return StoredReference(tiles), places

    def row(self, key: str | None) -> tuple[Floats, Labels]:
        source = self.source
        typed, parameters = source.key.typed(key)
        renamed = under_source_names(source)
        condition = key_match(self.db, source, stored_key(source, "r"), typed)
        origin = f"(SELECT {renamed} FROM {self.store.table('rows')} AS r WHERE {condition}) AS s"
        rows = source.read_some([], Query(origin, parameters=parameters))
        _expect_one(len(rows.groups), key, source)
        return rows.coordinates, rows.labels

    def names(self, locations: Ints) -> list[str | None]:
        key = stored_key(self.source, "r")
        asked, parameters = unnested({"location": locations})
        found = self.db.rows(
            f"SELECT (SELECT {key.text} FROM {self.store.table('rows')} AS r WHERE r.location = "
            f"u.location ORDER BY {key.order} LIMIT 1) AS key FROM {asked} AS u",
            *parameters,
        )
        return [row["key"] for row in found]


def _expect_one(count: int, key: str | None, source: Source) -> None:
    if not count:
        raise LofError(
            f'{source.label} has no row with the key "{key}"',
            "Pass a value of the key column of lof_scores.",
            NO_ROW,
        )
    if count > 1:
        raise LofError(
            f'{count:,} rows of {source.label} have the key "{key}"',
            "Pass a unique column as id_column.",
            TOO_MANY_ROWS,
        )
