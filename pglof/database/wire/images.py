"""The bytes of flat arrays as PostgreSQL holds them in memory, which pglof.unpack() takes."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.runs import Runs, fill

_FLOAT8_OID, _INT8_OID = 701, 20


def image(values: NDArray[Any]) -> bytes:
    """The array must not be empty."""
    dtype, oid = ("<f8", _FLOAT8_OID) if values.dtype.kind == "f" else ("<i8", _INT8_OID)
    header = struct.pack("<5i", *_header(oid, values.size))
    return b"".join([header, np.ascontiguousarray(values, dtype).data])


def images(runs: Runs) -> Runs:
    """A run of bytes for each run of floats. An empty run has none."""
    headers = np.empty((len(runs.sizes), 5), np.int32)
    for at, field in enumerate(_header(_FLOAT8_OID, runs.sizes)):
        headers[:, at] = field
    # In words of four bytes, each image is two pieces: its header, and its values.
    starts = np.column_stack([-1 - 5 * np.arange(len(headers)), 2 * runs.bounds[:-1]])
    sizes = np.column_stack([5 * (runs.sizes > 0), 2 * runs.sizes])
    words = Runs(np.empty(sizes.sum(), np.int32), sizes.ravel())
    fill(words, starts.ravel(), runs.values.view(np.int32), headers)
    return Runs(words.values.view(np.uint8), 4 * sizes.sum(axis=1))


def is_image(packed: str) -> str:
    """SQL for whether a packed float8[] is one that pglof.unpack() would take back."""
    return f"pglof.is_array_image({packed}, '\\x{struct.pack('<i', _FLOAT8_OID).hex()}')"


def _header(oid: int, length: Any) -> tuple[Any, ...]:
    """Dimensions, the data offset (0 for no NULLs), the type, the length and the lower bound."""
    return 1, 0, oid, length, 1
