"""Refresh one tracked view: apply its log or rebuild it, and record the result."""

from __future__ import annotations

import time
from datetime import timedelta

import numpy as np

from pglof.database.building.build import Builder, build
from pglof.database.building.outcome import NOTHING, Outcome
from pglof.database.source.source import Source
from pglof.database.stored import tables
from pglof.database.stored.catalog import Tracked, tracked_by_id
from pglof.database.stored.generation import Generation
from pglof.database.tracking.changes import try_changes
from pglof.database.tracking.rebuild import rebuild_view
from pglof.database.tracking.state import State, read_state, reason_to_rebuild, refuse_fault
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Answer
from pglof.engine.runtime.resources import released
from pglof.engine.scoring.model import STAGES
from pglof.spec.errors import CONFLICT, INTERNAL, LOCK_UNAVAILABLE, NO_PRIVILEGE, LofError

_NOTE = "SELECT pglof.note_outcome($1::bigint::integer, $2::text)::text"


def refresh_view(
    db: Connection, tracked: Tracked, rebuild: bool, builder: Builder = build
) -> Answer:
    """The rows of lof_refresh for one view. `builder` does the work of any rebuild."""
    if not tracked.is_mine:
        return _refresh_for_owner(db, tracked, rebuild)
    try:
        with released():
            return _refresh_own(db, tracked, rebuild, builder)
    except Exception as error:
        failure = getattr(error, "sqlstate", None) or INTERNAL
        # These two mean only that another refresh was at work.
        if failure not in (CONFLICT, LOCK_UNAVAILABLE):
            db.after_failure(_NOTE, tracked.id, failure)
        raise


def _refresh_own(db: Connection, tracked: Tracked, rebuild: bool, builder: Builder) -> Answer:
    # The lock comes first, so that everything below sees what an earlier refresh committed.
    if not db.rows("SELECT pglof.claim($1::bigint::integer) AS won", tracked.id)[0]["won"]:
        return []
    started = time.perf_counter()
    tracked = tracked_by_id(db, tracked.id)[0]
    state = read_state(db, tracked)
    source = tracked.open(db)

    outcome = None if rebuild else _follow_log(tracked, source, state)
    if outcome is None:
        outcome = rebuild_view(tracked, source, state, builder)
        rows, outliers = outcome.rows, "$2::bigint"
    else:
        rows, outliers = state.rows + outcome.rows, "outliers + $2::bigint"
    # Autovacuum takes a while to notice that a table has doubled, and readers' plans need to know.
    if tracked.generation is None or rows.bit_length() != state.rows.bit_length():
        tables.analyze(db, tracked)
    # The time taken to write is counted with the last stage.
    earlier = outcome.seconds[:-1]
    seconds = [*earlier, max(time.perf_counter() - started - sum(earlier), 0.0)]
    tracked.update(
        db,
        f"rows = $1::bigint, outliers = {outliers}, stage_rows = pglof.unpack($3), "
        "stage_seconds = pglof.unpack($4), refreshed_at = clock_timestamp()",
        rows,
        outcome.outliers,
        np.array(outcome.rows_changed),
        np.array(seconds),
    )
    if state.has_failed:
        db.rows(_NOTE, tracked.id, None)
    return _answer(tracked, outcome.rows_changed, seconds)


def _follow_log(tracked: Tracked, source: Source, state: State) -> Outcome | None:
    """None if the view must be built. Unless that is its first build, a notice says why."""
    if tracked.generation is None:
        return None
    reason = reason_to_rebuild(tracked, source, state)
    if reason is None:
        if not state.pending:
            return NOTHING
        stored = Generation(tracked, source, tracked.generation, source.coordinates.dimensions)
        result = try_changes(stored, state)
        if isinstance(result, Outcome):
            return result
        reason = result
    source.db.notice(f"{tracked.view} is rebuilt, because {reason.value}")
    return None


def _refresh_for_owner(db: Connection, tracked: Tracked, rebuild: bool) -> Answer:
    """Updating the view pglof.refreshable fires a trigger, which refreshes as the view's owner."""
    if not tracked.may_refresh or not db.in_server:
        raise LofError(
            f'permission denied to refresh {tracked.view}, which belongs to "{tracked.owner}"',
            f"Its owner can allow that: GRANT UPDATE ON {tracked.view} TO a role."
            if db.in_server
            else "Connect as that role: in a client, a refresh cannot shed the rights of another.",
            NO_PRIVILEGE,
        )
    nothing = _answer(tracked, NOTHING.rows_changed, NOTHING.seconds)
    states = db.rows(
        "SELECT fault.*, (pglof.health(t)).is_fresh "
        "FROM pglof.visible AS t, pglof.fault(t) AS fault WHERE t.id = $1::bigint",
        tracked.id,
    )
    # Either statement gives no row if the view has just been untracked.
    if not states:
        return nothing
    refuse_fault(tracked, states[0])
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
    return _answer(tracked, done[0]["stage_rows"], done[0]["stage_seconds"])


def _answer(tracked: Tracked, rows_changed: list[int], seconds: list[float]) -> Answer:
    return [
        {
            "view": tracked.view,
            "stage": stage,
            "rows_changed": rows,
            "duration": timedelta(seconds=duration),
        }
        for stage, rows, duration in zip(STAGES, rows_changed, seconds, strict=True)
    ]
