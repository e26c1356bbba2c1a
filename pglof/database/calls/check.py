"""lof_check and lof_assert."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache

from pglof.database.calls.carrying import Carried
from pglof.database.judging.verdicts import verdicts_of
from pglof.database.source.key_values import Keys
from pglof.database.source.source import Source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Field
from pglof.database.wire.results import Answer, Batch, Sent, stretches
from pglof.engine.checking.failures import Failures
from pglof.engine.texts.column import Texts
from pglof.spec.calls import Assert, Check, CheckRows
from pglof.spec.columns import SOURCE_ROW
from pglof.spec.errors import CHECK_VIOLATION, LofError, counted
from pglof.spec.problems import PROBLEMS

# How many failing rows the error of lof_assert lists.
_SHOWN = 5


def check(db: Connection, call: Check) -> Iterator[Batch]:
    carried = cache(lambda source: Carried(source, call))
    source, keys, rows, failures = verdicts_of(db, call, lambda source: carried(source).fields)[:4]
    return (
        Batch(_columns(keys, failures, some), carried(source).of(rows, failures.rows[some]))
        for some in stretches(len(failures.rows))
    )


def check_rows(db: Connection, call: CheckRows) -> Iterator[Batch]:
    def whole_row(source: Source) -> list[Field]:
        columns = source.relation.columns
        may_read = len(source.relation.readable(columns)) == len(columns)
        row = f"ROW({', '.join(column.sql for column in columns)})::text"
        return [Field(row, "T")] if call.with_row and may_read else []

    _, keys, rows, failures = verdicts_of(db, call, whole_row)[:4]

    def batch(some: slice) -> Batch:
        row = {SOURCE_ROW.name: rows.columns[0][failures.rows[some]]} if rows.columns else {}
        return Batch(_columns(keys, failures, some) | row, {})

    return map(batch, stretches(len(failures.rows)))


def _columns(keys: Keys, failures: Failures, some: slice) -> dict[str, Sent]:
    return {
        **keys[failures.rows[some]].as_columns(),
        "problem": failures.problems[some],
        "lof": failures.lof[some],
        "hint": Texts.of(failures.hints[some].tolist()),
        "repair": failures.repairs[some],
    }


def assert_clean(db: Connection, call: Assert) -> Answer:
    source, keys, _, failures = verdicts_of(db, call)[:4]
    keys = keys[failures.rows]
    if len(keys) <= (call.max_failures or 0):
        return []
    problems = [PROBLEMS[at] for at in failures.problems.tolist()]
    counts = ", ".join(f"{count:,} {problem}" for problem, count in Counter(problems).most_common())
    first = zip(keys[:_SHOWN].tolist(), problems, failures.hints, strict=False)
    raise LofError(
        f"the check of {source.label} failed on {counted(len(keys), 'row')}: {counts}",
        "lof_check() with the same arguments lists them all.",
        CHECK_VIOLATION,
        "\n".join(f"Key {key}: {problem} ({hint})" for key, problem, hint in first),
    )
