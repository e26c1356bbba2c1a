"""lof_refresh: decide between applying the log and a rebuild, and record the result."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from typing import Any

from pglof.database import storage, triggers
from pglof.database.analysis import Answer
from pglof.database.build import Outcome
from pglof.database.catalog import Tracked, definition, find_tracked
from pglof.database.changes import apply_changes
from pglof.database.connection import Connection, DatabaseError, quoted
from pglof.database.large_build import build
from pglof.database.relations import describe
from pglof.database.source import Source
from pglof.database.store import Store
from pglof.engine.model import STAGES
from pglof.engine.resources import released
from pglof.engine.tile_search import TooWideError
from pglof.errors import NO_OBJECT, NO_PRIVILEGE, WRONG_STATE, LofError

Builder = Callable[[Store], Outcome]
_NOTHING = Outcome(0, 0, [0] * 4, [0.0] * 4)
# Up to this many rows, a rebuild is too short for writers to notice it.
_QUICK_REBUILD = 50_000

_STATE = """
SELECT pglof.fault(t) AS fault, pglof.blind_spot(t) AS blind_spot,
       pglof.fingerprint(t.id, t.source, t.reads) AS fingerprint,
       (SELECT rows FROM pglof.owned WHERE id = t.id) AS rows, log.*,
       ARRAY(SELECT c.relname::text FROM pg_depend AS d JOIN pg_class AS c ON c.oid = d.objid
             WHERE d.refclassid = 'pg_namespace'::regclass AND d.classid = 'pg_class'::regclass
               AND d.refobjid = '{schema}'::regnamespace
               AND c.relkind = 'r' AND c.relpersistence = 'u') AS scratch
FROM pglof.visible AS t, (SELECT coalesce(sum(count), 0)::bigint AS pending,
                                 bool_or(keys IS NULL) AS must_rebuild FROM {log}) AS log
WHERE t.id = {id}
"""


def refresh(
    db: Connection,
    source: int | None = None,
    rebuild: bool | None = False,
    builder: Builder | None = None,
) -> Answer:
    """Refresh a view, a table's views, or all that the caller may. `builder` does any rebuild."""
    if source is not None:
        found = find_tracked(db, "$1::bigint::oid IN (t.view::oid, t.source::oid)", source)
        if not found:
            raise LofError(
                f"{describe(db, source).label} is not tracked, or not for you to see",
                "lof_track() starts that, and lof_status lists what is tracked.",
                NO_OBJECT,
            )
        return [row for view in found for row in refresh_view(db, view, bool(rebuild), builder)]
    answer = []
    for view in db.rows(
        "SELECT id, view::text FROM pglof.visible "
        "WHERE may_refresh AND pglof.is_alive(source, view) ORDER BY id"
    ):
        # One broken view must not keep the others stale. lof_status goes on showing it.
        try:
            with db.savepoint():
                for tracked in find_tracked(db, "t.id = $1::bigint", view["id"]):
                    answer += refresh_view(db, tracked, bool(rebuild), builder)
        except (LofError, DatabaseError) as error:
            if error.sqlstate.startswith("40"):
                raise
            db.warn(f"{view['view']} was not refreshed: {error.message}")
    # Last, since its locks are held until the commit.
    db.rows("SELECT pglof.sweep()::text")
    return answer


def refresh_view(
    db: Connection, tracked: Tracked, rebuild: bool, builder: Builder | None = None
) -> Answer:
    if tracked.is_mine:
        with released():
            return _refresh_own(db, tracked, rebuild, builder)
    if not tracked.may_refresh or not db.in_server:
        raise LofError(
            f'permission denied to refresh {tracked.view}, which belongs to "{tracked.owner}"',
            f"Its owner can allow that: GRANT UPDATE ON {tracked.view} TO a role."
            if db.in_server
            else "Connect as that role: in a client, a refresh cannot shed the rights of another.",
            NO_PRIVILEGE,
        )
    report = db.rows(
        "UPDATE pglof.refreshable SET rebuild = $2::boolean WHERE id = $1::bigint AND ($2::boolean "
        "OR (SELECT (pglof.health(t)).is_fresh FROM pglof.visible AS t WHERE t.id = $1::bigint) "
        "IS NOT TRUE) RETURNING report::text",
        tracked.id,
        rebuild,
    )
    if report and report[0]["report"]:
        return [{**row, "view": tracked.view} for row in json.loads(report[0]["report"])]
    return _report(tracked, _NOTHING)


