"""Pack the entries of tiles' k-NN lists, and unpack those of some lists."""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Index, Ints, kernel
from pglof.engine.runtime.runs import Runs, Stretches, numbered
from pglof.engine.tiles.packing import number, packed
from pglof.engine.tiles.parts import Part


def packed_entries(entries: Runs, addresses: Ints | None = None) -> dict[Part, Runs]:
    """Each tile has a run of entries. They are addresses, or else places among `addresses`."""
    names, places = numbered(entries)
    if addresses is not None:
        names = Runs(addresses.take(names.values), names.sizes)
    return {Part.NAMES: packed(names), Part.ENTRIES: packed(Runs(places, entries.sizes))}


def unpacked_entries(
    names: Stretches, entries: Stretches, counts: Ints, firsts: Ints, lengths: Ints
) -> tuple[Index, Ints]:
    """Some lists' entries end to end, as places among the addresses that are given with them.

    Of each tile, `counts` lists are wanted. `firsts` has their starts among its entries.
    """
    index = np.empty(lengths.sum(), np.int32)
    addresses = np.empty(1 + min(len(index), names.sizes.sum()), np.int64)
    known = np.empty(names.sizes.max(initial=0), np.int32)
    count = _unpack(names, entries, offsets(counts), firsts, lengths, known, index, addresses)
    if count < 0:
        raise DamagedError
    return index, addresses[:count]


@kernel
def _unpack(
    names: Stretches,
    entries: Stretches,
    bounds: Ints,
    firsts: Ints,
    lengths: Ints,
    known: Index,
    index: Index,
    addresses: Ints,
) -> int:
    """Gives the number of addresses, or -1 if a list or an entry points outside its tile.

    `known` has the index of each of a tile's names, or -1 until an entry has it.
    """
    count = written = 0
    for tile in range(len(bounds) - 1):
        its_names = names.values[names.starts[tile] :]
        its_entries = entries.values[entries.starts[tile] :]
        name_count = (names.sizes[tile] - 1) // its_names[0]
        entry_count = (entries.sizes[tile] - 1) // its_entries[0]
        for place in range(name_count):
            known[place] = -1
        earlier = count
        for each in range(bounds[tile], bounds[tile + 1]):
            if firsts[each] + lengths[each] > entry_count:
                return -1
            for entry in range(firsts[each], firsts[each] + lengths[each]):
                place = number(its_entries, entry)
                if place >= name_count:
                    return -1
                had = known[np.uint64(place)]
                index[np.uint64(written)] = known[np.uint64(place)] = count if had < 0 else had
                addresses[np.uint64(count)] = place
                count += had < 0
                written += 1
        for at in range(earlier, count):
            addresses[at] = number(its_names, addresses[at])
    return count
