"""All that a report needs to know of a source. It runs in a client."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from pglof.database.judging.verdicts import verdicts_of
from pglof.database.scored.opening import open_scored
from pglof.database.scored.scored_source import Picked
from pglof.database.wire.connection import Connection
from pglof.engine.analysis import explanation
from pglof.engine.analysis.explanation import Explanation
from pglof.engine.metrics import SCORABLE
from pglof.engine.runtime.kernels import Floats, Ints, Mask
from pglof.engine.runtime.resources import MemoryLimitError, released
from pglof.spec.calls import Check
from pglof.spec.problems import PROBLEMS
from pglof.spec.quoting import literal
from pglof.spec.wording import as_sql

_Name = tuple[str | None, bytes]


class Overview:
    """`scored` counts the scores and picks rows. The methods here say more of picked rows."""

    def __init__(self, db: Connection, call: Check) -> None:
        self.scored = open_scored(db, call.origin, call.options, with_keys=True)
        self.source = source = self.scored.source
        # With these decided, the check has nothing to find and to tell a second time.
        self._check = replace(call, columns=source.options.columns, metric=source.options.metric)
        # The argument that passes the same source to a call in SQL.
        self.source_in_sql = f"query => {as_sql(call.query)}"
        if call.query is None:
            named = db.rows("SELECT $1::bigint::regclass::text AS name", call.source)
            self.source_in_sql = literal(named[0]["name"])

    def are_usable(self, coordinates: Floats) -> Mask:
        usable: Mask = self.source.settings.metric.embed(coordinates)[1] == SCORABLE
        return usable

    def points(self, coordinates: Floats) -> Floats:
        """The rows as the metric sees them, with NaN for those that it cannot use."""
        points, cause = self.source.settings.metric.embed(coordinates)
        return np.where((cause == SCORABLE)[:, None], points, np.nan)

    def cutoffs(self, rows: Picked) -> Floats:
        """The score above which each row is an outlier."""
        baseline, places = self.scored.baseline(rows.labels)
        return np.append(baseline.fitted.cutoffs, np.inf)[places[rows.groups]]

    def ks(self, rows: Picked) -> Ints:
        """The largest k that each row is scored with."""
        baseline, places = self.scored.baseline(rows.labels)
        return baseline.fitted.ks[places[rows.groups]]

    def explanations(self, rows: Picked) -> list[Explanation]:
        baseline, places = self.scored.baseline(rows.labels)
        return explanation.explain(baseline, rows.coordinates, places[rows.groups], rows.values)

    def problems(self, rows: Picked) -> list[tuple[str, str] | None]:
        """The problem and the hint that lof_check gives each row, if it fails."""
        return [self._failing.get(name) for name in _names(rows.keys, rows.coordinates)]

    @cached_property
    def _failing(self) -> dict[_Name, tuple[str, str]]:
        db = self.source.db
        try:
            with released():
                _, keys, rows, failures = verdicts_of(db, self._check, is_quiet=True)
        except MemoryLimitError as error:
            db.notice(f"the report shows no problems from the check: {error.message}")
            return {}
        found = zip(failures.problems.tolist(), failures.hints, strict=True)
        verdicts = ((PROBLEMS[problem], hint) for problem, hint in found)
        names = _names(keys[failures.rows].tolist(), rows.coordinates[failures.rows])
        return dict(zip(names, verdicts, strict=True))


def _names(keys: list[str | None], coordinates: Floats) -> list[_Name]:
    """A key may be shared, and a tracked row may have moved since its last refresh."""
    return [(key, point.tobytes()) for key, point in zip(keys, coordinates, strict=True)]
