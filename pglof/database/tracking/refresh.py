"""lof_refresh: decide between applying the log and a rebuild, and record the result."""

from __future__ import annotations

import time
from typing import Any, NoReturn

import numpy as np

from pglof.database.building.by_regions import build
from pglof.database.building.in_memory import Outcome
from pglof.database.calls.analysis import Answer
from pglof.database.source.relations import describe
from pglof.database.source.source import Source
from pglof.database.stored.catalog import Tracked, tracked_by_id, tracked_of
from pglof.database.stored.store import Store
from pglof.database.tracking.changes import apply_changes
from pglof.database.tracking.rebuild import Builder, rebuild_view, scratch_tables
from pglof.database.wire.connection import Connection, DatabaseError
from pglof.engine.runtime.resources import released, resources
from pglof.engine.scoring.model import STAGES
from pglof.engine.tiles.tile_search import TooWideError
from pglof.spec.errors import (
    CONFLICT,
    INTERNAL,
    LOCK_UNAVAILABLE,
    NO_OBJECT,
    NO_PRIVILEGE,
    WRONG_STATE,
    LofError,
)

_NOTHING = Outcome(0, 0, [0] * 4, [0.0] * 4)

_STATE = """
SELECT pglof.fault(t) AS fault, pglof.blind_spot(t) AS blind_spot,
       pglof.fingerprint(t.id, t.source, t.reads, t.key_count, t.options) AS fingerprint,
       (SELECT rows FROM pglof.owned WHERE id = t.id) AS rows,
       to_regclass('pglof_' || t.id || '.changes') IS NOT NULL AS hides_keys
FROM pglof.visible AS t WHERE t.id = $1::bigint
"""
_LOG = """
SELECT coalesce(sum(count), 0)::bigint AS pending, bool_or(keys IS NULL) AS must_rebuild,
       (SELECT last_value <> 0 FROM pglof.failure_{id}) AS has_failed
FROM {log}
"""
_NOTE = "SELECT pglof.note_outcome($1::bigint::integer, $2::text)::text"


def refresh(
    db: Connection,
    source: int | None = None,
    rebuild: bool | None = False,
    builder: Builder | None = None,
) -> Answer:
    """Refresh a view, a table's views, or all that the caller may. `builder` does any rebuild."""
    # A client has done this already, in a transaction that no failure here can undo.
    if db.in_server:
        db.rows("SELECT pglof.settle_mine($1::bigint::oid)::text", source)
    if source is not None:
        found = tracked_of(db, source) or _refuse_untracked(db, source)
        return [row for view in found for row in refresh_view(db, view, bool(rebuild), builder)]
    answer = []
    for view in db.rows(
        "SELECT id, view::text, current_setting('transaction_isolation') AS isolation "
        "FROM pglof.visible WHERE may_refresh AND view IS NOT NULL ORDER BY id"
    ):
        # One broken view must not keep the others stale. lof_status goes on showing it.
        try:
            with db.savepoint():
                for tracked in tracked_by_id(db, view["id"]):
                    answer += refresh_view(db, tracked, bool(rebuild), builder)
        except (LofError, DatabaseError) as error:
            # Only there is it the caller's whole transaction that must be tried again.
            if error.sqlstate == CONFLICT and view["isolation"] != "read committed":
                raise
            db.warn(f"{view['view']} was not refreshed: {error.message}")
    # Last, since its locks are held until the commit.
    db.rows("SELECT pglof.sweep()::text")
    return answer


def _refuse_untracked(db: Connection, source: int) -> NoReturn:
    label = describe(db, source).label
    for lost in db.rows(
        "SELECT problem FROM pglof.unrecorded WHERE $1::bigint::oid IN (source, view)", source
    ):
        raise LofError(f"cannot refresh {label}: {lost['problem']}", sqlstate=WRONG_STATE)
    raise LofError(
        f"{label} is not tracked, or not for you to see",
        "lof_track() starts that, and lof_status lists what is tracked.",
        NO_OBJECT,
    )


def refresh_view(
    db: Connection, tracked: Tracked, rebuild: bool, builder: Builder | None = None
) -> Answer:
    if not tracked.is_mine:
        return _refresh_for_owner(db, tracked, rebuild)
    try:
        with released():
            return _refresh_own(db, tracked, rebuild, builder)
    except Exception as error:
        failure = getattr(error, "sqlstate", None) or INTERNAL
        # These say only that another refresh was at work.
        if failure not in (CONFLICT, LOCK_UNAVAILABLE):
            db.after_failure(_NOTE, tracked.id, failure)
        raise


