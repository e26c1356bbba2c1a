"""Open a source for a report, in the fullest way that the memory limit allows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pglof.database.reviewing import whole
from pglof.database.reviewing.excerpt import excerpt
from pglof.database.reviewing.ledger import Ledger
from pglof.database.scored.opening import open_stored
from pglof.database.scored.stored_source import freshness_of
from pglof.database.stored.catalog import tracked_view
from pglof.database.wire.connection import Connection
from pglof.engine.metrics import SCORABLE
from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import MemoryLimitError, released
from pglof.engine.scoring.model import Model
from pglof.spec.calls import Check


class Review:
    def __init__(self, db: Connection, call: Check) -> None:
        self.call = call
        # What the reader must know before trusting the report.
        self.warnings: list[str] = []
        self.ledger = self._opened(db, call)
        # A tracked view that gives the same scores as the report.
        self.view: str | None = None
        if (tracked := tracked_view(db, call.origin)) and self.ledger.among and not call.baseline:
            freshness, is_stored = freshness_of(db, tracked), bool(self.ledger.count_all)
            self.view = tracked.view if freshness.is_fresh or is_stored else None
            if is_stored:
                self.warnings.append(f"Its rows are as of the refresh at {freshness.refreshed_at}.")
            if not freshness.is_fresh:
                state = "may be" if freshness.is_fresh is None else "is"
                newer = "" if is_stored else " This report has scored its table as it is now."
                self.warnings.append(f"{tracked.view} {state} stale: {freshness.why}.{newer}")
        self.database: str = db.rows("SELECT current_database()::text AS name")[0]["name"]

    @property
    def ks(self) -> list[int]:
        """Each k that a row is scored with."""
        settings, among = self.ledger.settings, self.ledger.among
        if settings and settings.adapts_k and isinstance(among, Model):
            return sorted({*among.fitted.ks.tolist()} - {0}) or list(settings.ks)
        return list(settings.ks) if settings else []

    def points(self, coordinates: Floats) -> Floats:
        """The rows as the metric sees them, with NaN for those that it cannot use."""
        points, cause = self.ledger.source.settings.metric.embed(coordinates)
        return np.where((cause == SCORABLE)[:, None], points, np.nan)

    def _opened(self, db: Connection, call: Check) -> Ledger:
        try:
            with released():
                return whole.checked(db, call)
        except MemoryLimitError as error:
            if call.time_column is not None or call.baseline is not None:
                raise
            why = error.message
        source, stored = open_stored(db, call.origin, call.options)
        if stored:
            ledger = excerpt(stored, call)
        else:
            ledger = whole.unchecked(source, replace(call, with_name=False))
        self.warnings.append(f"This report has no check: {why}.")
        db.notice(f"the report shows no problems from the check: {why}")
        return ledger
