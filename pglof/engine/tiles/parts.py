"""The parts of a tile, and the stored columns that hold them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.engine.metrics import LARGEST
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.runs import Runs, sums
from pglof.engine.tiles.addresses import MOST_SLOTS
from pglof.engine.tiles.packing import counted, packed, unpacked

# Between points up to this long, a distance is measured again, since storing it would take more
# room than all the other parts do.
_MEASURED_WIDTH = 3
# No count of rows reaches this, and a whole tile of smaller counts cannot overflow their sum.
_MOST_ROWS = 1 << 47
# A radius is stored without this many of its last bits.
_RADIUS_SHIFT = 40


class Part(IntEnum):
    """Each has a value for every slot, except for those OF_ENTRIES."""

    POINTS = 0
    COPIES = auto()
    RADII = auto()  # See tile_lists.radii.
    LENGTHS = auto()  # Of the lists.
    # These two stay packed in memory, since a change reads few of a tile's lists.
    NAMES = auto()  # The distinct addresses in the lists.
    ENTRIES = auto()  # The place of each entry's address among those.
    DISTANCES = auto()  # The distance in each entry.
    K_DISTANCE = auto()  # For each k, as is the lrd.
    LRD = auto()
    LOF = auto()
    # The rest are for the views. They hold what applies at the k that gave the score.
    WITHIN = auto()  # How many of the list's entries are neighbours.
    K_INDEX = auto()
    CHOSEN_K_DISTANCE = auto()
    CHOSEN_LRD = auto()


_PACKED = (Part.NAMES, Part.ENTRIES)
OF_ENTRIES = (*_PACKED, Part.DISTANCES)
LISTS = (Part.LENGTHS, *OF_ENTRIES)
_OF_SEVERAL_KS = (Part.K_INDEX, Part.CHOSEN_K_DISTANCE, Part.CHOSEN_LRD)
_INTEGERS = (Part.COPIES, Part.LENGTHS, Part.WITHIN, Part.K_INDEX)
_COLUMNS = {
    Part.POINTS: "points",
    Part.COPIES: "copies",
    Part.RADII: "radii",
    Part.LENGTHS: "ends",  # Where each list ends among the tile's entries.
    Part.NAMES: "addresses",
    Part.ENTRIES: "entries",
    Part.DISTANCES: "distances",
    Part.K_DISTANCE: "k_distance_by_k",
    Part.LRD: "lrd_by_k",
    Part.LOF: "lof",
    Part.WITHIN: "neighbors",
    Part.K_INDEX: "k_index",
    Part.CHOSEN_K_DISTANCE: "k_distance",
    Part.CHOSEN_LRD: "lrd",
}
_COLUMNS_FOR_ONE_K = {**_COLUMNS, Part.K_DISTANCE: "k_distance", Part.LRD: "lrd"}


class Sheet(NamedTuple):
    """Stored columns of some tiles. Each tile has a run of floats or of bytes in each column."""

    tiles: Ints
    groups: Index
    columns: dict[str, Runs]


class Form:
    """The parts that the tiles have, for points of one width and for some values of k."""

    def __init__(self, width: int, ks: tuple[int, ...]) -> None:
        self.has_distances = width > _MEASURED_WIDTH
        absent = [] if self.has_distances else [Part.DISTANCES]
        absent += _OF_SEVERAL_KS if len(ks) == 1 else ()
        self.parts = [part for part in Part if part not in absent]
        self.lists = [part for part in LISTS if part not in absent]
        self._columns = _COLUMNS_FOR_ONE_K if len(ks) == 1 else _COLUMNS
        self._shapes = {Part.POINTS: (width,), Part.K_DISTANCE: (len(ks),), Part.LRD: (len(ks),)}
        self._bytes = {part: 8 * math.prod(self._shapes.get(part, ())) for part in self.parts}
        self._bytes |= {Part.NAMES: 2 * ks[-1], Part.ENTRIES: 2 * ks[-1]}
        self._bytes |= {Part.DISTANCES: 8 * ks[-1]}

    def slot_bytes(self, parts: Iterable[Part]) -> int:
        """The memory that these parts take for one slot, if no neighbours tie."""
        return sum(self._bytes[part] for part in parts)

    def columns(self, parts: Iterable[Part]) -> list[str]:
        return [self._columns[part] for part in parts]

    def blank(self, part: Part, count: int) -> NDArray[Any]:
        """The values of slots that hold no location."""
        shape = (count, *self._shapes.get(part, ()))
        if part in _PACKED:
            return np.ones(shape, np.uint8)  # Each is a packed run of no numbers.
        if part in _INTEGERS:
            return np.zeros(shape, np.int64)
        return np.full(shape, 0.0 if part in (Part.POINTS, Part.RADII) else np.nan)

    def blank_tiles(self, part: Part, slots: Ints) -> Runs:
        sizes = np.full_like(slots, part in _PACKED) if part in OF_ENTRIES else slots
        return Runs(self.blank(part, int(sizes.sum())), sizes)

    def encoded(self, parts: Mapping[Part, Runs]) -> dict[str, Runs]:
        return {self._columns[part]: _encoded(part, runs) for part, runs in parts.items()}

    def decoded(self, columns: Mapping[str, Runs], parts: Iterable[Part]) -> dict[Part, Runs]:
        """Raises DamagedError unless the columns could be these parts of some tiles."""
        found = {part: self._decoded(part, columns[self._columns[part]]) for part in parts}
        for part in found.keys() & OF_ENTRIES:
            counts = counted(found[part]) if part in _PACKED else found[part].sizes
            if part != Part.NAMES and np.count_nonzero(counts - sums(*found[Part.LENGTHS])):
                raise DamagedError
        return found

    def _decoded(self, part: Part, column: Runs) -> Runs:
        if part in _PACKED:
            return column
        if part in _INTEGERS or part == Part.RADII:
            values, sizes = unpacked(column)
        else:
            shape = self._shapes.get(part, ())
            sizes, spare = np.divmod(column.sizes, math.prod(shape))
            if np.count_nonzero(spare):
                raise DamagedError
            values = column.values.reshape(-1, *shape)
        if part != Part.DISTANCES and np.count_nonzero((sizes < 1) | (sizes > MOST_SLOTS)):
            raise DamagedError
        if part == Part.LENGTHS:
            ends, firsts = values, offsets(sizes)[:-1]
            values = ends.copy()
            values[1:] -= ends[:-1]
            values[firsts] = ends[firsts]
        elif part == Part.RADII:
            values = (values << _RADIUS_SHIFT).view(np.float64)
        if not _is_possible(part, values):
            raise DamagedError
        return Runs(values, sizes)


def _encoded(part: Part, runs: Runs) -> Runs:
    values, sizes = runs
    if part == Part.LENGTHS:
        ends = offsets(values)
        values = ends[1:] - ends[runs.bounds[:-1]].repeat(sizes)
    elif part == Part.RADII:
        values = values.view(np.int64) >> _RADIUS_SHIFT
    if values.dtype.kind == "i":
        return packed(Runs(values, sizes))
    return Runs(values.reshape(-1), sizes * math.prod(values.shape[1:]))


def as_stored(radii: Floats) -> Floats:
    """Radii rounded up to the bits that are stored."""
    last_bits = (1 << _RADIUS_SHIFT) - 1
    return ((radii.view(np.int64) + last_bits) & ~last_bits).view(np.float64)


def _is_possible(part: Part, values: NDArray[Any]) -> bool:
    if part == Part.POINTS:
        return bool(values.min() >= -1e3 * LARGEST and values.max() <= 1e3 * LARGEST)
    if part == Part.COPIES:
        return bool(values.max() < _MOST_ROWS)
    # A stage may be NaN, but never negative.
    return not np.count_nonzero(values < 0)
