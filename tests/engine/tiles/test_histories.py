"""Random histories of added and removed rows, on tiles that are kept in a dictionary."""

import numpy as np
import pytest

from pglof.engine.metrics import SCORABLE
from pglof.engine.pipeline import Dataset, fit
from pglof.engine.scoring.baseline import predict
from pglof.engine.settings import Settings
from pglof.engine.tiles import rings
from pglof.engine.tiles.cutting import TiledModel
from pglof.engine.tiles.directory import OUTLIERS, ROWS, Directory
from pglof.engine.tiles.tile_cache import Tiles
from pglof.engine.tiles.tile_search import TileBaseline
from pglof.spec.options import Options
from tests import oracle, shapes

GROUPS = 3


class Stored:
    """What a tracked view would hold: rows with their addresses, scores by address, and tiles."""

    def __init__(self, points, groups, settings, tile_size):
        self.points, self.groups, self.settings, self.tile_size = (
            points,
            groups,
            settings,
            tile_size,
        )
        model = self.fresh()
        tiled = TiledModel(model, tile_size)
        self.fitted, self.directory = model.fitted, Directory(tiled.entries, tiled.groups)
        self.parts = {(tile, part): data for tile, part, data in tiled.parts()}
        self.addresses, self.scores = tiled.addresses[model.layout.location], {}
        self.keep(tiled.scores())

    def fresh(self):
        rows = Dataset("points", self.points, self.groups, GROUPS)
        return fit(rows, self.settings, must_score=False)

    def tiles(self):
        def read(ids, parts):
            return [(tile, int(p), self.parts[tile, p]) for tile in ids.tolist() for p in parts]

        return Tiles(self.fitted, self.directory, read)

    def keep(self, rows):
        values = np.column_stack([rows.lof, rows.k_distance, rows.lrd, rows.copies])
        self.scores |= zip(rows.address.tolist(), values, strict=True)

    def change(self, is_removed, points, groups):
        tiles, next_tile = self.tiles(), max((tile for tile, _ in self.parts), default=-1) + 1
        embedded = self.settings.metric.embed(points)[0]
        applied = rings.apply(
            tiles, self.addresses[is_removed], embedded, groups, lambda: next_tile, self.tile_size
        )
        self.directory = tiles.directory
        self.parts = {key: data for key, data in self.parts.items() if key[0] not in tiles.dropped}
        self.parts |= {(tile, part): data for tile, part, data in tiles.changes()}
        for address in applied.vacated.tolist():
            del self.scores[address]
        self.keep(applied.scores)
        moves = dict(zip(applied.moved_from.tolist(), applied.moved_to.tolist(), strict=True))
        kept = [moves.get(address, address) for address in self.addresses[~is_removed].tolist()]
        self.addresses = np.array([*kept, *applied.added_at], np.int64)
        self.points = np.concatenate([self.points[~is_removed], points])
        self.groups = np.concatenate([self.groups[~is_removed], groups])

    def assert_equals_fresh(self):
        expected = self.fresh().row_scores()
        found = np.array([self.scores[address] for address in self.addresses.tolist()])
        addresses, which, copies = np.unique(self.addresses, False, True, True)
        wanted = np.column_stack([*expected[:3], copies[which]])
        np.testing.assert_array_equal(found.reshape(wanted.shape), wanted)
        assert sorted(self.scores) == addresses.tolist()
        totals = self.directory.entries[:, [ROWS, OUTLIERS]].sum(axis=0)
        assert totals.tolist() == [len(self.points), expected.is_outlier.sum()]


def run(seed, steps):
    rng = np.random.default_rng(seed)
    options = shapes.options(rng, local=True)
    settings = Settings.of(Options(**options))
    pool = shapes.table(rng, 400, options["metric"], dimensions=int(rng.choice([1, 2, 2, 6])))
    pool = pool[settings.metric.embed(pool)[1] == SCORABLE]

    def drawn(count):
        """Scattered rows, or a pile of them."""
        spots = rng.integers(len(pool), size=count if rng.random() < 0.8 else 1)
        groups = rng.choice(GROUPS, count, p=[0.7, 0.25, 0.05]).astype(np.int32)
        return pool[np.broadcast_to(spots, count)], groups

    stored = Stored(*drawn(rng.choice([0, 4, 90])), settings, int(rng.choice([2, 4, 16])))
    for _ in range(steps):
        share = rng.choice([0, 0.02, 0.1, 1], p=[0.3, 0.4, 0.27, 0.03])
        stored.change(rng.random(len(stored.points)) < share, *drawn(rng.integers(15)))
        stored.assert_equals_fresh()

    new, groups = drawn(20)
    expected = oracle.lof(
        stored.points, **options, partition_by=stored.groups, new=new, new_partition=groups
    )
    oracle.assert_agree(predict(TileBaseline(stored.tiles()), new, groups)[0], expected)


@pytest.mark.parametrize("seed", range(40))
def test_every_change_leaves_what_a_fresh_computation_gives(kernels, seed):
    run(seed, steps=15)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(1000, 1500))
def test_long_histories(kernels, seed):
    run(seed, steps=40)