def _refresh_own(
    db: Connection, tracked: Tracked, rebuild: bool, builder: Builder | None
) -> Answer:
    # The lock comes first, so that all below sees what the refresher before us committed.
    if not db.rows("SELECT id FROM pglof.owned WHERE id = $1::bigint FOR UPDATE", tracked.id):
        return []
    started = time.perf_counter()
    tracked = find_tracked(db, "t.id = $1::bigint", tracked.id)[0]
    state = db.rows(_STATE.format(schema=tracked.schema, log=tracked.log, id=tracked.id))[0]
    if state["fault"]:
        fault, _, mend = state["fault"].rpartition(": run ")
        hint = f"Run {mend}." if fault else None
        raise LofError(f"cannot refresh {tracked.view}: {fault or mend}", hint, WRONG_STATE)
    source = tracked.open(db)

    outcome = None
    if not rebuild and not state["scratch"] and _may_follow_log(tracked, source, state):
        outcome = _NOTHING if not state["pending"] else _try_changes(db, tracked, source)
    rows, outliers = "rows + $2::bigint", "outliers + $3::bigint"
    if outcome is None:
        outcome = _rebuild(db, tracked, source, state, builder or build)
        rows, outliers = "$2::bigint", "$3::bigint"
    # Writing is counted with the last stage.
    seconds = [*outcome.seconds[:3], time.perf_counter() - started - sum(outcome.seconds[:3])]
    report = _report(tracked, outcome._replace(seconds=seconds))
    tracked.update(
        db,
        f"last_refresh = $1::text::jsonb, rows = {rows}, outliers = {outliers}, "
        "refreshed_at = clock_timestamp()",
        json.dumps(report),
        outcome.rows,
        outcome.outliers,
    )
    return report


def _may_follow_log(tracked: Tracked, source: Source, state: dict[str, Any]) -> bool:
    if tracked.generation is None or state["blind_spot"] or state["must_rebuild"]:
        return False
    if state["fingerprint"] != tracked.fingerprint:
        return False
    # A change rescores about 5k rows, each at twice the cost that it has in a rebuild.
    cheaper = state["pending"] <= max(50, (state["rows"] or 0) // (10 * source.settings.ks[-1]))
    return not state["pending"] or (
        cheaper and source.settings.is_local and source.coordinates.dimensions == tracked.dimensions
    )


def _try_changes(db: Connection, tracked: Tracked, source: Source) -> Outcome | None:
    """None, with nothing written, where only a rebuild will do."""
    store = Store(db, tracked, source, tracked.generation or 0, source.coordinates.dimensions)
    try:
        with released(), db.savepoint():
            return apply_changes(store)
    except (TooWideError, LofError):
        # Past the memory limit, damaged tiles, or rows that make sense only beside the others.
        return None
    except DatabaseError as error:
        # A logged key that no longer reads as its type, as when an enum's label was renamed; or
        # damaged tiles that give two locations one address.
        if error.sqlstate.startswith(("21", "22", "23")):
            return None
        raise


def _rebuild(
    db: Connection, tracked: Tracked, source: Source, state: dict[str, Any], builder: Builder
) -> Outcome:
    schema = tracked.schema
    options, reads, attnums = definition(source)
    if tracked.watched:
        triggers.write_function(db, tracked, source)
    unfit = "resets them" in (state["blind_spot"] or "")
    if unfit and (state["rows"] or 0) <= _QUICK_REBUILD:
        triggers.attach(db, tracked, source)
    # The fingerprint is taken and the log emptied before the source is read. Whatever commits in
    # between is then both read and still pending, and applying a change twice does no harm.
    tracked.update(
        db,
        "options = $1::text::jsonb, reads = $2::text[], attnums = $3::text[]::integer[], "
        "source_oid = source::oid, fingerprint = pglof.fingerprint(id, source, $2::text[])",
        options,
        reads,
        attnums,
    )
    db.rows(f"DELETE FROM {tracked.log}")
    _drop(db, schema, state["scratch"])
    generation = db.rows(f"SELECT nextval('{schema}.generations') AS next")[0]["next"]
    store = Store(db, tracked, source, generation, source.coordinates.dimensions)
    outcome = builder(store)

    store.write_nowhere()
    for table in ("groups", "directory", "tiles"):
        db.rows(f"DELETE FROM {schema}.{table} WHERE generation <> $1::bigint", generation)
    _drop(
        db,
        schema,
        db.rows(_STATE.format(schema=schema, log=tracked.log, id=tracked.id))[0]["scratch"],
    )
    if tracked.generation is None:
        storage.create_indexes(db, tracked, source)
    storage.analyze(db, tracked)
    tracked.update(
        db, "generation = $1::bigint, dimensions = $2::bigint", generation, store.dimensions
    )
    if unfit and (state["rows"] or 0) > _QUICK_REBUILD:
        # Last, so that writers wait only for the commit. It changes the fingerprint, and the
        # next refresh is one more rebuild.
        triggers.attach(db, tracked, source)
    return outcome


def _drop(db: Connection, schema: str, tables: list[str]) -> None:
    for table in tables:
        db.rows(f"DROP TABLE {quoted(schema, table)}")


def _report(tracked: Tracked, outcome: Outcome) -> Answer:
    return [
        {"view": tracked.view, "stage": stage, "rows_changed": rows, "duration": seconds}
        for stage, rows, seconds in zip(STAGES, outcome.rows_changed, outcome.seconds, strict=True)
    ]
