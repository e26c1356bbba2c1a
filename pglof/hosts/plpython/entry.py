"""Run a call for sql/, and give its result or its error as rows of pglof.batch."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

import pglof
from pglof.database.calls import dispatch
from pglof.database.wire.connection import MEMORY_LIMIT, DatabaseError, as_json
from pglof.database.wire.results import Result, packed
from pglof.engine.runtime.resources import Resources, cores, using
from pglof.hosts.plpython.backend import Backend, connect
from pglof.hosts.plpython.spi import ServerError, in_parallel_mode
from pglof.spec.batches import CARRIERS, fields_of
from pglof.spec.calls import EVERY_CALL
from pglof.spec.errors import OUT_OF_MEMORY, WRONG_STATE, LofError
from pglof.spec.utf8 import from_bytes
from pglof.spec.wording import SETTING, Wording, worded_for

Row = dict[str, Any]
_ARRAYS = [field for carrier in CARRIERS for field in fields_of(carrier)]
_BLANK: Row = dict.fromkeys(
    (*_ARRAYS, "result", "error", "null_int", "separator", "null_text", "carried")
)
_CIRCUMSTANCES = f"""
SELECT {MEMORY_LIMIT} AS memory,
       current_setting('max_parallel_workers_per_gather')::integer + 1 AS threads,
       current_setting('{SETTING}', true) = '{Wording.COMMAND.value}' AS is_command
"""


def call(plpy: Any, name: str, arguments: bytes) -> Iterable[Row]:
    """A failure is returned as one row, and SQL raises it."""
    if in_parallel_mode():
        hint = "Do not label a function that calls it PARALLEL SAFE or RESTRICTED."
        return [_BLANK | {"error": [WRONG_STATE, "pglof cannot run in a parallel query", hint]}]
    if name == "load":
        return []
    if name == "warm":
        _warm()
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
        return [_row(db, {"result": _portable(result)})]
    return (_row(db, packed(batch, EVERY_CALL[name].result)) for batch in result)


def _warm() -> None:
    """Compile now what a new connection would otherwise: the kernels, and each module."""
    from compileall import compile_dir

    from pglof.engine.warm import warm

    compile_dir(Path(pglof.__file__).parent, quiet=2)
    warm()


def _run(db: Backend, name: str, arguments: dict[str, Any]) -> Result:
    found = db.rows(_CIRCUMSTANCES)[0]
    # A backend notices a cancel when it runs a statement, so any statement serves as a checkpoint.
    limits = Resources(min(found["threads"], cores()), found["memory"], lambda: db.rows("SELECT 1"))
    with using(limits), worded_for(Wording.COMMAND if found["is_command"] else Wording.SQL):
        return dispatch.run(db, EVERY_CALL[name](**arguments))


def _row(db: Backend, fields: Row) -> Row:
    return _BLANK | fields | {"result": db.returnable([as_json(fields["result"])])[0]}


def _failure(db: Backend, *error: str | None) -> list[Row]:
    return [_BLANK | {"error": db.returnable(list(error))}]


def _portable(value: Any) -> Any:
    """A value as JSON can hold it, and as SQL will read it. NaN means no score, and is NULL."""
    if isinstance(value, dict):
        return {name: _portable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity"
    return value
