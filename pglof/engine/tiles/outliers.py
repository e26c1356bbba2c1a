"""Find the stored locations whose scores are over their group's cut-off."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import stacked
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.engine.runtime.resources import released, resources
from pglof.engine.scoring.ranking import cutoffs
from pglof.engine.tiles.parts import Part
from pglof.engine.tiles.tile_cache import Tiles

# A score's value, copies and address, and what sorting them by group and value takes.
_RANKING_BYTES = 80


class Outliers(NamedTuple):
    """All the outlying locations of some tiles."""

    tiles: Ints
    addresses: Ints
    lof: Floats
    copies: Ints


def outliers_in(tiles: Tiles, ids: Ints) -> Outliers:
    """By the present cut-offs."""
    lof, copies = tiles.joined(ids, Part.LOF, Part.COPIES)
    window = tiles.window(ids)
    high = np.flatnonzero(lof > tiles.fitted.cutoffs[window.groups])
    return Outliers(ids, window.addresses[high], lof[high], copies[high])


def update_cutoffs(tiles: Tiles) -> Outliers:
    """Find each group's cut-off for `contamination` again. Only the top scores stay in memory."""
    limits = tiles.fitted.cutoffs
    ids = tiles.directory.tiles_in(np.ones(len(limits), np.bool_))[0]
    # The pieces are small, to leave most of the room to the top scores.
    pieces, rows = tiles.pieces(ids, 4 * _RANKING_BYTES), np.zeros(len(limits), np.int64)
    for piece in pieces:
        with released():
            (copies,) = tiles.joined(piece, Part.COPIES)
            rows += np.bincount(tiles.window(piece).groups, copies, len(rows)).astype(np.int64)

    top: list[np.ndarray] = [
        np.empty(0, dtype) for dtype in (np.int64, np.float64, np.int64, np.int32)
    ]
    for piece in pieces:
        with released():
            window = tiles.window(piece)
            need = _RANKING_BYTES * (len(top[0]) + int(window.slots.sum()))
            resources().plan(need, "finding the cut-off of contamination")
            more = (window.addresses, *tiles.joined(piece, Part.LOF, Part.COPIES), window.groups)
            _, lof, copies, groups = top = stacked([tuple(top), more])
        limits[:] = cutoffs(lof, copies, groups, rows, tiles.settings)
        high = np.flatnonzero(lof > limits[groups])
        top = [column[high] for column in top]
    return Outliers(np.concatenate([ids, tiles.dropped]), *top[:3])
