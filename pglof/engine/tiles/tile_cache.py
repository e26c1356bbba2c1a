"""A cache of stored tiles, which reads them on first use and keeps track of changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.damage import DamagedError, check_groups
from pglof.engine.runtime.indexing import cut, distinct, places_in, taken
from pglof.engine.runtime.kernels import Index, Ints, Mask
from pglof.engine.runtime.resources import released, resources
from pglof.engine.runtime.runs import Runs, Stretches, fill, picked, sums
from pglof.engine.scoring.baseline import Fitted
from pglof.engine.tiles.addresses import MOST_SLOTS, SLOT_BITS, SLOT_MASK, Window, tiles_of
from pglof.engine.tiles.directory import ENCLOSED, Directory, make_entries
from pglof.engine.tiles.parts import OF_ENTRIES, Form, Part, Sheet
from pglof.engine.tiles.shelves import Shelves

# Gives these columns of these tiles, in their order.
Reader = Callable[[Ints, list[str]], Sheet]
_READING, _CHANGING = "reading the tiles", "changing the tiles"
# Larger pieces gain nothing, and a cancel would wait for NumPy to finish with them.
_LARGEST_PIECE = 1 << 30
# A batch is copied several times as it is read. At this size it stays in the processor's cache.
_LARGEST_BATCH = 2 << 20


class Tiles:
    """The tiles of some groups. Tile ids given to its methods are sorted and distinct.

    The cached parts count against the memory limit. Any `load` may evict the unchanged parts of
    other tiles. A method that returns arrays leaves their bytes planned in the memory budget.
    """

    def __init__(self, fitted: Fitted, directory: Directory, read: Reader) -> None:
        self._budget, self._bytes = resources(), 0
        fitted.space.check()
        if (fitted.norms < 0).any():
            raise DamagedError
        self.fitted, self.settings, self.directory = fitted, fitted.settings, directory
        self.form = Form(directory.dimensions, self.settings.ks)
        # Reading a few tiles costs much the same whatever is read. So these parts then come along.
        self.usual_parts: Sequence[Part] = ()
        self.dropped = np.empty(0, np.int64)
        self._read, self._shelves = read, Shelves(self.form)
        self._spare = 0  # The bytes that were read since the last eviction.
        self._count_memory()

    def __del__(self) -> None:
        self._budget.held -= self._bytes

    def window(self, tiles: Ints, *parts: Part) -> Window:
        """These tiles' slots and groups. Any `parts` of them are loaded too."""
        if parts:
            self.load(tiles, *parts)
        elif len(unknown := tiles[self._shelves.places(tiles) < 0]):
            for some in cut(unknown, np.full(len(unknown), 8 * MOST_SLOTS), self._budget.share):
                self.load(some, Part.COPIES)
        return self._shelves.known.at(self._shelves.places(tiles))

    def pieces(self, tiles: Ints, each: int) -> list[Ints]:
        """Cut tiles into pieces that each fit in memory, at `each` bytes for a slot."""
        room = min(max(self._budget.room // 2, 1), _LARGEST_PIECE)
        if each * MOST_SLOTS * len(tiles) <= room:
            return [tiles]
        return cut(tiles, each * self.window(tiles).slots, room)

    def load(self, tiles: Ints, *parts: Part) -> None:
        """Make sure that these parts of the tiles are cached, reading any that are not."""
        lacks = self._shelves.lacks(tiles, parts)
        if not np.count_nonzero(lacks):
            return
        wanted = [parts[at] for at in np.flatnonzero(lacks.any(axis=1))]
        absent = tiles[lacks.any(axis=0)]
        if len(absent) * self.form.slot_bytes(self.usual_parts) * MOST_SLOTS <= self._batch_bytes:
            wanted = list(dict.fromkeys([*self.usual_parts, *wanted]))
        each = self.form.slot_bytes(wanted) * MOST_SLOTS
        if self._spare and self._spare + each * len(absent) // 2 > self._budget.share:
            self._shelves.let_go(tiles)
            self._spare = 0
            self._count_memory()
        done = 0
        while done < len(absent):
            count = max(1, self._batch_bytes // each)
            if Part.ENTRIES in wanted:
                # Ties can make lists much longer than expected, so the first batches are small.
                count = min(count, max(4 * done, 32))
            batch = absent[done : done + count]
            each = max(each if done else 1, self._read_batch(batch, wanted) // len(batch))
            done += count

    def held(self, tiles: Ints, part: Part) -> Stretches:
        """One part of tiles that have just been loaded, where it lies."""
        return self._shelves.held(part, self._shelves.places(tiles))

    def runs(self, tiles: Ints, part: Part) -> Runs:
        """A copy of what is `held`."""
        held = self.held(tiles, part)
        # The extra word for each value is for what callers derive, such as addresses and masks.
        each = held.values.itemsize if part in OF_ENTRIES else 8 + self.form.slot_bytes([part])
        self._budget.plan(each * int(held.sizes.sum()), _READING)
        return picked(*held)

    def joined(self, tiles: Ints, *parts: Part) -> list[NDArray[Any]]:
        """For each part, its values for every slot of the tiles."""
        self.load(tiles, *parts)
        return [self.runs(tiles, part).values for part in parts]

    def splice(
        self, tiles: Ints, part: Part, pieces: Ints, firsts: Ints, counts: Ints, new: NDArray[Any]
    ) -> None:
        """Put a part of tiles that have just been loaded together anew, each from some `pieces`.

        A piece starts at `firsts` among its tile's values, or if that is negative, at -1 minus that
        among the `new` ones.
        """
        shelves, places = self._shelves, self._shelves.places(tiles)
        starts = np.where(firsts < 0, firsts, shelves.starts[part, places].repeat(pieces) + firsts)
        room = shelves.make_room(part, places, sums(counts, pieces))
        fill(Runs(room, counts), starts, shelves.values[part], new)
        shelves.is_changed[part, places] = True
        self._count_memory()

    def gather(self, addresses: Ints, *parts: Part) -> list[NDArray[Any]]:
        """Read parts at addresses in any order, however many tiles they lie in."""
        each = self.form.slot_bytes(parts)
        self._budget.plan(each * len(addresses), _READING)
        with released():
            # An address's position, and the temporary arrays that compute it, take five words.
            self._budget.plan(40 * len(addresses), _READING)
            pieces = self.pieces(tiles_of(addresses), 4 * each)
            if len(pieces) == 1:
                return self._values_at(pieces[0], addresses, parts)
            self._budget.plan(each * len(addresses), _READING)
            found = [self.form.blank(part, len(addresses)) for part in parts]
            for piece in pieces:
                first, last = piece[[0, -1]] << SLOT_BITS
                inside = (first <= addresses) & (addresses <= last + SLOT_MASK)
                some = self._values_at(piece, addresses[inside], parts)
                for values, more in zip(found, some, strict=True):
                    values[inside] = more
        return found

    def get(self, part: Part, addresses: Ints) -> NDArray[Any]:
        return self.gather(addresses, part)[0]

    def groups_at(self, addresses: Ints) -> Index:
        """The group of each address, which must have been read before."""
        return self._shelves.known.tile_groups[self._shelves.find(addresses)[0]]

    @released()
    def put(self, addresses: Ints, values: dict[Part, NDArray[Any]]) -> dict[Part, Mask]:
        """Store values at distinct addresses. Gives the masks of those whose bits have changed."""
        self._budget.plan((2 * self.form.slot_bytes(values) + 40) * len(addresses), _CHANGING)
        self.load(tiles_of(addresses), *values)
        shelves, masks = self._shelves, {}
        places, slots = shelves.find(addresses)
        for part, new in values.items():
            positions = shelves.starts[part, places] + slots
            unequal = taken(shelves.values[part], positions).view(np.int64) != new.view(np.int64)
            masks[part] = differs = unequal if unequal.ndim == 1 else unequal.any(axis=1)
            shelves.values[part][positions] = new
            shelves.is_changed[part, places[differs]] = True
        return masks

    def replace(self, tiles: Ints, part: Part, runs: Runs) -> None:
        """Give known tiles a new value of a whole part."""
        places = self._shelves.places(tiles)
        self._budget.require(runs.values.nbytes, _CHANGING, at_least=True)
        self._shelves.keep(part, places, runs)
        self._shelves.is_changed[part, places] = True
        self._count_memory()

    def begin(self, tiles: Ints, *parts: Part) -> None:
        """Make blank parts for tiles that do not have them yet."""
        slots = self.window(tiles).slots
        for part in parts:
            self.replace(tiles, part, self.form.blank_tiles(part, slots))

    def create(self, window: Window) -> None:
        """Make blank tiles. The caller must fill them, and then call `relist`."""
        if (self._shelves.places(window.tiles) >= 0).any():
            raise DamagedError
        self._shelves.learn(*window)
        self.begin(window.tiles, *self.form.parts)

    @released()
    def grow(self, tiles: Ints, slots: Ints) -> None:
        """Add blank slots to those of the tiles that have fewer."""
        had = self.window(tiles, *self.form.parts).slots
        tiles, had, slots = (column[had < slots] for column in (tiles, had, slots))
        # A tile is then two pieces: what it had, and the blanks.
        firsts, counts = np.tile([0, -1], len(tiles)), np.column_stack([had, slots - had]).ravel()
        pieces = np.full(len(tiles), 2)
        for part in self.form.parts if len(tiles) else ():
            if part not in OF_ENTRIES:
                self.splice(tiles, part, pieces, firsts, counts, self.form.blank(part, MOST_SLOTS))
        self._shelves.known.slots[self._shelves.places(tiles)] = slots

    @released()
    def relist(self, tiles: Ints) -> None:
        """Bring these tiles' directory entries up to date, and drop those that are empty."""
        window = self.window(tiles, *ENCLOSED)
        entries = make_entries(window, *(self.held(tiles, part) for part in ENCLOSED))
        self.directory.update(tiles, entries)
        self.dropped = distinct(self.dropped, tiles[places_in(entries.ids, tiles) < 0])

    def changes(self, columns: Sequence[str], most_bytes: int) -> Iterator[Sheet]:
        """Those of the columns that have changed, in batches of tiles."""
        shelves, form = self._shelves, self.form
        parts = [
            part
            for part in form.parts
            if form.columns([part])[0] in columns and shelves.is_changed[part].any()
        ]
        changed = shelves.known.tiles[shelves.is_changed[parts].any(axis=0)]
        changed = changed[places_in(self.dropped, changed) < 0]
        if not len(changed):
            return
        # Ties can make lists far longer than k, so the real sizes count where they are known.
        places = shelves.places(changed)
        usual = form.slot_bytes(parts) * shelves.known.slots[places]
        real = sum(shelves.values[part].itemsize * shelves.sizes[part, places] for part in parts)
        weights = np.maximum(usual, real)
        for tiles in cut(changed, weights, most_bytes):
            with released():
                groups = self.window(tiles, *parts).tile_groups
                encoded = form.encoded({part: self.runs(tiles, part) for part in parts})
            yield Sheet(tiles, groups, encoded)

    @property
    def _batch_bytes(self) -> int:
        return min(self._budget.share // 4, _LARGEST_BATCH)

    def _values_at(self, tiles: Ints, addresses: Ints, parts: Sequence[Part]) -> list[NDArray[Any]]:
        self.load(tiles, *parts)
        shelves = self._shelves
        places, slots = shelves.find(addresses)
        return [taken(shelves.values[p], shelves.starts[p].take(places) + slots) for p in parts]

    def _read_batch(self, tiles: Ints, parts: list[Part]) -> int:
        """Gives the bytes that the parts of these tiles take."""
        if set(parts) & set(OF_ENTRIES):
            parts = list(dict.fromkeys([*self.form.lists, *parts]))
        sheet = self._read(tiles, self.form.columns(parts))
        if not np.array_equal(sheet.tiles, tiles):
            raise DamagedError
        check_groups(sheet.groups, len(self.fitted.cutoffs))
        found, shelves = self.form.decoded(sheet.columns, parts), self._shelves
        size = sum(runs.values.nbytes for runs in found.values())
        self._budget.require(2 * size, _READING, at_least=True)
        places = shelves.learn(tiles, found[parts[0]].sizes, sheet.groups)
        for part, runs in found.items():
            # What is held already may have been changed, and so stays.
            lacks = shelves.starts[part, places] < 0
            if np.count_nonzero(lacks) < len(lacks):
                runs = picked(runs.values, runs.bounds[:-1][lacks], runs.sizes[lacks])
            if part not in OF_ENTRIES and np.count_nonzero(
                runs.sizes - shelves.known.slots[places[lacks]]
            ):
                raise DamagedError
            shelves.keep(part, places[lacks], runs)
        self._spare += size
        self._count_memory()
        return size

    def _count_memory(self) -> None:
        fitted = sum(array.nbytes for array in self.fitted.space)
        gained = self._shelves.nbytes + self.directory.nbytes + fitted - self._bytes
        self._bytes += gained
        self._budget.held += gained
        self._budget.require(0, _READING, at_least=True)
