"""Move whole columns between SQL and NumPy. Row by row, crossing would cost more than scoring."""

from __future__ import annotations

import math
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.database.wire.connection import Connection
from pglof.database.wire.images import images
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.runs import Runs
from pglof.engine.texts.column import Texts
from pglof.spec.utf8 import from_bytes

Values = NDArray[Any]

# A packed array holds no NULL, so each type has a value that stands for NULL. A fixed value could
# be someone's real key, so each process draws its own at random.
NULL_INT = -(1 << 62) - 1 - secrets.randbits(62)
NULL_FLOAT = -math.ldexp((1 << 52) + secrets.randbits(51), 971)
NULLS: dict[str, float] = {"i8": NULL_INT, "f8": NULL_FLOAT}
NULL_UUID = secrets.token_bytes(16)
_TOKEN = "".join(
    secrets.choice("\x01\x02\x03\x04\x05\x06\x0e\x0f\x10\x11\x12\x13\x14\x15\x16\x17")
    for _ in range(10)
)
_SEPARATOR, _NULL_TEXT = "\x1f" + _TOKEN, "\x1e" + _TOKEN
# The memory that Python takes for a text in an array, apart from its letters.
_EMPTY_TEXT = 64


class Field(NamedTuple):
    """An expression, and how it crosses.

    The dtype is i8, f8, V16 for a uuid, u1 for a bytea, or one of two for text: T arrives as Texts,
    and O as Python strings, with None for NULL.
    """

    sql: str
    dtype: str
    width: int = 1  # Over 1 for an array or a bytea, which must have that length and no NULL.
    # Makes int64 of each piece of Texts, as it arrives.
    coder: Callable[[Texts], Values] | None = None
    # For Texts: what parts them as they cross, and whether they are too short to need measuring.
    separator: str = _SEPARATOR
    is_short: bool = False

    @property
    def is_text(self) -> bool:
        return self.dtype in ("T", "O")

    @property
    def type(self) -> str:
        """Its type in SQL."""
        if self.dtype == "u1":
            return "bytea"
        types = {"i8": "int8", "f8": "float8", "V16": "uuid", "T": "text", "O": "text"}
        return types[self.dtype] + ("[]" if self.width > 1 else "")

    @property
    def arrives_as(self) -> str:
        """The dtype of its array. A whole bytea is one item of that."""
        return "i8" if self.coder else f"V{self.width}" if self.dtype == "u1" else self.dtype

    @property
    def size(self) -> int:
        """Its bytes as it crosses, apart from the contents of a text."""
        return {"V16": 16, "u1": 1}.get(self.dtype, 12) * self.width

    @property
    def without_nulls(self) -> str:
        if self.is_text:
            return f"coalesce({self.sql}, '{_NULL_TEXT}')"
        if self.width > 1:
            return self.sql
        null = NULL_UUID.hex() if self.dtype == "V16" else repr(NULLS[self.dtype])
        return f"coalesce({self.sql}, '{null}')"

    def joined(self, pieces: Sequence[Any]) -> Any:
        """The pieces that arrived, as one column. There may be none."""
        if self.dtype == "T" and not self.coder:
            return Texts.concatenated(pieces)
        return np.concatenate([np.empty(0, self.arrives_as), *pieces])


def selected(fields: Sequence[Field]) -> str:
    """A select list that calls the fields f0, f1..."""
    return ", ".join(f"{field.without_nulls} AS f{at}" for at, field in enumerate(fields))


def declared(fields: Sequence[Field]) -> str:
    """The columns of `selected`, with their types."""
    return ", ".join(f"f{at} {field.type}" for at, field in enumerate(fields))


def _lengths(fields: Sequence[Field]) -> list[str]:
    measured = [at for at, field in enumerate(fields) if field.is_text and not field.is_short]
    return [f"octet_length(f{at})" for at in measured]


def letters(fields: Sequence[Field]) -> str:
    """The bytes of text in a row of `selected`."""
    return f"({' + '.join(_lengths(fields)) or 0})"


def aggregated(db: Connection, fields: Sequence[Field], longest: int | None = None) -> str:
    """A select list that packs the rows of `selected`, with their `count`.

    A text of more than `longest` bytes is left out, and the column `longest` then shows that.
    """
    items = ["count(*) AS count"]
    for at, field in enumerate(fields):
        value = f"f{at}"
        if field.is_text:
            if longest is not None and not field.is_short:
                value = f"CASE WHEN octet_length({value}) <= {longest} THEN {value} END"
            packed = (
                f"convert_to(string_agg({value}, '{field.separator}'), pglof.python_encoding())"
            )
        elif field.dtype == "V16":
            packed = f"string_agg(uuid_send({value}), '')"
        elif field.dtype == "u1":
            packed = f"string_agg({value}, '')"
        else:
            packed = db.packed(f"array_agg({value})")
        items.append(f"{packed} AS f{at}")
    if longest is not None:
        lengths = ", ".join(_lengths(fields))
        items.append(f"max(greatest({lengths})) AS longest" if lengths else "0 AS longest")
    return ", ".join(items)


