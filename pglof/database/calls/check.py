"""lof_check and lof_assert."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pglof.database.scored import candidates
from pglof.database.scored.opening import open_scored
from pglof.database.source.keys import key_texts
from pglof.database.source.rows import read_keyed
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Values
from pglof.database.wire.results import Answer, Batch, key_columns, stretches
from pglof.engine import pipeline
from pglof.engine.analysis import checks
from pglof.engine.scoring.baseline import predict
from pglof.engine.settings import Settings
from pglof.spec.calls import Assert, Check
from pglof.spec.errors import CHECK_VIOLATION, LofError, counted
from pglof.spec.problems import PROBLEMS

# How many failing rows the error of lof_assert lists.
_SHOWN = 5


def check(db: Connection, call: Check) -> Iterator[Batch]:
    keys, failures, _ = _failures(db, call)
    return (
        {
            **key_columns(keys[rows]),
            "problem": failures.problems[rows],
            "lof": failures.lof[rows],
            "hint": np.array(failures.hints[rows], object),
        }
        for rows in stretches(len(keys))
    )


def assert_clean(db: Connection, call: Assert) -> Answer:
    keys, failures, name = _failures(db, call)
    if len(keys) <= (call.max_failures or 0):
        return []
    problems = [PROBLEMS[at] for at in failures.problems.tolist()]
    counts = ", ".join(f"{count:,} {problem}" for problem, count in Counter(problems).most_common())
    first = zip(key_texts(keys[:_SHOWN]), problems, failures.hints, strict=False)
    raise LofError(
        f"the check of {name} failed on {counted(len(keys), 'row')}: {counts}",
        "lof_check() with the same arguments lists them all.",
        CHECK_VIOLATION,
        "\n".join(f"Key {key}: {problem} ({hint})" for key, problem, hint in first),
    )


def _failures(db: Connection, call: Check) -> tuple[Values, checks.Failures, str]:
    """The keys of the failing rows, what is wrong with each, and the source's name."""
    if call.baseline is None:
        source = open_source(db, call.source, call.options)
        rows = read_keyed(source)
        settings = Settings.of(source.options, for_check=True)
        model = pipeline.fit(rows.named(source.label), settings, must_score=False)
        evidence = checks.Evidence(model, rows.coordinates, rows.groups, model.row_scores())
    else:
        options = candidates.baseline_options(db, call.baseline, call.source, call.options)
        trusted = open_scored(db, call.baseline, options, for_check=True)
        source = candidates.open_candidates(db, call.source, trusted.source, call.options)
        rows = read_keyed(source)
        baseline, new = candidates.compared(trusted, rows, source.label)
        scores, known = predict(baseline, new.coordinates, new.groups)
        evidence = checks.Evidence(baseline, new.coordinates, new.groups, scores, known)
    failures = checks.check(evidence, call.ignore or ())
    return rows.columns[0][failures.rows], failures, source.label
