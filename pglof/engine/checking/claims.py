"""Turn a region column's values into claims: numbers that are equal where the regions are."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from pglof.engine.runtime.indexing import stacked, taken
from pglof.engine.runtime.kernels import Ints
from pglof.engine.texts.column import Texts
from pglof.spec.utf8 import from_bytes

# The claim of a row whose region column is NULL or empty.
NO_CLAIM = 0
# White space, accents and light punctuation, so that "St. Étienne " is "st-etienne".
_IGNORED = re.compile(r"[\s\u0300-\u036f\u200b\ufeff.'\u2019-]+")


class Vocabulary:
    """The values that one region column has been seen to hold."""

    def __init__(self) -> None:
        # For each spelling in each piece read: its claim, its number of rows, and itself.
        self._seen: list[tuple[Ints, Ints, np.ndarray]] = []

    def claims(self, texts: Texts) -> Ints:
        """The claim of each value. Only the distinct ones become Python strings."""
        if not len(texts):
            return np.empty(0, np.int64)
        found = texts.distinct()
        distinct = from_bytes(texts[found.first_row].joined(b"\0"))
        folded = _IGNORED.sub("", unicodedata.normalize("NFKD", distinct).casefold()).split("\0")
        claims = np.array([hash(value) if value else NO_CLAIM for value in folded], np.int64)
        self._seen.append((claims, found.copies.copy(), np.array(distinct.split("\0"), object)))
        return taken(claims, found.of_row)

    def values(self, wanted: Ints) -> np.ndarray:
        """The most usual spelling of each claim."""
        claims, counts, spellings = stacked(self._seen)
        order = np.lexsort((-counts, claims))
        distinct, which = np.unique(wanted, return_inverse=True)
        usual = spellings[order[np.searchsorted(claims[order], distinct)]]
        return np.array(list(map(str.strip, usual.tolist())), object)[which]
