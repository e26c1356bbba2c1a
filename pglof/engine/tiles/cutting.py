"""Cut a table that was scored in memory into tiles, afresh or as it was cut before."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pglof.engine.runtime.indexing import cut, places_in, spans, stacked, taken
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.runs import Runs, picked, sums
from pglof.engine.runtime.threads import mapped
from pglof.engine.scoring.layout import Layout
from pglof.engine.scoring.model import Model
from pglof.engine.search.tree import cells
from pglof.engine.tiles.addresses import LAST_TILE, NOWHERE, SLOT_BITS, Window, rising_order
from pglof.engine.tiles.boxes import Boxes, tree_order
from pglof.engine.tiles.directory import (
    ENCLOSED,
    POINTS,
    Entries,
    entries_before_search,
    make_entries,
    paged,
)
from pglof.engine.tiles.entries import packed_entries
from pglof.engine.tiles.housing import rehouse
from pglof.engine.tiles.outliers import Outliers
from pglof.engine.tiles.parts import Form, Part, Sheet
from pglof.engine.tiles.tile_lists import radii
from pglof.engine.tiles.tile_stages import score_parts

_SHEETS_AT_ONCE = 8


def addresses_for(layout: Layout, tile_size: int, former: Ints | None = None) -> Ints:
    """An address for each location. `former` has the stored address of each row, or NOWHERE.

    A location keeps its address, unless so much has changed that the old tiles fit badly. The
    former addresses may be damaged, so they are taken only as suggestions.
    """
    sizes = np.diff(cells(layout.forest, tile_size))
    if former is not None and len(sizes):
        # The extra entry takes the rows whose location is -1.
        addresses = np.full(len(layout.copies) + 1, NOWHERE)
        rows = np.flatnonzero((former >= 0) & (former >> SLOT_BITS < LAST_TILE // 2))
        addresses[layout.location[rows]] = former[rows]
        kept, window = _consistent(addresses[:-1], layout)
        if 2 * len(kept) > len(layout.copies) and len(window.tiles) <= 2 * len(sizes):
            return _with_arrivals(layout, kept, addresses[kept], window, tile_size)
    return spans(np.arange(len(sizes)) << SLOT_BITS, sizes)


def _consistent(addresses: Ints, layout: Layout) -> tuple[Ints, Window]:
    """Locations, by address, of which no two share an address or mix groups in a tile."""
    order = rising_order(addresses)
    rising = addresses.take(order)
    order = order[rising > np.append(NOWHERE, rising[:-1])]
    window = Window.around(addresses.take(order), layout.groups.take(order))
    if len(layout.forest.roots) > 1:
        groups = window.tile_groups[places_in(window.tiles, addresses[order] >> SLOT_BITS)]
        order = order[groups == layout.groups[order]]
    return order, window


def _with_arrivals(layout: Layout, kept: Ints, at: Ints, window: Window, tile_size: int) -> Ints:
    """Every location's address, when those that are `kept` are `at` theirs, in these tiles."""
    points, groups = layout.forest.points, layout.groups
    addresses = np.full(len(points), NOWHERE)
    addresses[kept] = at
    homes, new = addresses >> SLOT_BITS, np.flatnonzero(addresses == NOWHERE)
    if len(new):
        counts = np.diff(at.searchsorted(window.tiles << SLOT_BITS), append=len(at))
        entries = entries_before_search(window._replace(slots=counts), taken(points, kept))
        boxes = entries.boxes[:, POINTS]
        tree = Boxes(boxes, entries.groups, tree_order(boxes, entries.groups))
        nearest = tree.nearest(points[new], groups[new], np.full(len(new), np.inf), 1)[1]
        homes[new] = np.append(entries.ids, -1)[nearest]
    return rehouse(points, groups, homes, addresses, tile_size, lambda: int(window.tiles[-1]) + 1)


class TiledModel:
    """A table scored in memory, in the form in which it is stored at these addresses."""

    def __init__(self, model: Model, addresses: Ints) -> None:
        layout, settings = model.layout, model.fitted.settings
        self._model, self._addresses = model, addresses
        self._form = Form(layout.forest.points.shape[1], settings.ks)
        order = rising_order(addresses)
        rising = addresses.take(order)
        self.window = Window.around(rising, layout.groups.take(order))
        # The location in each slot, or -1.
        self._members = np.full(self.window.slots.sum(), -1)
        self._members[self.window.positions(rising)] = order
        self._values = {
            Part.POINTS: layout.forest.points,
            Part.COPIES: layout.copies,
            Part.RADII: radii(model.near.lists, layout.size, settings.ks[-1], settings.metric),
            Part.LENGTHS: model.near.lists.length.astype(np.int64),
            Part.K_DISTANCE: model.k_distance,
            Part.LRD: model.lrd,
            **score_parts(self._form, model.near, model.scores),
        }
        self._entries: list[Entries] = []

    def sheets(self, most_bytes: int) -> Iterator[Sheet]:
        """Every column of every tile, in batches."""
        window, bounds = self.window, self.window.bounds
        if not len(window.tiles):
            return
        lengths = np.append(self._values[Part.LENGTHS], 0)[self._members]
        weights = self._form.slot_bytes(self._values) * window.slots + 16 * sums(
            lengths, window.slots
        )
        batches = cut(np.arange(len(weights)), weights, most_bytes)

        def make(places: Ints) -> tuple[Sheet, Entries]:
            members = self._members[bounds[places[0]] : bounds[places[-1] + 1]]
            return self._sheet(window.at(places), members)

        for first in range(0, len(batches), _SHEETS_AT_ONCE):
            for sheet, entries in mapped(make, batches[first : first + _SHEETS_AT_ONCE]):
                self._entries.append(entries)
                yield sheet

    def directory(self) -> Sheet | None:
        """Its pages, if there are any. They are known once all the `sheets` have been made."""
        return paged(Entries(*stacked(self._entries))) if self._entries else None

    def outliers(self) -> Outliers:
        layout, lof = self._model.layout, self._model.scores.lof
        high = np.flatnonzero(lof > self._model.fitted.cutoffs[layout.groups])
        rows = np.bincount(layout.location + 1, minlength=len(lof) + 1)[1:]
        return Outliers(self.window.tiles, self._addresses[high], lof[high], rows[high])

    def _sheet(self, window: Window, members: Ints) -> tuple[Sheet, Entries]:
        form, lists, vacant = self._form, self._model.near.lists, np.flatnonzero(members < 0)
        parts = {}
        for part, values in self._values.items():
            parts[part] = Runs(values.take(members, axis=0), window.slots)
            parts[part].values[vacant] = form.blank(part, len(vacant))
        listed = make_entries(window, *(parts[part].stretches for part in ENCLOSED))

        starts, lengths = lists.start[members], parts[Part.LENGTHS].values
        sizes = sums(lengths, window.slots)
        neighbors = picked(lists.neighbor, starts, lengths).values
        parts |= packed_entries(Runs(neighbors, sizes), self._addresses)
        if form.has_distances:
            parts[Part.DISTANCES] = Runs(picked(lists.distance, starts, lengths).values, sizes)
        return Sheet(window.tiles, window.tile_groups, form.encoded(parts)), listed
