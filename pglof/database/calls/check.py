"""lof_check and lof_assert."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from pglof.database.judging.verdicts import verdicts_of
from pglof.database.source.keys import key_texts
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Answer, Batch, key_columns, stretches
from pglof.spec.calls import Assert, Check
from pglof.spec.errors import CHECK_VIOLATION, LofError, counted
from pglof.spec.problems import PROBLEMS

# How many failing rows the error of lof_assert lists.
_SHOWN = 5


def check(db: Connection, call: Check) -> Iterator[Batch]:
    _, keys, _, failures = verdicts_of(db, call)
    return (
        {
            **key_columns(keys[rows]),
            "problem": failures.problems[rows],
            "lof": failures.lof[rows],
            "hint": failures.hints[rows],
            "repair": failures.repairs[rows],
        }
        for rows in stretches(len(keys))
    )


def assert_clean(db: Connection, call: Assert) -> Answer:
    source, keys, _, failures = verdicts_of(db, call)
    if len(keys) <= (call.max_failures or 0):
        return []
    problems = [PROBLEMS[at] for at in failures.problems.tolist()]
    counts = ", ".join(f"{count:,} {problem}" for problem, count in Counter(problems).most_common())
    first = zip(key_texts(keys[:_SHOWN]), problems, failures.hints, strict=False)
    raise LofError(
        f"the check of {source.label} failed on {counted(len(keys), 'row')}: {counts}",
        "lof_check() with the same arguments lists them all.",
        CHECK_VIOLATION,
        "\n".join(f"Key {key}: {problem} ({hint})" for key, problem, hint in first),
    )