def _refresh_for_owner(db: Connection, tracked: Tracked, rebuild: bool) -> Answer:
    if not tracked.may_refresh or not db.in_server:
        raise LofError(
            f'permission denied to refresh {tracked.view}, which belongs to "{tracked.owner}"',
            f"Its owner can allow that: GRANT UPDATE ON {tracked.view} TO a role."
            if db.in_server
            else "Connect as that role: in a client, a refresh cannot shed the rights of another.",
            NO_PRIVILEGE,
        )
    nothing = _report(tracked, _NOTHING.rows_changed, _NOTHING.seconds)
    states = db.rows(
        "SELECT pglof.fault(t) AS fault, (pglof.health(t)).is_fresh "
        "FROM pglof.visible AS t WHERE t.id = $1::bigint",
        tracked.id,
    )
    # Either statement gives no row if the view has just been untracked.
    if not states:
        return nothing
    _refuse_fault(tracked, states[0]["fault"])
    if states[0]["is_fresh"] and not rebuild:
        return nothing
    done = db.rows(
        "UPDATE pglof.refreshable SET rebuild = $2::boolean WHERE id = $1::bigint "
        "RETURNING stage_rows, stage_seconds",
        tracked.id,
        rebuild,
    )
    if not (done and done[0]["stage_rows"] and done[0]["stage_seconds"]):
        return nothing
    return _report(tracked, done[0]["stage_rows"], done[0]["stage_seconds"])


def _refuse_fault(tracked: Tracked, fault: str | None) -> None:
    if fault:
        cause, _, mend = fault.rpartition(": run ")
        hint = f"Run {mend}." if cause else None
        raise LofError(f"cannot refresh {tracked.view}: {cause or mend}", hint, WRONG_STATE)


def _refresh_own(
    db: Connection, tracked: Tracked, rebuild: bool, builder: Builder | None
) -> Answer:
    # The lock comes first, so that all below sees what the refresher before us committed.
    if not db.rows("SELECT pglof.claim($1::bigint::integer) AS won", tracked.id)[0]["won"]:
        return []
    started = time.perf_counter()
    tracked = tracked_by_id(db, tracked.id)[0]
    state = dict(db.rows(_STATE, tracked.id)[0])
    _refuse_fault(tracked, state["fault"])
    state |= db.rows(_LOG.format(log=tracked.log, id=tracked.id))[0]
    source = tracked.open(db)

    outcome = None
    if not rebuild and _may_follow_log(db, tracked, source, state):
        outcome = _try_changes(db, tracked, source, state) if state["pending"] else _NOTHING
    rows, outliers = "rows + $1::bigint", "outliers + $2::bigint"
    if outcome is None:
        outcome = rebuild_view(db, tracked, source, state, builder or build)
        rows, outliers = "$1::bigint", "$2::bigint"
    # Writing is counted with the last stage.
    rest = time.perf_counter() - started - sum(outcome.seconds[:3])
    seconds = [*outcome.seconds[:3], max(rest, 0.0)]
    tracked.update(
        db,
        f"rows = {rows}, outliers = {outliers}, stage_rows = pglof.unpack($3), "
        "stage_seconds = pglof.unpack($4), refreshed_at = clock_timestamp()",
        outcome.rows,
        outcome.outliers,
        np.array(outcome.rows_changed),
        np.array(seconds),
    )
    if state["has_failed"]:
        db.rows(_NOTE, tracked.id, None)
    return _report(tracked, outcome.rows_changed, seconds)


def _may_follow_log(
    db: Connection, tracked: Tracked, source: Source, state: dict[str, Any]
) -> bool:
    if tracked.generation is None or tracked.is_inherited:
        return False
    if state["blind_spot"] or state["must_rebuild"] or state["fingerprint"] != tracked.fingerprint:
        return False
    # Scratch tables are what a build on a cluster left when its client died.
    if scratch_tables(db, tracked):
        return False
    # A change rescores about 5k rows, each at twice the cost that it has in a rebuild.
    cheaper = state["pending"] <= max(50, (state["rows"] or 0) // (10 * source.settings.ks[-1]))
    return not state["pending"] or (
        cheaper and source.settings.is_local and tracked.holds_points_like(source)
    )


def _try_changes(
    db: Connection, tracked: Tracked, source: Source, state: dict[str, Any]
) -> Outcome | None:
    """None, with nothing written, where only a rebuild will do."""
    store = Store(db, tracked, source, tracked.generation or 0, source.coordinates.dimensions)
    logs = [tracked.log, tracked.hidden_log] if state["hides_keys"] else [tracked.log]
    sizes = " + ".join(f"(SELECT coalesce(sum(pg_column_size(keys)), 0) FROM {t})" for t in logs)
    try:
        with released(), db.savepoint():
            # The server holds logged keys as text, as arrays, and as the rows that they become.
            logged = db.rows(f"SELECT ({sizes})::bigint AS bytes")[0]["bytes"]
            resources().require(8 * logged, "reading the log")
            return apply_changes(store, state["pending"], state["hides_keys"])
    except (TooWideError, LofError):
        # Past the memory limit, damaged tiles, or rows that make sense only beside the others.
        return None
    except DatabaseError as error:
        # A logged key that no longer reads as its type, as when an enum's label was renamed; or
        # damaged tiles that give two locations one address.
        if error.sqlstate.startswith(("21", "22", "23")):
            return None
        raise


def _report(tracked: Tracked, rows_changed: list[int], seconds: list[float]) -> Answer:
    return [
        {"view": tracked.view, "stage": stage, "rows_changed": rows, "duration": duration}
        for stage, rows, duration in zip(STAGES, rows_changed, seconds, strict=True)
    ]
