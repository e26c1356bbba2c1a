"""The directory of tiles: where each lies, and how far its neighbourhoods reach.

It is stored in pages of nearby tiles. Each page has an entry too, which encloses those of its
tiles, and its tiles' entries are read only when a point comes near it. A page goes by the id of
its first tile.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.damage import DamagedError, check_groups
from pglof.engine.runtime.indexing import distinct, offsets, places_in, stacked
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, kernel
from pglof.engine.runtime.runs import Runs, Stretches
from pglof.engine.tiles.addresses import LAST_TILE, Window
from pglof.engine.tiles.boxes import Boxes, Bunches, centres, tree_order
from pglof.engine.tiles.housing import recut
from pglof.engine.tiles.packing import packed, unpacked
from pglof.engine.tiles.parts import Part, Sheet

# A page is made with up to this many tiles, and is cut anew when it has over twice as many.
PAGE = 64
# An entry has two boxes. The first encloses the points, and the second their neighbourhoods.
POINTS, REACH = range(2)
ENCLOSED = (Part.POINTS, Part.COPIES, Part.RADII)  # What those are made from.
# Past this many pairs of a point and a box, it pays to put the boxes in order first.
_WORTH_ORDERING = 40_000


class Entries(NamedTuple):
    ids: Ints
    groups: Index
    boxes: Floats  # By entry, by POINTS or REACH, and then the two corners.

    @classmethod
    def stored(cls, ids: Ints, groups: Index, values: Floats, dimensions: int) -> Entries:
        """The boxes are not checked, because a search is safe whatever they hold."""
        if len(values) != 4 * dimensions * len(ids) or (ids > LAST_TILE).any():
            raise DamagedError
        return cls(ids, groups, values.reshape(len(ids), 2, 2 * dimensions))

    def at(self, places: Ints | Mask) -> Entries:
        return Entries(self.ids[places], self.groups[places], self.boxes[places])


def make_entries(window: Window, points: Stretches, copies: Stretches, radii: Stretches) -> Entries:
    """The entries of those tiles that hold a location."""
    boxes = np.empty((len(window.tiles), 2, 2 * points.values.shape[1]))
    _enclose(points, copies, radii, boxes)
    # An empty box has its low corner at infinity.
    return Entries(window.tiles, window.tile_groups, boxes).at(boxes[:, POINTS, 0] < np.inf)


def entries_before_search(window: Window, points: Floats) -> Entries:
    """The entries of full tiles that have no lists yet, and so reach no further than they lie."""
    values = (points, np.ones(len(points), np.int64), np.zeros(len(points)))
    return make_entries(window, *(Runs(each, window.slots).stretches for each in values))


def paged(entries: Entries, homes: Ints | None = None) -> Sheet:
    """The stored pages of these entries. Those with one home, unless it is -1, stay together."""
    homes = np.full(len(entries.ids), -1) if homes is None else homes.copy()
    moving, sizes = recut(centres(entries.boxes[:, POINTS]), entries.groups, homes, PAGE)
    homes[moving] = -1 - np.arange(len(sizes)).repeat(sizes)
    order = np.lexsort((entries.ids, homes))
    ids, groups, boxes = entries.at(order)
    sizes = np.unique(homes, return_counts=True)[1]
    firsts, (low, high) = offsets(sizes)[:-1], np.split(boxes, 2, axis=2)
    box = np.concatenate([np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)], 2)
    each = 2 * boxes.shape[2]
    columns = {
        "box": Runs(box.reshape(-1), np.full(len(sizes), each)),
        "members": packed(Runs(ids, sizes)),
        "boxes": Runs(boxes.reshape(-1), each * sizes),
    }
    return Sheet(ids[firsts], groups[firsts], columns)


class _Level:
    """Entries that never change, with the trees over their boxes."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._trees: dict[tuple[int, bool], Boxes] = {}

    def tree(self, kind: int, queries: int) -> Boxes:
        ids, groups, boxes = self.entries
        is_ordered = queries * len(ids) > _WORTH_ORDERING or (kind, True) in self._trees
        if (kind, is_ordered) not in self._trees:
            order = np.arange(len(ids), dtype=np.int32)
            if is_ordered:
                order = tree_order(boxes[:, POINTS], groups)
            self._trees[kind, is_ordered] = Boxes(boxes[:, kind], groups, order)
        return self._trees[kind, is_ordered]


