"""Run a call for sql/, and give its result or its error as rows of pglof.batch."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any

from pglof.database.calls import dispatch
from pglof.database.wire.connection import DatabaseError, as_json, from_bytes
from pglof.database.wire.fields import NULL_INT
from pglof.database.wire.results import Batch
from pglof.engine.runtime.resources import Resources, cores, using
from pglof.engine.warm import warm
from pglof.hosts.plpython.backend import Backend, connect, image
from pglof.hosts.plpython.spi import ServerError, in_parallel_mode
from pglof.spec.errors import OUT_OF_MEMORY, WRONG_STATE, LofError

Row = dict[str, Any]
_INTS, _FLOATS, _TEXTS = (
    ("int1", "int2", "int3", "int4"),
    ("float1", "float2", "float3"),
    ("text1", "text2"),
)
_BLANK: Row = dict.fromkeys((*_INTS, *_FLOATS, *_TEXTS, "result", "error", "null_int"))


def call(plpy: Any, name: str, arguments: bytes) -> Iterable[Row]:
    """A failure is one row, for SQL to raise."""
    if in_parallel_mode():
        hint = "Do not label a function that calls it PARALLEL SAFE or RESTRICTED."
        return [_BLANK | {"error": [WRONG_STATE, "pglof cannot run in a parallel query", hint]}]
    if name == "load":
        return []
    if name == "warm":
        warm()
        return []
    try:
        db = connect(plpy)
    except ServerError as error:
        return [_BLANK | {"error": [error.sqlstate, "the call was interrupted as it began"]}]
    try:
        result = _run(db, name, json.loads(from_bytes(arguments)))
    except LofError as error:
        return _failure(db, error.sqlstate, error.message, error.hint, error.detail)
    except DatabaseError as error:
        return _failure(db, error.sqlstate, error.message)
    except ServerError as error:
        return _failure(db, error.sqlstate, *(db.decoded(t) if t else None for t in error.texts))
    except MemoryError:
        return _failure(db, OUT_OF_MEMORY, "out of memory", "Lower pglof.max_memory.")
    if isinstance(result, list):
        return [_BLANK | {"result": db.returnable([as_json(_portable(result))])[0]}]
    return (_row(db, batch) for batch in result)


def _run(db: Backend, name: str, arguments: dict[str, Any]) -> dispatch.Result:
    limits = db.rows(
        f"SELECT {dispatch.MEMORY_LIMIT} AS memory, "
        "current_setting('max_parallel_workers_per_gather')::integer + 1 AS threads"
    )[0]
    threads = min(limits["threads"], cores())
    with using(Resources(threads, limits["memory"], lambda: db.rows("SELECT 1"))):
        return dispatch.run(db, name, arguments)


def _row(db: Backend, batch: Batch) -> Row:
    row = _BLANK | {"null_int": NULL_INT}
    for names, numbers in ((_INTS, batch.ints), (_FLOATS, batch.floats)):
        for name, values in zip(names, numbers.values(), strict=False):
            row[name] = None if values is None else image(values)
    for name, texts in zip(_TEXTS, batch.texts.values(), strict=False):
        row[name] = None if texts is None else db.returnable(texts.tolist())
    return row


def _failure(db: Backend, *error: str | None) -> list[Row]:
    return [_BLANK | {"error": db.returnable(list(error))}]


def _portable(value: Any) -> Any:
    """JSON has no NaN or Infinity: the first is no score, and SQL reads the second from text."""
    if isinstance(value, dict):
        return {name: _portable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity"
    return value
