"""A column of texts in one buffer. As Python strings, a million cost more than scoring them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pglof.engine.runtime.indexing import offsets, taken
from pglof.engine.runtime.kernels import Bytes, Floats, Index, Ints, kernel, step
from pglof.engine.runtime.threads import in_parallel, rows_at_once
from pglof.engine.search.locations import Locations, find_locations
from pglof.spec.utf8 import as_bytes, from_bytes

# The length of a NULL.
NULL = -1


def as_array(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)


class Texts:
    """Each text is a stretch of `data`, in UTF-8. None of them holds a NUL."""

    def __init__(self, data: Bytes, starts: Ints, lengths: Ints) -> None:
        self.data, self.starts, self.lengths = data.view(), starts, lengths
        # An array over bytes is read-only. If others were not, kernels would be compiled twice.
        self.data.flags.writeable = False

    @classmethod
    def split(cls, joined: bytes, count: int, separator: bytes, null: bytes = b"") -> Texts:
        """`count` texts. `null`, unless it is empty, stands for NULL."""
        texts = cls(as_array(joined), np.zeros(count, np.int64), np.zeros(count, np.int64))
        _split(texts.data, as_array(separator), as_array(null), texts.starts, texts.lengths)
        return texts

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Texts:
        if not texts:
            return cls(as_array(b""), np.empty(0, np.int64), np.empty(0, np.int64))
        joined = "\0".join([text.replace("\0", "") if text else "" for text in texts])
        result = cls.split(as_bytes(joined), len(texts), b"\0")
        empty = np.flatnonzero(result.lengths == 0).tolist()
        result.lengths[[at for at in empty if texts[at] is None]] = NULL
        return result

    @classmethod
    def concatenated(cls, pieces: Sequence[Texts]) -> Texts:
        pieces = [cls.of([]), *pieces]
        shifts = offsets(np.array([len(piece.data) for piece in pieces]))
        return cls(
            np.concatenate([piece.data for piece in pieces]),
            np.concatenate([piece.starts + at for piece, at in zip(pieces, shifts, strict=False)]),
            np.concatenate([piece.lengths for piece in pieces]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> Texts:
        """Some of the texts, by a slice or by their places. No letter is copied."""
        if isinstance(rows, slice):
            return Texts(self.data, self.starts[rows], self.lengths[rows])
        return Texts(self.data, taken(self.starts, rows), taken(self.lengths, rows))

    def joined(self, separator: bytes, null: bytes = b"") -> bytes:
        sizes = np.where(self.lengths == NULL, len(null), self.lengths)
        result = np.empty(int(sizes.sum()) + len(separator) * len(self), np.uint8)
        _join(self.data, self.starts, self.lengths, as_array(separator), as_array(null), result)
        return result[: len(result) - len(separator)].tobytes()

    def tolist(self) -> list[Any]:
        """Strings, with None for NULL."""
        texts: list[Any] = from_bytes(self.joined(b"\0")).split("\0") if len(self) else []
        for at in np.flatnonzero(self.lengths == NULL).tolist():
            texts[at] = None
        return texts

    def equals(self, other: Texts) -> bool:
        is_as_long = np.array_equal(self.lengths, other.lengths)
        return is_as_long and self.joined(b"") == other.joined(b"")

    def hashes(self) -> Floats:
        """53 bits for each text. A NULL has those of the empty text."""
        result = np.empty(len(self))
        in_parallel(
            partial(_hash, self.data, self.starts, self.lengths, result),
            len(self),
            rows_at_once(len(self.data) // max(8 * len(self), 1)),
        )
        return result

    def distinct(self) -> Locations:
        """Number the distinct texts, as `find_locations` does points."""
        everyone: Index = np.zeros(len(self), np.int32)
        return find_locations(self.hashes().reshape(-1, 1), everyone)


@step
def _holds(data: Bytes, at: int, wanted: Bytes) -> bool:
    """Whether `wanted` stands in the data at this place."""
    same = 0
    while same < len(wanted) and at + same < len(data) and data[at + same] == wanted[same]:
        same += 1
    return same == len(wanted)


@kernel
def _split(data: Bytes, separator: Bytes, null: Bytes, starts: Ints, lengths: Ints) -> None:
    at, lead = 0, separator[0]
    for row in range(len(starts)):
        start = at = min(at, len(data))
        while at < len(data) and not (data[np.uint64(at)] == lead and _holds(data, at, separator)):
            at += 1
        is_null = 0 < len(null) == at - start and _holds(data, start, null)
        starts[row], lengths[row] = start, NULL if is_null else at - start
        at += len(separator)


@step
def copy(source: Bytes, start: int, length: int, target: Bytes, at: int) -> int:
    """Copy bytes to a place in the target. Returns the place after them."""
    for each in range(length):
        target[np.uint64(at + each)] = source[np.uint64(start + each)]
    return at + length


@kernel
def _join(
    data: Bytes, starts: Ints, lengths: Ints, separator: Bytes, null: Bytes, result: Bytes
) -> None:
    at = 0
    for row in range(len(starts)):
        if lengths[row] == NULL:
            at = copy(null, 0, len(null), result, at)
        else:
            at = copy(data, starts[row], lengths[row], result, at)
        at = copy(separator, 0, len(separator), result, at)


@kernel
def _hash(data: Bytes, starts: Ints, lengths: Ints, result: Floats, lo: int, hi: int) -> None:
    """The hash is FNV-1a."""
    for row in range(lo, hi):
        code = np.uint64(0xCBF29CE484222325)
        for at in range(starts[row], starts[row] + lengths[row]):
            code = (code ^ np.uint64(data[np.uint64(at)])) * np.uint64(0x100000001B3)
        result[row] = code & np.uint64((1 << 53) - 1)