class Directory:
    """The entries of some groups' tiles. Limits are squared distances."""

    def __init__(
        self,
        pages: Sheet,
        group_count: int,
        dimensions: int,
        read: Callable[[Ints, list[str]], Sheet],
    ) -> None:
        """`pages` has the column `box` of every page, and `read` gives other columns of some."""
        check_groups(pages.groups, group_count)
        entries = Entries.stored(pages.tiles, pages.groups, pages.columns["box"].values, dimensions)
        self.dimensions, self._read = dimensions, read
        self._pages = _Level(entries)
        self._is_read = np.zeros(len(pages.tiles), np.bool_)
        self._is_stale = np.zeros(len(pages.tiles), np.bool_)
        # The tiles that have been read, by id, and the place of each one's page, or -1 if new.
        self._tiles = _Level(entries.at(self._is_read))
        self._homes = np.empty(0, np.int64)

    @property
    def nbytes(self) -> int:
        """Entries are copied as they change, and have trees over them."""
        return 6 * (self._pages.entries.boxes.nbytes + self._tiles.entries.boxes.nbytes)

    @property
    def usual_count(self) -> int:
        """About how many tiles there are."""
        return PAGE * int((~self._is_read).sum()) + len(self._homes)

    @property
    def last_id(self) -> int:
        """The highest id among the tiles that have been read."""
        return int(self._tiles.entries.ids.max(initial=-1))

    @property
    def some_groups(self) -> Index:
        """The group of each of some tiles, among which is a tile of every group that has one."""
        unread = self._pages.entries.groups[~self._is_read]
        return np.concatenate([unread, self._tiles.entries.groups])

    def tiles_in(self, groups: Mask) -> tuple[Ints, Index]:
        """Every tile of these groups, and the group of each."""
        self._read_pages(groups[self._pages.entries.groups])
        ids, of_tile, _ = self._tiles.entries
        return ids[groups[of_tile]], of_tile[groups[of_tile]]

    def nearest(
        self, points: Floats, groups: Index, limits: Floats, most: int
    ) -> tuple[Ints, Ints]:
        """Find `most` tiles near each point, within its limit.

        Gives all that any point found, and the nearest of each point, or -1.
        """
        self._read_near(points, groups, limits, most)
        marks, first = self._tiles.tree(POINTS, len(points)).nearest(points, groups, limits, most)
        ids = self._tiles.entries.ids
        return ids[marks], np.append(ids, -1)[first]

    def may_reach_others(self, bunches: Bunches, limits: Floats, tiles: Ints) -> Mask:
        """Whether a tile other than these may lie within each point's limit."""
        self._read_near(bunches.points, bunches.groups, limits, 4, self._is_read)
        skip, count = places_in(tiles, self._tiles.entries.ids) >= 0, len(limits)
        found = self._tiles.tree(POINTS, count).any_near(bunches, limits, skip)
        if not self._is_read.all():
            found |= self._pages.tree(POINTS, count).any_near(bunches, limits, self._is_read)
        return found

    def holding(self, kind: int, bunches: Bunches, most: int) -> tuple[Ints, Index] | None:
        """The tiles whose box of this kind holds a point, and each pair of a bunch and such a tile.

        A pair has the place of each. There is no result if points are held over `most` times.
        """
        count = len(bunches.points)
        if not self._is_read.all():
            if (pairs := self._pages.tree(kind, count).holding(bunches, most)) is None:
                return None
            self._read_most(np.bincount(pairs[:, 1], minlength=len(self._is_read)) > 0)
        pairs = self._tiles.tree(kind, count).holding(bunches, most)
        if pairs is None:
            return None
        is_found = np.zeros(len(self._homes), np.bool_)
        is_found[pairs[:, 1]] = True
        pairs[:, 1] = (is_found.cumsum() - 1)[pairs[:, 1]]
        return self._tiles.entries.ids[is_found], pairs

    def update(self, tiles: Ints, entries: Entries) -> None:
        """Let `entries` replace those of the tiles. A search must have met any that exist."""
        old = self._tiles.entries
        places = places_in(old.ids, entries.ids)
        is_kept, known = places_in(tiles, old.ids) < 0, places >= 0
        is_same = np.zeros(len(places), np.bool_)
        is_same[known] = (old.boxes[places[known]] == entries.boxes[known]).all(axis=(1, 2))
        is_kept[places[is_same]] = True
        if is_kept.all() and is_same.all():
            return
        stale = self._homes[~is_kept]
        self._is_stale[stale[stale >= 0]] = True
        self._join(is_kept, entries.at(~is_same), np.append(self._homes, -1)[places[~is_same]])

    def changes(self) -> tuple[Sheet | None, Ints]:
        """The pages that must be written, if any, and the ids of those that must be deleted."""
        new = self._tiles.entries.at(self._homes < 0)
        nearest = np.empty(0, np.int32)
        if len(new.ids):
            asked = (centres(new.boxes[:, POINTS]), new.groups, np.full(len(new.ids), np.inf))
            marks, nearest = self._pages.tree(POINTS, len(new.ids)).nearest(*asked, 1)
            self._read_pages(marks)
            self._is_stale |= marks
        is_written = np.append(self._is_stale, True)[self._homes]
        stale = self._pages.entries.ids[self._is_stale]
        if not is_written.any():
            return None, stale
        homes = self._homes.copy()
        homes[homes < 0] = nearest
        pages = paged(self._tiles.entries.at(is_written), homes[is_written])
        return pages, stale[places_in(distinct(pages.tiles), stale) < 0]

    def _read_near(
        self, points: Floats, groups: Index, limits: Floats, most: int, skip: Mask | None = None
    ) -> None:
        if not self._is_read.all():
            tree = self._pages.tree(POINTS, len(points))
            self._read_most(tree.nearest(points, groups, limits, most, skip)[0])

    def _read_most(self, wanted: Mask) -> None:
        """Once most pages are needed, reading the rest is quicker than searching them again."""
        self._read_pages(wanted | (2 * np.count_nonzero(wanted | self._is_read) > len(wanted)))

    def _read_pages(self, wanted: Mask) -> None:
        if not len(places := np.flatnonzero(wanted & ~self._is_read)):
            return
        pages = self._pages.entries.at(places)
        sheet = self._read(pages.ids, ["members", "boxes"])
        if not np.array_equal(sheet.tiles, pages.ids):
            raise DamagedError
        ids, sizes = unpacked(sheet.columns["members"])
        values = sheet.columns["boxes"].values
        entries = Entries.stored(ids, pages.groups.repeat(sizes), values, self.dimensions)
        self._is_read[places] = True
        self._join(np.ones(len(self._homes), np.bool_), entries, places.repeat(sizes))

    def _join(self, is_kept: Mask, entries: Entries, homes: Ints) -> None:
        kept = (*self._tiles.entries.at(is_kept), self._homes[is_kept])
        ids, groups, boxes, homes = stacked([kept, (*entries, homes)])
        order = ids.argsort(kind="stable")
        self._tiles, self._homes = _Level(Entries(ids, groups, boxes).at(order)), homes[order]
        if not np.diff(ids[order]).all():
            raise DamagedError


@kernel
def _enclose(points: Stretches, copies: Stretches, radii: Stretches, boxes: Floats) -> None:
    dimensions = points.values.shape[1]
    for tile in range(len(boxes)):
        near, far = boxes[tile, POINTS], boxes[tile, REACH]
        # Both boxes start empty, with the low corner at infinity and the high one at -infinity.
        for at in range(2 * dimensions):
            near[at] = far[at] = np.inf if at < dimensions else -np.inf
        for slot in range(copies.sizes[tile]):
            if copies.values[copies.starts[tile] + slot]:
                point = points.values[points.starts[tile] + slot]
                radius = np.sqrt(radii.values[radii.starts[tile] + slot])
                for low in range(dimensions):
                    value, high = point[low], dimensions + low
                    near[low], near[high] = min(near[low], value), max(near[high], value)
                    far[low] = min(far[low], value - radius)
                    far[high] = max(far[high], value + radius)
