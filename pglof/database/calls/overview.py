"""All that a report needs to know of a source. It runs in a client."""

from __future__ import annotations

import numpy as np

from pglof.database.scored.opening import open_scored
from pglof.database.scored.scored_source import Picked
from pglof.database.wire.connection import Connection
from pglof.engine.analysis import checks, explanation
from pglof.engine.analysis.explanation import Explanation
from pglof.engine.metrics import SCORABLE
from pglof.engine.runtime.kernels import Floats, Mask
from pglof.engine.scoring.baseline import predict
from pglof.engine.settings import Settings
from pglof.spec.options import Options


class Overview:
    """`scored` counts the scores and picks rows. The methods here say more of picked rows."""

    def __init__(self, db: Connection, oid: int, options: Options) -> None:
        self.scored = open_scored(db, oid, options, with_keys=True)
        self.source = self.scored.source
        self.name_in_sql: str = db.rows("SELECT $1::bigint::regclass::text AS name", oid)[0]["name"]

    def are_usable(self, coordinates: Floats) -> Mask:
        usable: Mask = self.source.settings.metric.embed(coordinates)[1] == SCORABLE
        return usable

    def cutoffs(self, rows: Picked) -> Floats:
        """The score above which each row is an outlier."""
        baseline, places = self.scored.baseline(rows.labels)
        return np.append(baseline.fitted.cutoffs, np.inf)[places[rows.groups]]

    def examine(self, rows: Picked) -> tuple[list[Explanation], checks.Failures]:
        """What lof_explain and lof_check would say of each row."""
        baseline, places = self.scored.baseline(rows.labels)
        groups = places[rows.groups]
        explanations = explanation.explain(baseline, rows.coordinates, groups)
        scores = predict(baseline, rows.coordinates, groups, new=False)[0]
        settings = Settings.of(self.source.options, for_check=True)
        if settings.contamination is None:
            scores = scores._replace(is_outlier=scores.lof > settings.threshold)
        evidence = checks.Evidence(baseline, rows.coordinates, groups, scores)
        return explanations, checks.check(evidence)
