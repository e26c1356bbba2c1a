"""lof_refresh."""

from __future__ import annotations

from typing import NoReturn

from pglof.database.building.build import Builder, build
from pglof.database.source.relations import describe
from pglof.database.stored.catalog import tracked_by_id, tracked_of
from pglof.database.tracking.every_view import View, refresh_every_view
from pglof.database.tracking.one_view import refresh_view
from pglof.database.wire.connection import Connection, DatabaseError
from pglof.database.wire.results import Answer
from pglof.spec.calls import Refresh
from pglof.spec.errors import CONFLICT, NO_OBJECT, WRONG_STATE, LofError
from pglof.spec.wording import spelled_call


def refresh(db: Connection, call: Refresh, builder: Builder = build) -> Answer:
    """Refresh a view, a table's views, or all that the caller may. `builder` does any rebuild."""
    if call.source is None:
        return _refresh_all(db, bool(call.rebuild))
    # A client has done this already, in a transaction that no failure here can undo.
    if db.in_server:
        db.rows("SELECT pglof.settle_mine($1::bigint::oid)::text", call.source)
    found = tracked_of(db, call.source) or _refuse_untracked(db, call.source)
    return [row for view in found for row in refresh_view(db, view, bool(call.rebuild), builder)]


def _refresh_all(db: Connection, rebuild: bool) -> Answer:
    answer: Answer = []

    def refresh_one(view: View) -> None:
        with db.savepoint():
            for tracked in tracked_by_id(db, view.id):
                answer.extend(refresh_view(db, tracked, rebuild))

    def failed(view: View, error: Exception) -> None:
        if not isinstance(error, (LofError, DatabaseError)):
            raise error
        # Under a stricter level, a conflict means that the whole transaction must be tried again.
        if error.sqlstate == CONFLICT and _isolation(db) != "read committed":
            raise error
        db.warn(f"{view.name} was not refreshed: {error.message}")

    refresh_every_view(db.rows, refresh_one, failed)
    return answer


def _isolation(db: Connection) -> str:
    return str(db.rows("SELECT current_setting('transaction_isolation') AS level")[0]["level"])


def _refuse_untracked(db: Connection, source: int) -> NoReturn:
    label = describe(db, source).label
    for lost in db.rows(
        "SELECT problem FROM pglof.unrecorded WHERE $1::bigint::oid IN (source, view)", source
    ):
        raise LofError(f"cannot refresh {label}: {lost['problem']}", sqlstate=WRONG_STATE)
    raise LofError(
        f"{label} is not tracked, or not for you to see",
        f"{spelled_call('track')} starts that, and lof_status lists what is tracked.",
        NO_OBJECT,
    )
