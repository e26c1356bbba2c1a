"""Run every kernel once, so that no user's query waits for the compiler."""

from __future__ import annotations

import numpy as np

from pglof.engine.analysis import explanation
from pglof.engine.metrics import embed
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.scoring import baseline
from pglof.engine.scoring.model import fit
from pglof.engine.scoring.ranking import most_outlying_first
from pglof.engine.search.neighbors import nearest
from pglof.engine.search.product_search import search_products
from pglof.engine.tiles import rings
from pglof.engine.tiles.cutting import TiledModel
from pglof.engine.tiles.directory import Directory
from pglof.engine.tiles.tile_cache import Tiles
from pglof.engine.tiles.tile_search import StoredReference
from pglof.spec.options import Options


def warm() -> None:
    rng = np.random.default_rng(0)
    points, groups = (
        as_printed(rng.integers(1 << 20, size=(400, 2)) / (1 << 20)),
        np.arange(400, dtype=np.int32) % 2,
    )
    model = fit(points, groups, 2, Options(k=3, metric="haversine").settings())
    tiled = TiledModel(model, 64)
    most_outlying_first(tiled.scores().lof, tiled.addresses, None)
    stored = list(tiled.parts())
    tiles = Tiles(
        model.fitted,
        Directory(tiled.entries, tiled.groups),
        lambda _, parts: [entry for entry in stored if entry[1] in parts],
    )
    baseline.predict(StoredReference(tiles), points[:2], groups[:2])
    explanation.explain(model, points[:1], groups[:1])
    rings.apply(
        tiles, tiled.addresses[:1], embed(points[:2] / 2, True)[0], groups[:2], lambda: 99, 64
    )

    fit(points, groups, 2, Options(k=3).settings())
    # Wide enough that the tree is built level by level.
    wide = rng.random((400, 800))
    layout = fit(wide, groups * 0, 1, Options(k=3, scale="minmax").settings()).layout
    nearest(layout.forest, wide[:2], groups[:1].repeat(2), layout.size, 3, False, search_products)
