"""A cache of stored tiles, which reads them on first use and keeps track of changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import offsets, spans, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import released, resources
from pglof.engine.scoring.baseline import Fitted
from pglof.engine.tiles.directory import OUTLIERS, Directory, entry_width, make_entries
from pglof.engine.tiles.packing import (
    SLOT_BITS,
    SLOT_MASK,
    Named,
    Part,
    decode,
    encode,
    read_lists,
    write_lists,
)

Reader = Callable[[Ints, list[Part]], Iterable[tuple[int, int, bytes]]]
# What a slot holds until its stages are computed.
_BLANK = {Part.POINTS: 0.0, Part.COPIES: 0, Part.RADII: -1.0}
_PARTS = {int(part): part for part in Part}
_READING = "reading the tiles"
# The bytes that Python needs for an array object and its dictionary entry. With small groups, this
# is more than the values take.
_OVERHEAD = 400
_MOST_WINDOWS = 8
# Larger pieces gain nothing, and a cancel would wait for NumPy to finish with them.
_LARGEST_PIECE = 1 << 30


class Window:
    """Some tiles laid end to end, so that each of their addresses has a position in one array."""

    def __init__(self, directory: Directory, tiles: Ints) -> None:
        places = np.searchsorted(directory.ids, tiles)
        if len(tiles) and (
            (places[1:] <= places[:-1]).any()
            or places[-1] == len(directory.ids)
            or (directory.ids[places] != tiles).any()
        ):
            raise DamagedError
        self.tiles, self.slots = tiles, directory.slots[places]
        self.bounds, self.tile_groups = offsets(self.slots), directory.groups[places]
        self.slots_of: dict[int, int] = dict(zip(tiles.tolist(), self.slots.tolist(), strict=True))

    @property
    def addresses(self) -> Ints:
        return spans(self.tiles << SLOT_BITS, self.slots)

    @property
    def groups(self) -> Index:
        return np.repeat(self.tile_groups, self.slots)

    def positions(self, addresses: Ints) -> Ints:
        places = np.searchsorted(self.tiles, addresses >> SLOT_BITS)
        slots = addresses & SLOT_MASK
        if (slots >= self.slots[places]).any():
            raise DamagedError
        return self.bounds[places] + slots


def by_tile(addresses: Ints) -> Iterator[tuple[int, slice, Ints]]:
    """Yield each tile among the sorted addresses, with its slice of them and their slots."""
    tiles, slots = addresses >> SLOT_BITS, addresses & SLOT_MASK
    cuts = [0, *(np.flatnonzero(tiles[1:] != tiles[:-1]) + 1).tolist(), len(tiles)]
    for lo, hi in zip(cuts, cuts[1:] if len(tiles) else [], strict=False):
        yield int(tiles[lo]), slice(lo, hi), slots[lo:hi]


class Tiles:
    """The tiles of some groups. Addresses given to its methods are sorted and distinct.

    The cached parts count against the memory limit. Any `load` may evict the unchanged parts of
    other tiles. A method that returns arrays leaves their bytes planned in the memory budget.
    """

    def __init__(self, fitted: Fitted, directory: Directory, read: Reader) -> None:
        self._budget, self._bytes = resources(), 0
        directory.check(len(fitted.cutoffs))
        fitted.space.check()
        if (fitted.norms < 0).any():
            raise DamagedError
        self.fitted, self.settings, self.directory = fitted, fitted.settings, directory
        self.changed: set[tuple[int, Part]] = set()
        self.dropped: list[int] = []
        self._read = read
        self._held: dict[Part, dict[int, NDArray[Any]]] = {part: {} for part in Part}
        self._spare = 0  # An upper bound on the bytes that eviction could free.
        self._windows: dict[frozenset[int], Window] = {}
        ks = (len(self.settings.ks),)
        self._widths = {Part.POINTS: (directory.dimensions,), Part.K_DISTANCE: ks, Part.LRD: ks}
        self._words = {part: math.prod(self._shape(part, 1)) for part in Part}
        self._words[Part.LISTS] += 2 * self.settings.ks[-1]
        # Allow five times the directory's size, since it is copied as it changes and has two trees
        # of boxes over it.
        self._hold(5 * directory.entries.nbytes + sum(array.nbytes for array in fitted.space))

    def __del__(self) -> None:
        self._budget.held -= self._bytes

    def window(self, addresses: Ints) -> Window:
        """The tiles that hold these addresses, which may come in any order."""
        tiles = addresses >> SLOT_BITS
        runs = np.concatenate([tiles[:1], tiles[1:][tiles[1:] != tiles[:-1]]])
        # A refresh asks for the same few tiles again and again.
        key = frozenset(runs.tolist() if len(runs) < 1000 else np.unique(runs).tolist())
        if key not in self._windows:
            if len(self._windows) == _MOST_WINDOWS:
                self._windows.clear()
            self._windows[key] = Window(self.directory, np.array(sorted(key), np.int64))
        return self._windows[key]

    def pieces(self, window: Window, each: int) -> Iterator[Window]:
        """Cut a window into smaller windows that each fit in memory, at `each` bytes for a slot."""
        room = min(max(self._budget.room // 2, 1), _LARGEST_PIECE)
        overhead = len(Part) * _OVERHEAD
        if each * int(window.bounds[-1]) + overhead * len(window.tiles) <= room:
            return iter([window])
        ends = np.cumsum(each * window.slots + overhead)
        cuts = np.flatnonzero(np.diff(ends // room)) + 1
        return (Window(self.directory, tiles) for tiles in np.split(window.tiles, cuts))

    def load(self, window: Window, *parts: Part) -> None:
        """Make sure that these parts of the window's tiles are cached, reading any that are not."""
        slots = window.slots_of
        wanted = [part for part in parts if not slots.keys() <= self._held[part].keys()]
        if not wanted and self._spare <= self._budget.share:
            return
        absent = [tile for tile in slots if any(tile not in self._held[p] for p in wanted)]
        each = self._slot_bytes(*wanted)
        if self._spare + each * sum(slots[tile] for tile in absent) > self._budget.share:
            self._let_go(window)
        if not absent:
            return
        largest = each * int(window.slots.max()) + len(wanted) * _OVERHEAD
        done = 0
        while done < len(absent):
            count = max(1, self._budget.share // (2 * largest))
            if Part.LISTS in wanted:
                # Ties can make lists much longer than expected, so start with eight tiles and at
                # most double the number read with each batch.
                count = min(count, max(done, 8))
            batch = {tile: slots[tile] for tile in absent[done : done + count]}
            # A batch is in memory twice: as it was read, and decoded.
            self._budget.require(2 * each * sum(batch.values()), _READING, at_least=True)
            largest = max(largest, self._read_batch(batch, wanted))
            done += count

    def joined(self, window: Window, part: Part) -> NDArray[Any]:
        """One part's values for every slot in the window, as a single array."""
        self.load(window, part)
        pieces = [self._held[part][tile] for tile in window.slots_of]
        # The extra word for each slot is for what callers derive, such as addresses and masks.
        need = sum(piece.nbytes for piece in pieces) + 8 * int(window.bounds[-1])
        self._budget.plan(need, _READING)
        return np.concatenate(pieces) if pieces else self._blank(part, 0)

    def gather(self, addresses: Ints, *parts: Part) -> list[NDArray[Any]]:
        """Read parts other than LISTS at addresses in any order, however many tiles they lie in."""
        each = self._slot_bytes(*parts)
        self._budget.plan(each * len(addresses), _READING)
        found = [self._blank(part, len(addresses)) for part in parts]
        if not len(addresses):
            return found
        # Finding the window takes up to three temporary words for each address.
        self._budget.require(24 * len(addresses), _READING, at_least=True)
        window = self.window(addresses)
        for piece in self.pieces(window, 4 * each):
            with released():
                inside: slice | Mask = slice(None)
                if piece is not window:
                    first, last = piece.tiles[[0, -1]] << SLOT_BITS
                    inside = (first <= addresses) & (addresses <= last + SLOT_MASK)
                asked = addresses[inside]
                # The 40 bytes allow five words for each address, for its position and the temporary
                # arrays that compute it.
                self._budget.plan((each + 40) * len(asked), _READING)
                positions = piece.positions(asked)
                self.load(piece, *parts)
                for part, values in zip(parts, found, strict=True):
                    values[inside] = taken(self.joined(piece, part), positions)
        return found

    def get(self, part: Part, addresses: Ints) -> NDArray[Any]:
        return self.gather(addresses, part)[0]

    @released()
    def put(self, part: Part, addresses: Ints, values: NDArray[Any]) -> Mask:
        """Store values, and return a mask of those whose bits differ from the old values."""
        if not len(addresses):
            return np.zeros(0, np.bool_)
        self._budget.plan(2 * values.nbytes + 40 * len(addresses), "changing the tiles")
        window = self.window(addresses)
        old = taken(self.joined(window, part), window.positions(addresses))
        unequal = old.view(np.int64) != values.view(np.int64)
        differs: Mask = unequal if unequal.ndim == 1 else unequal.any(axis=1)
        values = values[differs]
        for tile, stretch, slots in by_tile(addresses[differs]):
            self._held[part][tile][slots] = values[stretch]
            self.changed.add((tile, part))
        return differs

    def lists(self, addresses: Ints) -> Named:
        window = self.window(addresses)
        words = self.joined(window, Part.LISTS)
        bases = offsets(np.array([len(self._held[Part.LISTS][t]) for t in window.tiles.tolist()]))
        places = np.searchsorted(window.tiles, addresses >> SLOT_BITS)
        window.positions(addresses)  # Raises DamagedError if a slot does not exist.
        return read_lists(words, bases[places], addresses & SLOT_MASK, addresses)

    def put_lists(self, addresses: Ints, named: Named) -> None:
        window = self.window(addresses)
        self.load(window, Part.LISTS)
        for (tile, stretch, slots), size in zip(by_tile(addresses), window.slots, strict=True):
            entries, old = np.full(size, -1), self._held[Part.LISTS][tile]
            entries[slots] = np.arange(stretch.start, stretch.stop)
            need = old.nbytes + 16 * int(named.lists.length[stretch].sum())
            self._budget.require(need, "changing the tiles", at_least=True)
            words = write_lists(old, entries, *named)
            if not np.array_equal(words, old):
                self._change(tile, Part.LISTS, words)

    def begin(self, window: Window, *parts: Part) -> None:
        """Make blank parts for tiles that do not have them yet."""
        for part in parts:
            for tile, slots in window.slots_of.items():
                self._change(tile, part, self._blank(part, slots))

    def resize(self, tiles: Ints, slots: Ints, groups: Index) -> None:
        """Grow or create tiles. The caller must fill the new slots and then call `relist`."""
        if not len(tiles):
            return
        self.load(
            Window(self.directory, tiles[np.isin(tiles, self.directory.ids, kind="sort")]), *Part
        )
        for tile, size in zip(tiles.tolist(), slots.tolist(), strict=True):
            had = len(self._held[Part.COPIES].get(tile, ()))
            for part in Part:
                old = self._held[part].get(tile, self._blank(part, 0))
                if part == Part.LISTS:
                    # The new slots get empty lists. Every offset moves up, because the table of
                    # offsets in front of the lists has grown.
                    grown = np.concatenate([old[:had], np.full(size + 1 - had, len(old))])
                    more = np.concatenate([grown + (size - had), old[had + 1 :]])
                else:
                    more = np.concatenate([old, self._blank(part, size - had)])
                self._change(tile, part, more)
        entries = np.zeros((len(tiles), entry_width(self.directory.dimensions)))
        entries[:, :2] = np.column_stack([tiles, slots])
        self._update_directory(tiles, entries, groups)

    @released()
    def relist(self, tiles: Ints) -> None:
        """Bring these tiles' directory entries up to date, and drop those that are empty."""
        window = Window(self.directory, tiles)
        parts = (Part.POINTS, Part.COPIES, Part.RADII)
        self.load(window, *parts)
        points, copies, radii = (self.joined(window, part) for part in parts)
        entries = make_entries(tiles, window.bounds, points, copies, radii)
        places = np.searchsorted(self.directory.ids, tiles)
        entries[:, OUTLIERS] = self.directory.entries[places, OUTLIERS]
        kept = np.add.reduceat(copies, window.bounds[:-1]) > 0 if len(tiles) else tiles > 0
        self.dropped += tiles[~kept].tolist()
        self.changed -= {(tile, part) for tile in tiles[~kept].tolist() for part in Part}
        self._update_directory(tiles, entries[kept], window.tile_groups[kept])

    def changes(self) -> Iterator[tuple[int, int, bytes]]:
        for tile, part in sorted(self.changed):
            yield tile, int(part), encode(self._held[part][tile])

    def _update_directory(self, tiles: Ints, entries: Floats, groups: Index) -> None:
        self.directory = self.directory.updated(tiles, entries, groups)
        self._windows.clear()

    @released()
    def _read_batch(self, slots: dict[int, int], parts: list[Part]) -> int:
        """Read the tiles in `slots`, which maps each to its number of slots.

        Returns the size in bytes of the largest tile.
        """
        sizes = dict.fromkeys(slots, 0)
        for tile, number, data in self._read(np.array(list(slots), np.int64), parts):
            if tile in slots and tile not in self._held[part := _PARTS[number]]:
                self._budget.plan(len(data), _READING)
                size = self._keep(tile, part, decode(data, part, self._shape(part, slots[tile])))
                sizes[tile] += size
                self._spare += size
        if not all(slots.keys() <= self._held[part].keys() for part in parts):
            raise DamagedError
        return max(sizes.values())

    def _hold(self, size: int) -> None:
        self._budget.require(size, _READING, at_least=True)
        self._bytes += size
        self._budget.held += size

    def _keep(self, tile: int, part: Part, values: NDArray[Any]) -> int:
        """Cache a part, replacing any earlier value, and return the bytes that this adds."""
        old = self._held[part].get(tile)
        size = values.nbytes + (_OVERHEAD if old is None else -old.nbytes)
        self._hold(size)
        self._held[part][tile] = values
        return size

    def _change(self, tile: int, part: Part, values: NDArray[Any]) -> None:
        self._keep(tile, part, values)
        self.changed.add((tile, part))

    def _let_go(self, kept: Window) -> None:
        """Evict every unchanged part outside this window, since those can be read again."""
        self._spare = freed = 0
        for part, held in self._held.items():
            for tile in [tile for tile in held if (tile, part) not in self.changed]:
                if tile in kept.slots_of:
                    self._spare += held[tile].nbytes + _OVERHEAD
                else:
                    freed += held.pop(tile).nbytes + _OVERHEAD
        self._bytes -= freed
        self._budget.held -= freed

    def _slot_bytes(self, *parts: Part) -> int:
        """The bytes that these parts take for one slot, if no neighbours tie."""
        return 8 * sum(self._words[part] for part in parts)

    def _shape(self, part: Part, slots: int) -> tuple[int, ...]:
        return (slots, *self._widths.get(part, ()))

    def _blank(self, part: Part, slots: int) -> Floats | Ints:
        if part == Part.LISTS:
            return np.full(slots + 1, slots + 1)
        return np.full(self._shape(part, slots), _BLANK.get(part, np.nan))
