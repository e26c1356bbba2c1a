"""Where a location is stored: in a numbered slot of a tile. Its address is made of both.

A slot whose location has gone holds no copies until it is used again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import distinct, offsets, places_in, spans
from pglof.engine.runtime.kernels import Index, Ints, Mask

SLOT_BITS = 8
MOST_SLOTS = 1 << SLOT_BITS
SLOT_MASK = MOST_SLOTS - 1
LAST_TILE = 2**31 - 1  # A tile's id is stored as an integer.
# The address of every row whose coordinates cannot be used, and of a location that has none yet.
NOWHERE = -1


def tiles_of(addresses: Ints) -> Ints:
    """The sorted ids of the tiles that hold these addresses."""
    return distinct(addresses >> SLOT_BITS)


def rising_order(addresses: Ints) -> Ints:
    """The order that sorts addresses, with equal ones as they came."""
    bits = len(addresses).bit_length()
    if addresses.max(initial=0) >> (62 - bits):
        return addresses.argsort(kind="stable")
    # Sorting numbers is several times quicker than finding their order, so each carries its place.
    carrying = addresses << bits | np.arange(len(addresses))
    carrying.sort()
    return carrying & ((1 << bits) - 1)


class Window(NamedTuple):
    """Some tiles laid end to end, so that each of their slots has a position in one array."""

    tiles: Ints  # Sorted.
    slots: Ints  # How many each tile has.
    tile_groups: Index

    @classmethod
    def around(cls, addresses: Ints, groups: Index) -> Window:
        """The smallest tiles that have these sorted addresses."""
        tiles = addresses >> SLOT_BITS
        last = np.flatnonzero(np.append(tiles[1:] != tiles[:-1], True)[: len(tiles)])
        return cls(tiles[last], (addresses[last] & SLOT_MASK) + 1, groups[last])

    @property
    def bounds(self) -> Ints:
        return offsets(self.slots)

    @property
    def addresses(self) -> Ints:
        return spans(self.tiles << SLOT_BITS, self.slots)

    @property
    def groups(self) -> Index:
        return self.tile_groups.repeat(self.slots)

    def at(self, places: Ints | Mask) -> Window:
        return Window(self.tiles[places], self.slots[places], self.tile_groups[places])

    def positions(self, addresses: Ints) -> Ints:
        """The addresses must be among the window's own."""
        return self.bounds[places_in(self.tiles, addresses >> SLOT_BITS)] + (addresses & SLOT_MASK)