def received(
    db: Connection, fields: Sequence[Field], row: dict[str, Any]
) -> tuple[dict[Field, Any], int]:
    """The columns in a row of `aggregated`, and the bytes that their texts take in Python.

    The packed values are removed from the row, to free their memory.
    """
    columns: dict[Field, Any] = {}
    text_bytes = 0
    for at, field in enumerate(fields):
        resources().check()
        value = row.pop(f"f{at}")
        if value is None:
            columns[field] = field.joined([])
        elif field.dtype == "T":
            compact = Texts.split(
                value, row["count"], field.separator.encode(), _NULL_TEXT.encode()
            )
            columns[field] = field.coder(compact) if field.coder else compact
            text_bytes += len(value) + (0 if field.coder else 16 * len(compact))
        elif field.dtype == "O":
            value = from_bytes(value)
            columns[field] = texts = _split(value)
            if value.isascii():
                text_bytes += len(value) + (_EMPTY_TEXT - len(_SEPARATOR)) * len(texts)
            else:
                text_bytes += sum(map(sys.getsizeof, texts.tolist())) + 16 * len(texts)
        elif field.dtype == "V16":
            columns[field] = np.frombuffer(value, field.dtype).copy()
            text_bytes += len(value)
        elif field.dtype == "u1":
            columns[field] = np.frombuffer(value, field.arrives_as)
        else:
            columns[field] = db.unpacked(value, field.dtype)
    return columns, text_bytes


def batches(columns: Sequence[Values | Texts], most_bytes: int) -> Iterator[slice]:
    """Cut rows into stretches that each take about `most_bytes` as they cross."""
    count, fixed = len(columns[0]), 12 * len(columns)
    texts = [column for column in columns if isinstance(column, Texts) or column.dtype == object]
    # A vector crosses as float8, which is up to four times its own bytes.
    fixed += sum(4 * c.itemsize for c in columns if isinstance(c, np.ndarray) and c.itemsize > 8)
    step = max(1, most_bytes // fixed)
    for lo in range(0, count, step):
        hi = min(lo + step, count)
        if not texts:
            yield slice(lo, hi)
            continue
        totals = np.cumsum(fixed + np.sum([_sizes(column[lo:hi]) for column in texts], axis=0))
        cuts = (lo + 1 + np.flatnonzero(np.diff(totals // most_bytes))).tolist()
        yield from map(slice, [lo, *cuts], [*cuts, hi])


def _sizes(texts: Values | Texts) -> Values:
    if isinstance(texts, Texts):
        return texts.lengths
    # A letter is up to four bytes, and usually one. A NULL has no length.
    return 2 * np.fromiter(map(length_hint, texts.tolist()), np.int64)


def batch_bytes() -> int:
    """The size of a batch that goes to SQL. It is copied several times on its way."""
    return min(16 << 20, resources().max_memory // 64)


def _split(joined: str) -> Values:
    pieces = joined.split(_SEPARATOR)
    texts = np.fromiter(pieces, object, len(pieces))
    if _NULL_TEXT in joined:
        texts[texts == _NULL_TEXT] = None
    return texts


def unnested(
    columns: Mapping[str, Values | Texts | Runs], in_server: bool = False
) -> tuple[str, list[Any]]:
    """A subquery with these columns, and its parameters, from $1.

    A run of bytes becomes a bytea, and one of floats an array. Runs and texts are sent joined. In
    older minor versions, PL/Python keeps a copy of each text or array parameter until the whole
    call ends, which would pass the limit. `in_server`, each array is sent as its image, since
    PostgreSQL takes eight times as long to slice it out of a longer one.
    """
    items: list[str] = []
    shown = dict(zip(columns, columns, strict=True))
    parameters: list[Any] = []

    def sent(value: Any) -> str:
        parameters.append(value)
        return f"${len(parameters)}"

    def each(numbers: Values) -> str:
        return f"unnest(pglof.unpack({sent(numbers)}))"

    for name, values in columns.items():
        if isinstance(values, Runs):
            if in_server and values.values.dtype.kind == "f":
                values = images(values)
                array = f"pglof.unpack(nullif({name}, '')::pglof.packed_float8)"
                shown[name] = f"coalesce({array}, '{{}}') AS {name}"
            first, last = 1 + values.bounds[:-1], values.bounds[1:]
            if values.values.dtype.kind == "f":
                # The subquery has the array unpacked once, and not for each row.
                item = f"(SELECT pglof.unpack({sent(values.values)}))[{each(first)}:{each(last)}]"
            else:
                data = sent(values.values.tobytes())
                item = f"substr({data}::bytea, {each(first)}::int, {each(values.sizes)}::int)"
        elif isinstance(values, Texts) or values.dtype == object:
            texts = values if isinstance(values, Texts) else Texts.of(values.tolist())
            # A single empty text would split into none, so a spare text goes first, to be dropped.
            spare = _SEPARATOR.encode() if len(texts) else b""
            joined = sent(spare + texts.joined(_SEPARATOR.encode(), _NULL_TEXT.encode()))
            split = f"string_to_array(pglof.as_text({joined}), '{_SEPARATOR}', '{_NULL_TEXT}')"
            item = f"unnest(({split})[2:])"
        else:
            item = each(values.astype("f8" if values.dtype.kind == "f" else "i8", copy=False))
        items.append(f"{item} AS {name}")
    return f"(SELECT {', '.join(shown.values())} FROM (SELECT {', '.join(items)}) AS u)", parameters


def as_runs(blobs: Sequence[bytes]) -> Runs:
    sizes = np.array([len(blob) for blob in blobs], np.int64)
    return Runs(np.frombuffer(b"".join(blobs), np.uint8), sizes)
