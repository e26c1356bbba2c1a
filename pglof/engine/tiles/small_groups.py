"""Find the k of each stored group, where k was left out and so depends on the group's size."""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.kernels import Ints, Mask
from pglof.engine.runtime.resources import released
from pglof.engine.tiles.parts import Part
from pglof.engine.tiles.tile_cache import Tiles


def update_group_ks(tiles: Tiles) -> Mask:
    """Set `fitted.ks` from the locations that the tiles hold now. Gives the groups that changed."""
    settings, directory, ks = tiles.settings, tiles.directory, tiles.fitted.ks
    if not settings.adapts_k:
        return np.zeros(len(ks), np.bool_)

    def may_be_small() -> Mask:
        """Every tile holds a location. So a group with enough tiles has the full k."""
        least = np.bincount(directory.some_groups, minlength=len(ks))
        return settings.group_ks(least) < settings.ks[-1]

    # Reading a group's pages shows more of its tiles, which may spare reading those.
    directory.tiles_in(may_be_small())
    is_counted, locations = may_be_small(), np.zeros(len(ks), np.int64)
    for piece in tiles.pieces(directory.tiles_in(is_counted)[0], 64):
        with released():
            in_use = tiles.joined(piece, Part.COPIES)[0] > 0
            locations += np.bincount(tiles.window(piece).groups[in_use], minlength=len(ks))
    before = ks.copy()
    ks[:] = np.where(is_counted, settings.group_ks(locations), settings.ks[-1])
    changed: Mask = ks != before
    return changed


def addresses_in(tiles: Tiles, ids: Ints) -> Ints:
    """The address of every location in these tiles."""
    in_use = tiles.joined(ids, Part.COPIES)[0] > 0
    return tiles.window(ids).addresses[in_use]
