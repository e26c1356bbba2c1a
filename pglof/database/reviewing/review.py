"""Open a source for a report, in the fullest way that the memory limit allows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pglof.database.reviewing import whole
from pglof.database.reviewing.excerpt import excerpt
from pglof.database.reviewing.ledger import Ledger
from pglof.database.scored.opening import open_stored
from pglof.database.scored.stored_source import Freshness, StoredSource, freshness_of
from pglof.database.source.relations import describe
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
        among, tracked = self.ledger.among, tracked_view(db, call.origin)
        if isinstance(among, StoredSource):
            view = among.stored.tracked.view
            if self.ledger.count_all:
                self.view, when = view, among.freshness.refreshed_at
                self.warnings.append(f"Its rows are as of the refresh at {when}.")
            self._warn_if_stale(view, among.freshness, "")
        elif tracked and isinstance(among, Model):
            freshness = freshness_of(db, tracked)
            self.view = tracked.view if freshness.is_fresh else None
            now = " This report has scored its table as it is now."
            self._warn_if_stale(tracked.view, freshness, now)
        self.database: str = db.rows("SELECT current_database()::text AS name")[0]["name"]

    @property
    def ks(self) -> list[int]:
        """Each k that a row is scored with."""
        settings, among = self.ledger.settings, self.ledger.among
        if settings and settings.adapts_k and isinstance(among, Model):
            return sorted({*among.fitted.ks.tolist()} - {0}) or list(settings.ks)
        return list(settings.ks) if settings else []

    def name_of(self, oid: int | None) -> str | None:
        return None if oid is None else describe(self.ledger.source.db, oid).name

    def points(self, coordinates: Floats) -> Floats:
        """The rows as the metric sees them, with NaN for those that it cannot use."""
        points, cause = self.ledger.source.settings.metric.embed(coordinates)
        return np.where((cause == SCORABLE)[:, None], points, np.nan)

    def _warn_if_stale(self, view: str, freshness: Freshness, more: str) -> None:
        if not freshness.is_fresh:
            state = "may be" if freshness.is_fresh is None else "is"
            self.warnings.append(f"{view} {state} stale: {freshness.why}.{more}")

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
