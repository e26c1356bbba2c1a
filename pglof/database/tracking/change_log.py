"""Take the logged keys out of a tracked view's log, with the rows that they name."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.database.source.rows import RowReader, Rows
from pglof.database.stored.catalog import Tracked
from pglof.database.stored.generation import Generation
from pglof.database.stored.stored_columns import key_match, stored_fields, stored_key
from pglof.database.tracking.reasons import MustRebuildError, Reason
from pglof.database.tracking.state import State
from pglof.database.wire.connection import Connection
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.tiles.addresses import SLOT_BITS

# Each OFFSET 0 makes its subquery an index probe for each key. As a join, it could be a scan.
_TAKE = """
WITH {emptying},
changed AS (SELECT DISTINCT {keys} FROM (SELECT {unnested_keys} FROM taken) AS logged),
gone AS (
    DELETE FROM {rows} WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM changed,
        LATERAL (SELECT r.ctid FROM {rows} AS r WHERE {is_stored_row} OFFSET 0) AS r))
    RETURNING address)
SELECT present.*,
       (SELECT {addresses} FROM gone) AS addresses,
       (SELECT {group_ids} FROM gone, LATERAL (
            SELECT group_id FROM {scores} WHERE tile = gone.address >> {slot_bits}
            OFFSET 0) AS s) AS group_ids,
       EXISTS (SELECT FROM changed WHERE num_nulls({key_names}) > 0) AS has_null_key
FROM ({present}) AS present
"""
_PRESENT = "changed, LATERAL (SELECT * FROM {source} AS s WHERE {is_source_row} OFFSET 0) AS s"


class Changes(NamedTuple):
    """An update is a removal and an addition."""

    added: Rows  # The source's rows with the logged keys, as they are now.
    removed: Ints  # The address of each stored row with a logged key.
    removed_group_ids: Ints


def take_changes(stored: Generation, state: State) -> Changes:
    """Empty the log, delete the stored rows of its keys, and read those keys' source rows.

    One statement does all three, so that they see one snapshot. A writer that commits later keeps
    its log rows, whatever order they were made in.
    """
    db, source = stored.db, stored.source
    _require_memory(db, stored.tracked, state)
    columns = {f"k{at}": column for at, column in enumerate(source.key.columns)}
    logged = source.key.held_in([f"changed.{name}" for name in columns])
    reader = RowReader(source, stored_fields(source))
    origin = _PRESENT.format(
        source=source.relation.sql, is_source_row=key_match(db, source, source.key, logged)
    )
    # Writers go on logging meanwhile, so the bound is generous. It is a power of two, so that
    # refreshes of about one size share a plan.
    present = reader.aggregate(origin, 1 << (2 * state.pending + 1000).bit_length())
    statement = _TAKE.format(
        emptying=_emptying(stored.tracked, state),
        keys=", ".join(f"{name}{column.collate} AS {name}" for name, column in columns.items()),
        # In a select list, unlike in FROM, unnest leaves a key of a composite type whole.
        unnested_keys=", ".join(
            f"unnest(keys[{at}]::{column.base_type}[]) AS {name}"
            for at, (name, column) in enumerate(columns.items(), 1)
        ),
        key_names=", ".join(columns),
        rows=stored.table("rows"),
        scores=stored.table("scores"),
        slot_bits=SLOT_BITS,
        is_stored_row=key_match(db, source, stored_key(source, "r"), logged),
        addresses=db.packed("array_agg(address)"),
        group_ids=db.packed("array_agg(DISTINCT s.group_id::bigint)"),
        present=present.sql,
    )
    row = db.rows(statement)[0]
    added = reader.unpack(present, row)
    if row["has_null_key"]:
        raise MustRebuildError(Reason.NULL_KEY)
    addresses, group_ids = (
        np.empty(0, np.int64) if row[name] is None else db.unpacked(row[name], "i8")
        for name in ("addresses", "group_ids")
    )
    return Changes(added, addresses, group_ids)


def discard_changes(db: Connection, tracked: Tracked, state: State) -> None:
    """The hidden keys go first, so that no change is left counted in the log without its keys."""
    if state.hides_keys:
        db.rows(f"DELETE FROM {tracked.hidden_log}")
    db.rows(f"DELETE FROM {tracked.log}")


def _emptying(tracked: Tracked, state: State) -> str:
    """WITH queries that end in `taken`, which holds the arrays of keys."""
    from_log = f"DELETE FROM {tracked.log} WHERE keys IS NOT NULL RETURNING keys"
    if not state.hides_keys:
        return f"taken AS ({from_log})"
    return (
        f"open AS ({from_log}), hidden AS (DELETE FROM {tracked.hidden_log} RETURNING keys), "
        "taken AS (TABLE open UNION ALL TABLE hidden)"
    )


def _require_memory(db: Connection, tracked: Tracked, state: State) -> None:
    logs = [tracked.log, tracked.hidden_log] if state.hides_keys else [tracked.log]
    sizes = " + ".join(f"(SELECT coalesce(sum(pg_column_size(keys)), 0) FROM {t})" for t in logs)
    logged = db.rows(f"SELECT ({sizes})::bigint AS bytes")[0]["bytes"]
    # The server holds the keys as text, as arrays, and as the rows that they become.
    resources().require(8 * logged, "reading the log")
