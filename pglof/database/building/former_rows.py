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
from pglof.engine.runtime.runs import Runs, numbered
from pglof.engine.search.locations import digests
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
    resources().plan(total * _MATCHING_BYTES, _COMPARING)
    old, new = list(map(_comparable, old)), list(map(_comparable, new))
    hashes, kinds = numbered(Runs(np.append(_hashes(old), _hashes(new)), np.array([total])))
    # A stored row of each kind, or -1.
    samples = np.full(len(hashes.values), -1)
    samples[kinds[:count]] = np.arange(count)
    # Hashes can agree by chance, and damage can put equal rows at two addresses.
    fellows, partners = taken(samples, kinds[:count]), taken(samples, kinds[count:])
    repeats, matched = np.flatnonzero(fellows != np.arange(count)), np.flatnonzero(partners >= 0)
    fellows, partners = fellows[repeats], partners[matched]
    if (
        addresses.min() < NOWHERE
        or not all(_equal(a, fellows, a, repeats) for a in (addresses, *old))
        or not all(_equal(a, partners, b, matched) for a, b in zip(old, new, strict=True))
    ):
        return None
    return FormerRows(kinds[:count], kinds[count:], taken(np.append(addresses, _ABSENT), samples))


def _comparable(column: Values | Texts) -> Values | Texts:
    if isinstance(column, Texts) or column.dtype.kind not in "OV":
        return column
    if column.dtype == object:
        return Texts.of(column.tolist())
    # The bytes of vectors are hashed and compared as those of texts are.
    lengths = np.full(len(column), column.itemsize)
    return Texts(column.view(np.uint8), np.arange(len(column)) * column.itemsize, lengths)


def _hashes(columns: Sequence[Values | Texts]) -> Ints:
    hashes, no_groups = np.zeros(len(columns[0]), np.int64), np.zeros(len(columns[0]), np.int32)
    for column in columns:
        if isinstance(column, Texts):
            # The length tells a NULL from the empty text.
            hashes ^= column.hashes().view(np.int64) + column.lengths
        else:
            hashes ^= column.view(np.int64)
        hashes = digests(hashes.view(np.float64)[:, None], no_groups)
    return hashes


def _equal(a: Values | Texts, of_a: Ints, b: Values | Texts, of_b: Ints) -> bool:
    """Whether these rows of one column are, to the bit, those of the other."""
    if isinstance(a, Texts) and isinstance(b, Texts):
        return a[of_a].equals(b[of_b])
    assert not (isinstance(a, Texts) or isinstance(b, Texts))
    return np.array_equal(taken(a.view(np.int64), of_a), taken(b.view(np.int64), of_b))
