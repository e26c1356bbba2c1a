"""Compare a source's rows with the stored ones, so that a rebuild writes only those that differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pglof.database.stored.generation import Generation
from pglof.database.stored.stored_columns import stored_fields
from pglof.database.wire.fields import Field, Values
from pglof.database.wire.reading import Reader, TooLargeError
from pglof.engine.runtime.indexing import distinct, places_in, taken
from pglof.engine.runtime.kernels import Index, Ints
from pglof.engine.runtime.resources import MemoryLimitError, released, resources
from pglof.engine.search.locations import find_locations
from pglof.engine.texts.column import Texts
from pglof.engine.tiles.addresses import NOWHERE

_COMPARING = "comparing the rows with the stored ones"
# A row's share of the hash table, and of the arrays that say what it matches.
_MATCHING_BYTES = 80
# No row is at this address, which stands for that of a row that is not there.
_ABSENT = NOWHERE - 1


class FormerRows(NamedTuple):
    """Rows are of one kind if they are equal in every stored column."""

    old: Index  # The kind of each stored row.
    new: Index  # The kind of each source row.
    kind_addresses: Ints  # Where the stored rows of each kind are.

    @property
    def addresses(self) -> Ints:
        """The stored address of each source row. It is negative where there is none."""
        return taken(self.kind_addresses, self.new)

    def differences(self, addresses: Ints) -> tuple[Ints, Ints]:
        """For the source's rows to be at these addresses: those to empty, and the rows to write."""
        count, former = len(self.kind_addresses), self.addresses
        is_wrong = np.bincount(self.old, minlength=count) != np.bincount(self.new, minlength=count)
        is_wrong[self.new[former != addresses]] = True
        emptied = distinct(self.kind_addresses[is_wrong & (self.kind_addresses != _ABSENT)])
        return emptied, np.flatnonzero((former == _ABSENT) | (places_in(emptied, former) >= 0))


def former_rows(stored: Generation, columns: Sequence[Values | Texts]) -> FormerRows | None:
    """`columns` are the source's `stored_fields`. None if it is no use keeping what is stored."""
    try:
        with released():
            addresses, *old = _read(stored, 2 * len(columns[0]) + 1000)
            found = _compared(addresses, old, columns) if len(addresses) else None
        resources().plan(32 * len(columns[0]), _COMPARING)
    except (MemoryLimitError, TooLargeError):
        return None
    return found


def _read(stored: Generation, most: int) -> list[Values]:
    """The address and the fields of each stored row. Raises TooLargeError past `most` of them."""
    fields = [Field("r.address", "i8"), *stored_fields(stored.source, "r")]
    reader, origin = Reader(stored.db, fields), f"{stored.table('rows')} AS r"

    def check(count: int, text_bytes: int) -> None:
        resources().require(2 * (count * reader.number_bytes + text_bytes), _COMPARING)

    at_once = min(most, reader.most_at_once(0))
    try:
        found = reader.at_once(origin, at_once, reader.longest_at_once(at_once))
    except TooLargeError as error:
        if error.count > most:
            raise
        found = reader.in_pieces(origin, check)
    resources().plan(found.count * reader.number_bytes + 2 * found.text_bytes, _COMPARING)
    return [found.values[field] for field in fields]


def _compared(
    addresses: Ints, old: Sequence[Values | Texts], new: Sequence[Values | Texts]
) -> FormerRows | None:
    count, total = len(addresses), len(addresses) + len(new[0])
    resources().plan(total * (32 * len(new) + _MATCHING_BYTES), _COMPARING)
    pairs = [(_comparable(a), _comparable(b)) for a, b in zip(old, new, strict=True)]
    words = np.empty((total, len(pairs)), np.int64)
    for at, pair in enumerate(pairs):
        words[:count, at], words[count:, at] = map(_words, pair)
    kinds, firsts, _ = find_locations(words.view(np.float64), np.zeros(total, np.int32))
    # Stored rows come first, so a kind has one if its first row is one.
    kind_addresses = np.append(addresses.clip(NOWHERE), _ABSENT)[firsts.clip(max=count)]
    if (taken(kind_addresses, kinds[:count]) != addresses).any():
        return None
    # Texts were compared by their hashes, which can agree by chance.
    for a, b in pairs:
        if isinstance(a, Texts) and isinstance(b, Texts):
            partners = firsts[kinds[count:]]
            matched = np.flatnonzero(partners < count)
            if not (a.equals(a[firsts[kinds[:count]]]) and b[matched].equals(a[partners[matched]])):
                return None
    return FormerRows(kinds[:count], kinds[count:], kind_addresses)


def _comparable(column: Values | Texts) -> Values | Texts:
    is_strings = not isinstance(column, Texts) and column.dtype == object
    return Texts.of(column.tolist()) if is_strings else column


def _words(column: Values | Texts) -> Ints:
    if isinstance(column, Texts):
        return column.hashes().view(np.int64) + column.lengths
    return column.view(np.int64)
