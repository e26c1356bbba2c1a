"""lof_check and lof_assert."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pglof.database.calls.analysis import Answer, predict_rows
from pglof.database.calls.baselines import baseline_options, open_baseline, open_candidates
from pglof.database.source.keys import key_texts
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Values
from pglof.database.wire.results import BATCH, Batch, id_and_key
from pglof.engine.analysis import checks
from pglof.engine.scoring import diagnosis
from pglof.engine.scoring.model import fit
from pglof.spec.errors import CHECK_VIOLATION, LofError, counted
from pglof.spec.options import PROBLEMS, Options

_SHOWN = 5


def check(
    db: Connection,
    options: Options,
    source: int | None,
    baseline: int | None = None,
    ignore: Sequence[str] | None = None,
) -> Iterator[Batch]:
    keys, failures, _ = _failures(db, options, source, baseline, ignore)

    def batch(rows: slice) -> Batch:
        ids, texts = id_and_key(keys[rows])
        return Batch(
            {"id": ids, "problem": failures.problems[rows]},
            {"lof": failures.lof[rows]},
            {"hint": np.array(failures.hints[rows], object), "key": texts},
        )

    return (batch(slice(lo, lo + BATCH)) for lo in range(0, len(keys), BATCH))


def assert_clean(
    db: Connection,
    options: Options,
    source: int | None,
    baseline: int | None = None,
    ignore: Sequence[str] | None = None,
    max_failures: int | None = None,
) -> Answer:
    if (max_failures or 0) < 0:
        raise LofError(f"max_failures must be 0 or more, not {max_failures}")
    keys, failures, name = _failures(db, options, source, baseline, ignore)
    if len(keys) <= (max_failures or 0):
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


def _failures(
    db: Connection,
    options: Options,
    source: int | None,
    baseline: int | None,
    ignore: Sequence[str] | None,
) -> tuple[Values, checks.Failures, str]:
    """The keys of the failing rows, what is wrong with each, and the source's name."""
    ignored = checks.ignored_problems(ignore)
    if baseline is None:
        opened = open_source(db, source, options)
        rows = opened.read_keyed()
        model = fit(rows.coordinates, rows.groups, rows.group_count, opened.options.settings(True))
        scores = diagnosis.row_scores(model)
        failures = checks.check(model, rows.coordinates, rows.groups, scores, None, ignored)
    else:
        inherited = baseline_options(db, baseline, source, options)
        trusted = open_baseline(db, baseline, inherited, strict=True)
        opened = open_candidates(db, source, trusted.source, options)
        rows = opened.read_keyed()
        scores, known, reference, groups = predict_rows(trusted, rows, opened.label)
        failures = checks.check(reference, rows.coordinates, groups, scores, known, ignored)
    return rows.columns[0][failures.rows], failures, opened.label
