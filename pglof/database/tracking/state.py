"""What a refresh finds, and whether it can then follow the log."""

from __future__ import annotations

from typing import Any, NamedTuple

from pglof.database.source.source import Source
from pglof.database.stored.catalog import Tracked, track_again_hint
from pglof.database.tracking.reasons import Reason
from pglof.database.wire.connection import Connection
from pglof.spec.errors import WRONG_STATE, LofError

_SOURCE = """
SELECT fault.*, blind.problem IS NOT NULL AS is_blind, blind.needs_new_triggers,
       pglof.fingerprint(t.id, t.source, t.reads, t.key_count, t.options) AS fingerprint,
       coalesce((SELECT rows FROM pglof.owned WHERE id = t.id), 0) AS rows,
       to_regclass('pglof_' || t.id || '.changes') IS NOT NULL AS hides_keys
FROM pglof.visible AS t, pglof.fault(t) AS fault, pglof.blind_spot(t) AS blind
WHERE t.id = $1::bigint
"""
_LOG = """
SELECT coalesce(sum(count), 0)::bigint AS pending, bool_or(keys IS NULL) IS TRUE AS lacks_keys,
       (SELECT last_value <> 0 FROM pglof.failure_{id}) AS has_failed
FROM {log}
"""
_SCRATCH = """
SELECT s.relation::text AS name FROM pglof.stored_relations($1::bigint::integer) AS s
WHERE s.is_table AND (SELECT relpersistence = 'u' FROM pg_class WHERE oid = s.relation)
"""


class State(NamedTuple):
    is_blind: bool  # Whether some changes to the source fire no trigger.
    needs_new_triggers: bool  # Whether making the triggers again would mend that.
    fingerprint: str
    rows: int
    hides_keys: bool  # Whether logged keys go to the hidden log.
    pending: int
    lacks_keys: bool  # Whether a change was logged without its keys.
    has_failed: bool  # Whether the last refresh left a note of its failure.


def read_state(db: Connection, tracked: Tracked) -> State:
    """Raises if the view cannot be refreshed at all."""
    found = dict(db.rows(_SOURCE, tracked.id)[0])
    refuse_fault(tracked, found)
    found |= db.rows(_LOG.format(log=tracked.log, id=tracked.id))[0]
    return State(*(found[name] for name in State._fields))


def refuse_fault(tracked: Tracked, fault: dict[str, Any]) -> None:
    """`fault` has the columns of pglof.fault()."""
    if fault["cause"] is None:
        return
    hint = fault["remedy"] and f"Run {fault['remedy']}."
    if fault["must_track_again"]:
        hint = track_again_hint(tracked.view)
    raise LofError(f"cannot refresh {tracked.view}: {fault['cause']}", hint, WRONG_STATE)


def reason_to_rebuild(tracked: Tracked, source: Source, state: State) -> Reason | None:
    """None if the log says all that has changed since the last refresh, and is worth following."""
    if tracked.is_inherited:
        return Reason.NEW_OWNER
    if state.is_blind:
        return Reason.UNSEEN
    if state.fingerprint != tracked.fingerprint:
        return Reason.UPGRADED if tracked.fingerprint is None else Reason.ALTERED
    if state.lacks_keys:
        return Reason.NOT_LOGGED
    if scratch_tables(source.db, tracked):
        return Reason.UNFINISHED
    if tracked.generation is not None and not tracked.holds_points_like(source):
        return Reason.OTHER_POINTS
    if not state.pending:
        return None
    if not source.settings.is_local:
        return Reason.NOT_LOCAL
    # One change rescores about 5 * k rows, each at twice the cost that it has in a rebuild.
    if state.pending > max(50, state.rows // (10 * source.settings.ks[-1])):
        return Reason.TOO_MANY
    return None


def scratch_tables(db: Connection, tracked: Tracked) -> list[str]:
    """Outside a build, they are what a build on a cluster left when its client died."""
    return [table["name"] for table in db.rows(_SCRATCH, tracked.id)]
