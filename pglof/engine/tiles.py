"""Stored stages as tiles, read when they are first needed and remembered when they change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.engine.arrays import offsets, spans, taken
from pglof.engine.directory import OUTLIERS, Directory, entry_width, make_entries
from pglof.engine.kernels import Floats, Index, Ints, Mask
from pglof.engine.packing import (
    SLOT_BITS,
    SLOT_MASK,
    DamagedError,
    Named,
    Part,
    decode,
    encode,
    read_lists,
    write_lists,
)
from pglof.engine.reference import Fitted
from pglof.engine.resources import resources

Reader = Callable[[Ints, list[Part]], Iterable[tuple[int, int, bytes]]]
# What a slot holds until its stages are computed.
_BLANK = {Part.POINTS: 0.0, Part.COPIES: 0, Part.RADII: -1.0}
_PARTS = {int(part): part for part in Part}


class Window:
    """Some tiles side by side, so that each of their addresses has a position."""

    def __init__(self, directory: Directory, tiles: Ints) -> None:
        places = np.searchsorted(directory.ids, tiles)
        if len(tiles) and (
            places[-1] == len(directory.ids) or (directory.ids[places] != tiles).any()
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
    """For sorted addresses: each tile, its stretch of them, and their slots."""
    tiles, slots = addresses >> SLOT_BITS, addresses & SLOT_MASK
    cuts = [0, *(np.flatnonzero(tiles[1:] != tiles[:-1]) + 1).tolist(), len(tiles)]
    for lo, hi in zip(cuts, cuts[1:] if len(tiles) else [], strict=False):
        yield int(tiles[lo]), slice(lo, hi), slots[lo:hi]


class Tiles:
    """The tiles of some groups. Addresses given to its methods are sorted and distinct."""

    def __init__(self, fitted: Fitted, directory: Directory, read: Reader) -> None:
        self.fitted, self.settings, self.directory = fitted, fitted.settings, directory
        self.changed: set[tuple[int, Part]] = set()
        self.dropped: list[int] = []
        self._read = read
        self._held: dict[Part, dict[int, NDArray[Any]]] = {part: {} for part in Part}
        self._bytes = 0
        self._windows: dict[tuple[Directory, frozenset[int]], Window] = {}
        ks = (len(self.settings.ks),)
        self._widths = {Part.POINTS: (directory.dimensions,), Part.K_DISTANCE: ks, Part.LRD: ks}

    def window(self, addresses: Ints) -> Window:
        """The tiles that hold these addresses, which may come in any order."""
        tiles = addresses >> SLOT_BITS
        runs = np.concatenate([tiles[:1], tiles[1:][tiles[1:] != tiles[:-1]]])
        # A refresh asks for the same few tiles again and again.
        key = frozenset(runs.tolist() if len(runs) < 1000 else np.unique(runs).tolist())
        if (self.directory, key) not in self._windows:
            ids = np.array(sorted(key), np.int64)
            self._windows[self.directory, key] = Window(self.directory, ids)
        return self._windows[self.directory, key]

    def load(self, window: Window, *parts: Part) -> None:
        slots = window.slots_of
        wanted = [part for part in parts if not slots.keys() <= self._held[part].keys()]
        if not wanted:
            return
        absent = {part: slots.keys() - self._held[part].keys() for part in wanted}
        for part in wanted:
            words = 2 * self.settings.ks[-1] if part == Part.LISTS else self._shape(part, 1)[-1]
            self._bytes += 8 * words * sum(slots[tile] for tile in absent[part])
        # A copy on its way in or out, and one joined.
        resources().require(3 * self._bytes, "reading the tiles", at_least=True)
        tiles = np.array(sorted(set().union(*absent.values())), np.int64)
        for tile, number, data in self._read(tiles, wanted):
            if tile in absent[part := _PARTS[number]]:
                self._held[part][tile] = decode(data, part, self._shape(part, slots[tile]))
                absent[part].remove(tile)
        if any(absent.values()):
            raise DamagedError

    def forget(self, window: Window, *parts: Part) -> None:
        for part in parts:
            for tile in window.slots_of:
                if (tile, part) not in self.changed and tile in self._held[part]:
                    self._bytes -= self._held[part].pop(tile).nbytes

    def joined(self, window: Window, part: Part) -> NDArray[Any]:
        """A part of every slot in the window."""
        self.load(window, part)
        pieces = [self._held[part][tile] for tile in window.slots_of]
        return np.concatenate(pieces) if pieces else self._blank(part, 0)

    def get(self, part: Part, addresses: Ints) -> NDArray[Any]:
        if not len(addresses):
            return self._blank(part, 0)
        window = self.window(addresses)
        return taken(self.joined(window, part), window.positions(addresses))

    def put(self, part: Part, addresses: Ints, values: NDArray[Any]) -> Mask:
        """Store values, and say which differ from what was there."""
        if not len(addresses):
            return np.zeros(0, np.bool_)
        unequal = self.get(part, addresses).view(np.int64) != values.view(np.int64)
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
        window.positions(addresses)
        return read_lists(words, bases[places], addresses & SLOT_MASK, addresses)

    def put_lists(self, addresses: Ints, named: Named) -> None:
        window = self.window(addresses)
        self.load(window, Part.LISTS)
        for (tile, stretch, slots), size in zip(by_tile(addresses), window.slots, strict=True):
            entries, old = np.full(size, -1), self._held[Part.LISTS][tile]
            entries[slots] = np.arange(stretch.start, stretch.stop)
            words = write_lists(old, entries, *named)
            if not np.array_equal(words, old):
                self._held[Part.LISTS][tile] = words
                self.changed.add((tile, Part.LISTS))

    def begin(self, window: Window, *parts: Part) -> None:
        """Make blank parts for tiles that do not have them yet."""
        for part in parts:
            for tile, slots in window.slots_of.items():
                self._held[part][tile] = self._blank(part, slots)
                self.changed.add((tile, part))

    def resize(self, tiles: Ints, slots: Ints, groups: Index) -> None:
        """Give tiles more slots, or make them. `relist` must follow, once the slots are filled."""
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
                    grown = np.concatenate([old[:had], np.full(size + 1 - had, len(old))])
                    more = np.concatenate([grown + (size - had), old[had + 1 :]])
                else:
                    more = np.concatenate([old, self._blank(part, size - had)])
                self._held[part][tile] = more
                self.changed.add((tile, part))
        entries = np.zeros((len(tiles), entry_width(self.directory.dimensions)))
        entries[:, :2] = np.column_stack([tiles, slots])
        self.directory = self.directory.updated(tiles, entries, groups)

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
        self.directory = self.directory.updated(tiles, entries[kept], window.tile_groups[kept])

    def changes(self) -> Iterator[tuple[int, int, bytes]]:
        for tile, part in sorted(self.changed):
            yield tile, int(part), encode(self._held[part][tile])

    def _shape(self, part: Part, slots: int) -> tuple[int, ...]:
        return (slots, *self._widths.get(part, ()))

    def _blank(self, part: Part, slots: int) -> Floats | Ints:
        if part == Part.LISTS:
            return np.full(slots + 1, slots + 1)
        return np.full(self._shape(part, slots), _BLANK.get(part, np.nan))
