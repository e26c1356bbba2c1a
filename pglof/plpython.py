"""The entry point inside PostgreSQL, and a Connection over plpy."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pglof.database import calls
from pglof.database.connection import DatabaseError
from pglof.database.results import Batch
from pglof.engine.resources import Resources, cores, using
from pglof.engine.warm import warm
from pglof.errors import OUT_OF_MEMORY, LofError

_CANCELLED = "57014"
_MOST_PLANS = 200
_TYPES = {bool: "boolean", int: "bigint", float: "float8", bytes: "bytea"}
# Plans hold no rows, and PostgreSQL checks privileges each time that one runs.
_plans: dict[tuple[str, ...], Any] = {}


def call(plpy: Any, name: str, arguments: str) -> Iterable[tuple[Any, ...]]:
    """Run a call, and give rows of pglof.batch. A failure is one such row, for SQL to raise."""
    db = Backend(plpy)
    try:
        if name == "warm":
            warm()
            return []
        limits = db.rows(
            f"SELECT {calls.MEMORY_LIMIT} AS memory, "
            "current_setting('max_parallel_workers_per_gather')::integer + 1 AS threads"
        )[0]
        threads = min(limits["threads"], cores())
        with using(Resources(threads, limits["memory"], lambda: db.rows("SELECT 1"))):
            result = calls.run(db, name, json.loads(arguments))
    except LofError as error:
        return _failure(error.sqlstate, error.message, error.hint, error.detail)
    except DatabaseError as error:
        return _failure(error.sqlstate, error.message, None, None)
    except plpy.SPIError as error:
        return _failure(error.sqlstate, str(error), error.spidata[2], error.spidata[1])
    except MemoryError:
        return _failure(OUT_OF_MEMORY, "out of memory", "Lower pglof.max_memory.", None)
    if isinstance(result, list):
        return [(*[None] * 9, json.dumps(_portable(result)), None)]
    return map(_row, result)


class Backend:
    in_server = True

    def __init__(self, plpy: Any) -> None:
        self._plpy = plpy

    def rows(self, statement: str, *parameters: Any) -> Sequence[dict[str, Any]]:
        if not parameters and not statement.lstrip().startswith(("SELECT", "WITH")):
            return list(self._plpy.execute(statement))
        key = (statement, *map(_type_of, parameters))
        plan = _plans.pop(key, None) or self._plpy.prepare(statement, key[1:])
        _plans[key] = plan
        if len(_plans) > _MOST_PLANS:
            del _plans[next(iter(_plans))]
        values = [_image(value) if isinstance(value, np.ndarray) else value for value in parameters]
        return list(plan.execute(values))

    def packed(self, array: str) -> str:
        return f"pglof.pack({array})"

    def unpacked(self, value: bytes, dtype: str) -> Any:
        dimensions = struct.unpack_from("<i", value)[0]
        return np.frombuffer(value, dtype, offset=12 + 8 * dimensions).copy()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        try:
            with self._plpy.subtransaction():
                yield
        except self._plpy.SPIError as error:
            if error.sqlstate == _CANCELLED:
                raise
            raise DatabaseError(str(error), error.sqlstate) from error

    def notice(self, message: str, hint: str | None = None) -> None:
        self._plpy.notice(message, **({"hint": hint} if hint else {}))

    def warn(self, message: str, hint: str | None = None) -> None:
        self._plpy.warning(message, **({"hint": hint} if hint else {}))


def _type_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if not len(value):
            return "float8[]" if value.dtype.kind == "f" else "int8[]"
        return "pglof.packed_float8" if value.dtype.kind == "f" else "pglof.packed_int8"
    if isinstance(value, list):
        return "bytea[]" if value and isinstance(value[0], bytes) else "text[]"
    return _TYPES.get(type(value), "text")


def _image(values: Any) -> bytes | list[Any]:
    """An array as PostgreSQL holds it in memory. An empty one has no such form."""
    if not len(values):
        return []
    dtype, oid = ("f8", 701) if values.dtype.kind == "f" else ("i8", 20)
    header = struct.pack("<5i", 1, 0, oid, len(values), 1)
    return b"".join([header, np.ascontiguousarray(values, dtype).data])


def _row(batch: Batch) -> tuple[Any, ...]:
    row: list[Any] = []
    for columns, places in ((batch.ints, 4), (batch.floats, 3)):
        images = [None if values is None else _image(values) for values in columns.values()]
        row += images + [None] * (places - len(images))
    texts = [None if values is None else values.tolist() for values in batch.texts.values()]
    return (*row, *texts, *[None] * (4 - len(texts)))


def _failure(*error: str | None) -> list[tuple[Any, ...]]:
    return [(*[None] * 10, list(error))]


def _portable(value: Any) -> Any:
    """JSON has no NaN or Infinity: the first is no score, and SQL reads the second from text."""
    if isinstance(value, dict):
        return {name: _portable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity"
    return value
