"""Random histories of added and removed rows, on tiles that are kept in a dictionary."""

import numpy as np
import pytest

from pglof.engine.metrics import SCORABLE
from pglof.engine.pipeline import Dataset, fit
from pglof.engine.scoring.baseline import predict
from pglof.engine.settings import Settings
from pglof.engine.tiles import directory, rings
from pglof.engine.tiles.addresses import NOWHERE, tiles_of
from pglof.engine.tiles.cutting import addresses_for
from pglof.engine.tiles.parts import Part
from pglof.engine.tiles.tile_search import TileBaseline
from pglof.spec.options import Options
from tests import oracle, shapes
from tests.support.tiles import StoredTiles

GROUPS = 3


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    """So few rows would otherwise never fill a page of the directory."""
    monkeypatch.setattr(directory, "PAGE", 2)


class Stored:
    """What a tracked view would hold: rows with their addresses, and tiles."""

    def __init__(self, points, groups, settings, tile_size):
        self.points, self.groups = points, groups
        self.settings, self.tile_size = settings, tile_size
        self.rebuild(None)

    def fresh(self):
        rows = Dataset("points", self.points, self.groups, GROUPS)
        return fit(rows, self.settings, must_score=False)

    def rebuild(self, former):
        model = self.fresh()
        addresses = addresses_for(model.layout, self.tile_size, former)
        self.held, self.addresses = StoredTiles(model, addresses), addresses[model.layout.location]

    def tiles(self):
        return self.held.open()

    def change(self, is_removed, points, groups, by_rebuild=False):
        kept, removed = self.addresses[~is_removed], self.addresses[is_removed]
        self.points = np.concatenate([self.points[~is_removed], points])
        self.groups = np.concatenate([self.groups[~is_removed], groups])
        if by_rebuild:
            self.rebuild(np.append(kept, np.full(len(points), NOWHERE)))
            return
        tiles, next_tile = self.tiles(), max(self.held.rows, default=-1) + 1
        embedded = self.settings.metric.embed(points)[0]
        applied = rings.apply(tiles, removed, embedded, groups, lambda: next_tile, self.tile_size)
        self.held.save(tiles)
        self.held.flag(applied.outliers)
        moves = dict(zip(applied.moved_from.tolist(), applied.moved_to.tolist(), strict=True))
        kept = [moves.get(address, address) for address in kept.tolist()]
        self.addresses = np.array([*kept, *applied.added_at], np.int64)

    def assert_equals_fresh(self):
        expected, tiles = self.fresh().row_scores(), self.tiles()
        stages = (Part.K_DISTANCE, Part.LRD)
        if len(self.settings.ks) > 1:
            stages = (Part.CHOSEN_K_DISTANCE, Part.CHOSEN_LRD)
        found = np.column_stack(tiles.gather(self.addresses, Part.LOF, *stages, Part.COPIES))
        found[np.isnan(found[:, 0]), :3] = np.nan
        which, copies = np.unique(self.addresses, False, True, True)[1:]
        np.testing.assert_array_equal(found, np.column_stack([*expected[:3], copies[which]]))

        ids = tiles_of(self.addresses)
        listed = tiles.directory.tiles_in(np.ones(GROUPS, np.bool_))[0]
        assert sorted(self.held.rows) == ids.tolist() == listed.tolist()
        assert tiles.joined(ids, Part.COPIES)[0].sum() == len(self.points)
        flagged = np.flatnonzero(expected.is_outlier)
        assert self.held.outliers == {
            self.addresses[row]: (expected.lof[row], copies[which[row]]) for row in flagged
        }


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
        stored.change(
            rng.random(len(stored.points)) < share, *drawn(rng.integers(15)), rng.random() < 0.15
        )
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


def scattered(count):
    points, settings = np.random.default_rng(0).random((count, 2)), Settings.of(Options(k=4))
    return Stored(points, np.zeros(count, np.int32), settings, 8)


def test_a_small_change_reads_and_writes_few_tiles_and_pages(kernels):
    stored = scattered(20_000)
    tiles, asked = stored.tiles(), []
    for reader in (tiles, tiles.directory):
        reader._read = lambda ids, names, read=reader._read: asked.extend(ids) or read(ids, names)
    rings.apply(
        tiles, stored.addresses[:1], np.array([[0.5, 0.5]]), stored.groups[:1], lambda: 9999, 8
    )
    written = [tile for sheet in tiles.changes(["lof"], 1 << 20) for tile in sheet.tiles]
    assert len(stored.held.rows) > 2000 and len(stored.held.pages) > 1000
    assert len(asked) < 200 and 0 < len(written) < 30


def test_a_rebuild_moves_no_location_whose_tile_has_room(kernels):
    stored = scattered(2000)
    before, is_removed = stored.addresses, np.arange(2000) % 50 == 0
    new = np.random.default_rng(1).random((40, 2))
    stored.change(is_removed, new, stored.groups[:40], by_rebuild=True)
    assert (stored.addresses[:-40] == before[~is_removed]).all()
    stored.assert_equals_fresh()


def test_a_rebuild_cuts_afresh_when_the_tiles_are_mostly_empty(kernels):
    stored = scattered(2000)
    stored.change(np.arange(2000) % 10 > 0, stored.points[:0], stored.groups[:0], by_rebuild=True)
    assert len(stored.held.rows) < 50


@pytest.mark.parametrize("seed", range(10))
def test_a_rebuild_takes_any_former_addresses(kernels, seed):
    rng = np.random.default_rng(seed)
    stored = scattered(600)
    stored.groups = rng.integers(GROUPS, size=600).astype(np.int32)
    stored.rebuild(None)
    former, is_damaged = stored.addresses.copy(), rng.random(600) < rng.choice([0.02, 0.3])
    bad = [*former[:50], *(former[:50] + 100), -7, 2**62, 2**31 << 8, (2**30 - 2 << 8) + 255]
    former[is_damaged] = rng.choice(bad, is_damaged.sum())
    stored.rebuild(former)
    stored.assert_equals_fresh()
