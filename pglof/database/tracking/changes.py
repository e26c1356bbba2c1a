"""Take a tracked view's logged changes, and apply them to its tiles."""

from __future__ import annotations

import time

import numpy as np

from pglof.database.building.in_memory import Outcome
from pglof.database.source.source import Rows
from pglof.database.stored.store import NOWHERE, Store
from pglof.database.stored.tables import key_match, stored_key
from pglof.database.wire.fields import unnested
from pglof.database.wire.reading import Query
from pglof.engine.metrics import SCORABLE, embed
from pglof.engine.runtime.kernels import Ints
from pglof.engine.tiles import rings
from pglof.engine.tiles.directory import OUTLIERS
from pglof.engine.tiles.tile_search import TooWideError


def apply_changes(store: Store, pending: int, hides_keys: bool) -> Outcome:
    """Raises TooWideError or MemoryLimitError where a rebuild must do instead."""
    started, settings = time.perf_counter(), store.source.settings
    rows, removed, removed_groups = _take(store, pending, hides_keys)
    points, cause = embed(rows.coordinates, settings.spherical)
    usable = np.flatnonzero(cause == SCORABLE)
    added_groups = np.zeros(len(usable), np.int64)
    if rows.labels:
        labels, which = np.unique(rows.groups[usable], return_inverse=True)
        added_groups = store.group_ids([texts[labels] for texts in rows.labels], add=True)[which]
    tiles, ids = store.tiles(np.concatenate([removed_groups, added_groups]), settings)
    before, outliers = tiles.directory.copy(), tiles.directory.entries[:, OUTLIERS].sum()
    reading = time.perf_counter() - started

    groups = np.searchsorted(ids, added_groups).astype(np.int32)
    applied = rings.apply(
        tiles,
        removed[removed != NOWHERE],
        points[usable],
        groups,
        store.next_tile,
        store.tracked.tile_size,
    )
    store.save(tiles, before, ids)
    store.save_fitted(ids, tiles.fitted)
    _move_and_delete(store, applied, np.setdiff1d(ids, ids[tiles.directory.groups]))
    locations = np.full(len(cause), NOWHERE)
    locations[usable] = applied.added_at
    store.write_rows(rows.columns, locations)
    store.write_scores(applied.scores, ids, replace=True)
    gained = int(tiles.directory.entries[:, OUTLIERS].sum() - outliers)
    applied.seconds[0] += reading
    return Outcome(len(cause) - len(removed), gained, applied.rows_changed, applied.seconds)


def _take(store: Store, pending: int, hides_keys: bool) -> tuple[Rows, Ints, Ints]:
    """The logged keys' rows as they are now; and the locations and groups of their stored rows.

    One statement, and so one snapshot, empties the log and those stored rows and reads the source.
    A writer who commits later keeps its log rows, whatever order they were made in.
    """
    db, source, table = store.db, store.source, store.table("rows")
    places = range(len(source.key.columns))
    # In the select list, where unnest leaves a key of a composite type whole.
    arrays = ", ".join(
        f"unnest(keys[{at + 1}]::{source.key.columns[at].base_type}[]) AS k{at}" for at in places
    )
    names = ", ".join(f"k{at}" for at in places)
    distinct = ", ".join(f"k{at}{source.key.columns[at].collate} AS k{at}" for at in places)
    logged = source.key.held_in([f"changed.k{at}" for at in places])
    taken = f"taken AS (DELETE FROM {store.tracked.log} WHERE keys IS NOT NULL RETURNING keys)"
    if hides_keys:
        taken = f"""
            open AS (DELETE FROM {store.tracked.log} WHERE keys IS NOT NULL RETURNING keys),
            hidden AS (DELETE FROM {store.tracked.hidden_log} RETURNING keys),
            taken AS (TABLE open UNION ALL TABLE hidden)"""
    taking = Query(
        head=f"""
            WITH {taken},
            changed AS (SELECT DISTINCT {distinct} FROM (SELECT {arrays} FROM taken) AS logged),
            gone AS (
                DELETE FROM {table} WHERE ctid = ANY (ARRAY(
                    SELECT r.ctid FROM changed, LATERAL (SELECT r.ctid FROM {table} AS r
                    WHERE {key_match(db, source, stored_key(source, "r"), logged)} OFFSET 0) AS r))
                RETURNING location)""",
        origin=f"""changed, LATERAL (SELECT * FROM {source.relation.sql} AS s
            WHERE {key_match(db, source, source.key, logged)} OFFSET 0) AS s""",
        extra=f""",
            (SELECT {db.packed("array_agg(location)")} FROM gone) AS locations,
            (SELECT {db.packed("array_agg(DISTINCT s.group_id::bigint)")} FROM gone, LATERAL (
                SELECT group_id FROM {store.table("scores")} WHERE location = gone.location
                AND group_id >= 0 OFFSET 0) AS s) AS groups,
            EXISTS (SELECT FROM changed WHERE num_nulls({names}) > 0) AS nameless""",
    )
    # Writers go on logging while the refresh starts. A round bound lets the plan be used again.
    most = 1 << (2 * pending + 1000).bit_length()
    rows = source.read_some(source.stored_fields, taking, most)
    if rows.extra["nameless"]:
        raise TooWideError
    locations, groups = (
        np.empty(0, np.int64) if (value := rows.extra[name]) is None else db.unpacked(value, "i8")
        for name in ("locations", "groups")
    )
    return rows, locations, groups


def _move_and_delete(store: Store, applied: rings.Applied, empty_groups: Ints) -> None:
    db, rows = store.db, store.table("rows")
    if len(applied.moved_from):
        moves, parameters = unnested({"old": applied.moved_from, "new": applied.moved_to})
        db.rows(
            f"UPDATE {rows} AS r SET location = m.new FROM {moves} AS m "
            "WHERE r.location = m.old AND r.location = ANY (pglof.unpack($1))",
            *parameters,
        )
    if len(applied.vacated):
        scores = store.table("scores")
        db.rows(f"DELETE FROM {scores} WHERE location = ANY (pglof.unpack($1))", applied.vacated)
    if len(empty_groups) and store.source.partition:
        db.rows(
            f"DELETE FROM {store.table('groups')} WHERE generation = {store.generation} "
            "AND group_id = ANY (pglof.unpack($1))",
            empty_groups,
        )
