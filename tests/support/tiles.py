"""A tracked view's tiles, kept in dictionaries in their stored form."""

from functools import partial

import numpy as np

from pglof.engine.runtime.runs import Runs
from pglof.engine.tiles.cutting import TiledModel
from pglof.engine.tiles.directory import Directory
from pglof.engine.tiles.parts import Sheet
from pglof.engine.tiles.tile_cache import Tiles


def write(table, sheet):
    for at, (tile, group) in enumerate(zip(sheet.tiles.tolist(), sheet.groups, strict=True)):
        row = table.setdefault(tile, {"group": group})
        for name, runs in sheet.columns.items():
            row[name] = runs.values[runs.bounds[at] : runs.bounds[at + 1]].copy()


def read(table, tiles, names):
    ids = [tile for tile in tiles.tolist() if tile in table]
    columns = {}
    for name in names:
        values = [table[tile].get(name, np.empty(0)) for tile in ids]
        sizes = np.array([len(each) for each in values], np.int64)
        columns[name] = Runs(np.concatenate(values) if values else np.empty(0), sizes)
    groups = np.array([table[tile]["group"] for tile in ids], np.int32)
    return Sheet(np.array(ids, np.int64), groups, columns)


class StoredTiles:
    """`rows` and `pages` map each id to its columns, and `outliers` an address to (lof, copies)."""

    def __init__(self, model, addresses):
        self.fitted, self.width = model.fitted, model.layout.forest.points.shape[1]
        self.rows, self.pages, self.outliers = {}, {}, {}
        tiled = TiledModel(model, addresses)
        for sheet in tiled.sheets(3000):
            write(self.rows, sheet)
        if pages := tiled.directory():
            write(self.pages, pages)
        self.flag(tiled.outliers())

    def open(self):
        pages = read(self.pages, np.array(list(self.pages), np.int64), ["box"])
        directory = Directory(
            pages, len(self.fitted.cutoffs), self.width, partial(read, self.pages)
        )
        return Tiles(self.fitted, directory, partial(read, self.rows))

    def save(self, tiles):
        pages, gone = tiles.directory.changes()
        for sheet in tiles.changes(tiles.form.columns(tiles.form.parts), 3000):
            write(self.rows, sheet)
        for table, ids in ((self.rows, tiles.dropped), (self.pages, gone)):
            for each in ids.tolist():
                del table[each]
        if pages:
            write(self.pages, pages)

    def flag(self, outliers):
        tiles, addresses, lof, copies = (column.tolist() for column in outliers)
        self.outliers = {at: row for at, row in self.outliers.items() if at >> 8 not in tiles}
        self.outliers |= zip(addresses, zip(lof, copies, strict=True), strict=True)
