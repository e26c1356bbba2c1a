"""Apply a tracked view's logged changes to its stored stages."""

from __future__ import annotations

import time

import numpy as np

from pglof.database.building.outcome import Outcome
from pglof.database.stored import group_table, outlier_table, row_table, tile_tables
from pglof.database.stored.generation import Generation
from pglof.database.tracking.change_log import take_changes
from pglof.database.tracking.reasons import MustRebuildError, Reason
from pglof.database.tracking.state import State
from pglof.database.wire.connection import DatabaseError
from pglof.engine.metrics import SCORABLE
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.resources import MemoryLimitError, released
from pglof.engine.tiles import rings
from pglof.engine.tiles.addresses import NOWHERE
from pglof.engine.tiles.reverse_search import TooWideError
from pglof.spec.errors import LofError

# The classes of SQLSTATE for too many rows, bad data, and a broken constraint.
_BAD_VALUE_CLASSES = ("21", "22", "23")


def try_changes(stored: Generation, state: State) -> Outcome | Reason:
    """Apply the log. If only a rebuild will do, write nothing, and say why."""
    try:
        with released(), stored.db.savepoint(), stored.probing():
            return _apply(stored, state)
    except MustRebuildError as error:
        return error.reason
    except TooWideError:
        return Reason.TOO_WIDE
    except MemoryLimitError:
        return Reason.MEMORY
    except DamagedError:
        return Reason.DAMAGED
    except LofError:
        # For example, 1,234 is a number only if other rows show what its comma means.
        return Reason.UNREADABLE
    except DatabaseError as error:
        # For example, an enum's label was renamed after a key with the old label was logged.
        if error.sqlstate.startswith(_BAD_VALUE_CLASSES):
            return Reason.INVALID
        raise


def _apply(stored: Generation, state: State) -> Outcome:
    started, settings = time.perf_counter(), stored.source.settings
    rows, removed, removed_groups = take_changes(stored, state)
    points, cause = settings.metric.embed(rows.coordinates)
    usable = np.flatnonzero(cause == SCORABLE)
    added_groups = np.zeros(len(usable), np.int64)
    if rows.labels:
        used, which = np.unique(rows.groups[usable], return_inverse=True)
        labels = [texts[used] for texts in rows.labels]
        added_groups = group_table.group_ids(stored, labels, add=True)[which]
    touched = np.concatenate([removed_groups, added_groups])
    tiles, ids = opened = tile_tables.open_tiles(stored, touched, settings)
    reading = time.perf_counter() - started

    applied = rings.apply(
        tiles,
        removed[removed != NOWHERE],
        points[usable],
        np.searchsorted(ids, added_groups).astype(np.int32),
        lambda: stored.next_id("points", "tile"),
        stored.tracked.tile_size,
    )
    applied.seconds[0] += reading

    tile_tables.save_tiles(stored, opened)
    gained = outlier_table.save_outliers(stored, applied.outliers)
    group_table.save_fitted(stored, ids, tiles.fitted)
    is_empty = np.bincount(tiles.directory.some_groups, minlength=len(ids)) == 0
    group_table.delete_groups(stored, ids[is_empty])
    row_table.move_rows(stored, applied.moved_from, applied.moved_to)
    addresses = np.full(len(cause), NOWHERE)
    addresses[usable] = applied.added_at
    row_table.write_rows(stored, rows.columns, addresses)
    return Outcome(len(cause) - len(removed), gained, applied.rows_changed, applied.seconds)
