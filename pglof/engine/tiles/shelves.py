"""Hold parts of many tiles in memory, with one array for each part and no object for a tile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import offsets, places_in
from pglof.engine.runtime.kernels import Index, Ints, Mask, kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.runs import Runs, Stretches, picked
from pglof.engine.tiles.addresses import SLOT_BITS, SLOT_MASK, Window
from pglof.engine.tiles.parts import Form, Part

# The memory that a known tile takes, apart from its values.
_TILE_BYTES = 20 + 17 * len(Part)
_GROWTH = 48


class Shelves:
    """A tile is named by its place in `known`, which changes whenever tiles are learnt."""

    def __init__(self, form: Form) -> None:
        self.known = Window(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int32))
        self.values = {part: form.blank(part, 0) for part in form.parts}
        self._used = dict.fromkeys(form.parts, 0)  # The rest of each array is room to grow.
        # These have a row for each part, and a column for each known tile. A start of -1 means
        # that the part is not held.
        self.starts = np.empty((len(Part), 0), np.int64)
        self.sizes = np.empty((len(Part), 0), np.int64)
        self.is_changed = np.empty((len(Part), 0), np.bool_)

    @property
    def nbytes(self) -> int:
        held = sum(values.nbytes for values in self.values.values())
        return held + _TILE_BYTES * len(self.known.tiles)

    def places(self, tiles: Ints) -> Ints:
        """-1 for a tile that is not known."""
        return places_in(self.known.tiles, tiles)

    def learn(self, tiles: Ints, slots: Ints, groups: Index) -> Ints:
        """Note those of the tiles that are not known yet. Gives the places of them all."""
        places = self.places(tiles)
        if not len(new := np.flatnonzero(places < 0)):
            return places
        order = np.concatenate([self.known.tiles, tiles[new]]).argsort(kind="stable")

        def joined(old: np.ndarray, more: np.ndarray) -> np.ndarray:
            return np.concatenate([old, more], axis=-1).take(order, axis=-1)

        had, more = self.known, Window(tiles, slots, groups).at(new)
        self.known = Window(
            joined(had.tiles, more.tiles),
            joined(had.slots, more.slots),
            joined(had.tile_groups, more.tile_groups),
        )
        shape = (len(Part), len(new))
        self.starts = joined(self.starts, np.full(shape, -1))
        self.sizes = joined(self.sizes, np.zeros(shape, np.int64))
        self.is_changed = joined(self.is_changed, np.zeros(shape, np.bool_))
        return self.places(tiles)

    def lacks(self, tiles: Ints, parts: Sequence[Part]) -> Mask:
        """For each of the parts and each of the tiles, whether it is not held."""
        lacks = np.empty((len(parts), len(tiles)), np.bool_)
        _find_lacking(self.starts, np.fromiter(parts, np.int64), self.places(tiles), lacks)
        return lacks

    def keep(self, part: Part, places: Ints, runs: Runs) -> None:
        self.make_room(part, places, runs.sizes)[:] = runs.values

    def make_room(self, part: Part, places: Ints, sizes: Ints) -> NDArray[Any]:
        """Give each tile a new run, for the caller to fill. Its old one stays until `let_go`."""
        values, end, bounds = self.values[part], self._used[part], offsets(sizes)
        used = end + int(bounds[-1])
        if used > len(values):
            # Room that is never written takes no real memory, and spares copying the array again.
            each = values.itemsize * math.prod(values.shape[1:])
            count = used + min(_GROWTH * used, resources().share // (2 * each))
            resources().require(each * count, "reading the tiles", at_least=True)
            self.values[part] = np.empty((count, *values.shape[1:]), values.dtype)
            self.values[part][:end] = values[:end]
        self.starts[part, places], self.sizes[part, places] = end + bounds[:-1], sizes
        self._used[part] = used
        return self.values[part][end:used]

    def held(self, part: Part, places: Ints) -> Stretches:
        return Stretches(self.values[part], self.starts[part, places], self.sizes[part, places])

    def find(self, addresses: Ints) -> tuple[Ints, Ints]:
        """The place of each address's tile, which must be known, and its slot."""
        places, slots = self.places(addresses >> SLOT_BITS), addresses & SLOT_MASK
        if np.count_nonzero(slots >= self.known.slots[places]):
            raise DamagedError
        return places, slots

    def let_go(self, kept: Ints) -> None:
        """Free every unchanged part outside these tiles, since those can be read again."""
        is_kept = self.is_changed | (places_in(kept, self.known.tiles) >= 0)
        self.starts[~is_kept] = -1
        for part, values in self.values.items():
            places = np.flatnonzero(self.starts[part] >= 0)
            if self.sizes[part, places].sum() < len(values):
                runs = picked(*self.held(part, places))
                self.values[part], self.starts[part, places] = runs.values, runs.bounds[:-1]
                self._used[part] = len(runs.values)


@kernel
def _find_lacking(starts: Ints, parts: Ints, places: Ints, lacks: Mask) -> None:
    for row in range(len(parts)):
        for at in range(len(places)):
            lacks[row, at] = places[at] < 0 or starts[parts[row], places[at]] < 0
