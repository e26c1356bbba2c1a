"""Run every kernel once, so that no user's query waits for the compiler."""

from __future__ import annotations

from functools import partial

import numpy as np

from pglof.engine.analysis import explanation
from pglof.engine.checking import judge, rules
from pglof.engine.checking.claims import Vocabulary
from pglof.engine.checking.evidence import RegionColumns
from pglof.engine.checking.track_rules import Fixes, TrackCheck
from pglof.engine.methods import METHODS
from pglof.engine.metrics import EUCLIDEAN, HAVERSINE, METRICS, with_signed_longitudes
from pglof.engine.pipeline import Dataset, fit
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.indexing import spans
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.runs import Runs
from pglof.engine.scoring import baseline
from pglof.engine.scoring.model import Model
from pglof.engine.scoring.ranking import most_outlying_first
from pglof.engine.scoring.values import ValueModel
from pglof.engine.search.neighbors import nearest
from pglof.engine.search.shortlist import ranks_of
from pglof.engine.settings import Settings
from pglof.engine.texts import printing, scanning
from pglof.engine.texts.column import Texts
from pglof.engine.tiles import rings
from pglof.engine.tiles.cutting import TiledModel, addresses_for
from pglof.engine.tiles.directory import Directory
from pglof.engine.tiles.parts import Sheet
from pglof.engine.tiles.tile_cache import Tiles
from pglof.engine.tiles.tile_search import TileBaseline
from pglof.engine.tiles.value_slots import by_value
from pglof.spec.options import Options


def warm() -> None:
    rng = np.random.default_rng(0)
    # They lie so far apart that haversine meets both short and long arcs.
    points = with_signed_longitudes(as_printed(rng.integers(1 << 20, size=(400, 2)) / (1 << 14)))
    groups = np.arange(400, dtype=np.int32) % 2
    rows = Dataset("the warm-up", points, groups, 2)
    for metric in METRICS:
        fit(rows, Settings.of(Options(k=3, metric=metric)))
    for method in METHODS:
        fit(rows, Settings.of(Options(k=3, method=method)))

    model = fit(rows, Settings.of(Options(k=3, metric=HAVERSINE.name)))
    explanation.explain(model, points[:1], groups[:1])
    addresses = addresses_for(model.layout, 64)
    most_outlying_first(model.scores.lof, addresses, None)
    tiles = _as_tiles(model, addresses)
    baseline.predict(TileBaseline(tiles), points[:2], groups[:2])
    added = HAVERSINE.embed(points[:2] / 2)[0]
    rings.apply(tiles, addresses[:1], added, groups[:2], lambda: 99, 64)
    list(tiles.changes(tiles.form.columns(tiles.form.parts), 1 << 30))

    settings = Settings.of(Options(metric=HAVERSINE.name, threshold=1), for_check=True)
    columns = RegionColumns(["zone"], False, [Vocabulary()])
    zones = Texts.of([f"{longitude // 16}" for longitude in points[:, 1]])
    claims = [columns.vocabularies[0].claims(zones)]
    model = judge.fit_for_check(rows, settings)
    rules.check(judge.against_themselves(model, rows, claims, columns))

    fixes = Fixes(points, groups.astype(np.int64), np.arange(400.0))
    TrackCheck(HAVERSINE, fixes, None, 1.0).failures("time", (), None)
    valued = fit(rows._replace(values=rng.random(400)), Settings.of(Options(value_column="value")))
    assert isinstance(valued, ValueModel)
    by_value(valued)

    scanning.plain_numbers(zones)
    scanning.scan(zones, reads_commas=True)
    none = np.zeros(2, np.bool_)
    keys = printing.integers(np.arange(2), none), printing.uuids(np.zeros(2, "V16"), none)
    printing.records(keys)

    # These are so wide that the tree is built level by level.
    wide = Dataset.whole("the warm-up", rng.random((400, 800)))
    layout = fit(wide, Settings.of(Options(k=3, scale="minmax"))).layout
    nearest(layout.forest, layout.forest.points, layout.groups, layout.size, 3, EUCLIDEAN, True)
    ranks_of(points)


def _as_tiles(model: Model, addresses: Ints) -> Tiles:
    """The model's tiles, which are read from their stored form as they would be from tables."""

    def read(sheet: Sheet, tiles: Ints, names: list[str]) -> Sheet:
        places = (tiles[:, None] == sheet.tiles).argmax(axis=1)
        columns = {
            name: Runs(
                runs.values[spans(runs.bounds[places], runs.sizes[places])], runs.sizes[places]
            )
            for name, runs in sheet.columns.items()
            if name in names
        }
        return Sheet(tiles, sheet.groups[places], columns)

    tiled = TiledModel(model, addresses)
    (sheet,) = tiled.sheets(1 << 30)
    pages = tiled.directory()
    assert pages is not None
    width, groups = model.layout.forest.points.shape[1], len(model.fitted.cutoffs)
    directory = Directory(pages, groups, width, partial(read, pages))
    return Tiles(model.fitted, directory, partial(read, sheet))
