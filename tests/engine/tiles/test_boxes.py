"""Bunches of points find the boxes that each point would find alone."""

import numpy as np
import pytest

from pglof.engine.tiles.boxes import Boxes, Bunches, tree_order


@pytest.mark.parametrize("seed", range(12))
def test_a_bunch_finds_what_comparing_every_pair_does(seed):
    rng = np.random.default_rng(seed)
    width, count = rng.integers(1, 6), rng.integers(1, 70)
    # Whole numbers put many points exactly on a side, or exactly at their limit.
    low = rng.integers(0, 9, (count, width)).astype(float)
    high, of_box = low + rng.integers(0, 5, low.shape), rng.integers(0, 2, count, np.int32)
    homes = np.sort(rng.integers(-1, 20, 90))
    points, groups = rng.integers(0, 12, (90, width)).astype(float), (homes % 3).astype(np.int32)
    limits, skip = rng.choice([0, 1, 4, np.inf], 90), rng.random(count) < 0.5
    gaps = np.maximum(low - points[:, None], points[:, None] - high).clip(0)
    squares = np.where(groups[:, None] == of_box, (gaps**2).sum(axis=2), np.nan)

    boxes, bunches = np.hstack([low, high]), Bunches.of(points, groups, homes)
    tree = Boxes(boxes, of_box, tree_order(boxes, of_box))
    is_near = ((squares <= limits[:, None]) & ~skip).any(axis=1)
    assert tree.any_near(bunches, limits, skip).tolist() == is_near.tolist()
    held, holders = np.nonzero(squares == 0)
    pairs = set(zip(bunches.bounds.searchsorted(held, "right") - 1, holders, strict=True))
    assert sorted(map(tuple, tree.holding(bunches, len(held)))) == sorted(pairs)
    assert not len(held) or tree.holding(bunches, len(held) - 1) is None
