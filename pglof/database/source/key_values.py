"""The keys of the rows that were read."""

from __future__ import annotations

from typing import Any

import numpy as np

from pglof.database.wire.fields import NULL_INT, NULL_UUID, Values
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Floats, Ints, Mask
from pglof.engine.search.locations import digests
from pglof.engine.texts import printing
from pglof.engine.texts.column import NULL, Texts

_Part = Values | Texts


class Keys:
    """A part for each of the key's columns, as `Key.fields` read it."""

    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return len(self._parts[0])

    def __getitem__(self, rows: slice | np.ndarray) -> Keys:
        if isinstance(rows, slice):
            return Keys([part[rows] for part in self._parts])
        return Keys([p[rows] if isinstance(p, Texts) else taken(p, rows) for p in self._parts])

    @property
    def integers(self) -> Ints | None:
        """The keys, if they are integers."""
        first, *others = self._parts
        return None if others or isinstance(first, Texts) or first.dtype.kind != "i" else first

    def texts(self) -> Texts:
        printed = list(map(_printed, self._parts))
        return printed[0] if len(printed) == 1 else printing.records(printed)

    def tolist(self) -> list[Any]:
        return self.texts().tolist()

    def parts(self) -> list[list[Any]]:
        """The texts of each of the key's columns."""
        return [_printed(part).tolist() for part in self._parts]

    def as_columns(self, prefix: str = "") -> dict[str, _Part]:
        """In a result, an integer key fills the column id, and any other the column key."""
        if self.integers is not None:
            return {f"{prefix}id": self.integers}
        return {f"{prefix}key": self.texts()}

    def places_of(self, text: str) -> Ints:
        texts = self.texts()
        likely = np.flatnonzero(texts.hashes() == Texts.of([text]).hashes())
        return likely[np.array([found == text for found in texts[likely].tolist()], np.bool_)]

    def repeated(self) -> str | None:
        """A key that several rows have. NULL does not count, as it joins to nothing."""
        if self.integers is not None and (self.integers[1:] > self.integers[:-1]).all():
            return None
        words = np.column_stack(list(map(_as_words, self._parts)))
        codes = digests(words, np.zeros(len(words), np.int32))
        known = np.flatnonzero(~np.any([_are_null(part) for part in self._parts], axis=0))
        ordered = np.sort(codes[known])
        # Keys that differ can share a code, so a few of the shared codes are looked into.
        for code in np.unique(ordered[1:][ordered[1:] == ordered[:-1]])[:10]:
            first, second = self[known[codes[known] == code][:2]].tolist()
            if first == second:
                return str(first)
        return None


def _as_words(part: _Part) -> Floats:
    """Bits that are equal where the values are, in the type that `digests` takes."""
    if isinstance(part, Texts):
        return part.hashes()
    return part.view(np.float64).reshape(len(part), part.itemsize // 8)


def _are_null(part: _Part) -> Mask:
    if isinstance(part, Texts):
        return np.asarray(part.lengths == NULL)
    if part.dtype.kind == "i":
        return np.asarray(part == NULL_INT)
    halves, null = part.view(np.int64), np.frombuffer(NULL_UUID, np.int64)
    return np.asarray((halves[::2] == null[0]) & (halves[1::2] == null[1]))


def _printed(part: _Part) -> Texts:
    if isinstance(part, Texts):
        return part
    return (printing.integers if part.dtype.kind == "i" else printing.uuids)(part, _are_null(part))
