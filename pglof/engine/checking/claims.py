"""Turn a region column's values into claims: numbers that are equal where the regions are."""

from __future__ import annotations

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.indexing import spans, stacked, taken
from pglof.engine.runtime.kernels import Ints, kernel
from pglof.engine.search.locations import find_locations
from pglof.spec.utf8 import as_bytes, from_bytes

# The claim of a row whose region column is NULL or empty.
NO_CLAIM = 0
# White space, accents and light punctuation, so that "St. Étienne " is "st-etienne".
_IGNORED = re.compile(r"[\s\u0300-\u036f\u200b\ufeff.'\u2019-]+")


class Vocabulary:
    """The values that one region column has been seen to hold."""

    def __init__(self) -> None:
        # For each spelling in each piece read: its claim, its number of rows, and itself.
        self._seen: list[tuple[Ints, Ints, np.ndarray]] = []

    def claims(self, joined: str, separator: str) -> Ints:
        """The claim of each of the joined values. Only the distinct ones become Python strings."""
        data, ending = _as_array(joined + separator), _as_array(separator)
        most = len(data) // len(ending)
        starts, hashes = np.zeros(most + 1, np.int64), np.empty((most, 1))
        count = _hash_each(data, ending, starts, hashes)
        found = find_locations(hashes[:count], np.zeros(count, np.int32))

        # Each distinct value is cut out with one more byte, which becomes a NUL. No text holds one.
        firsts = starts[found.first_row]
        lengths = starts[found.first_row + 1] - firsts - len(ending) + 1
        letters = data[spans(firsts, lengths)]
        letters[np.cumsum(lengths) - 1] = 0
        distinct = from_bytes(letters[:-1].tobytes())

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


def _as_array(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(as_bytes(text), np.uint8)


@kernel
def _hash_each(
    data: NDArray[np.uint8], ending: NDArray[np.uint8], starts: Ints, hashes: NDArray[np.float64]
) -> int:
    """Note where each text starts, with 53 bits of its FNV-1a hash. Returns how many there are."""
    count = at = 0
    code = fresh = np.uint64(0xCBF29CE484222325)
    while at < len(data):
        same = 0
        while same < len(ending) and data[at + same] == ending[same]:
            same += 1
        if same == len(ending):
            at += same
            hashes[count, 0] = code & np.uint64((1 << 53) - 1)
            count += 1
            starts[count], code = at, fresh
        else:
            code = (code ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
            at += 1
    return count
