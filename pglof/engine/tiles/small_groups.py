"""Find the k of each stored group, where k was left out and so depends on the group's size."""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.kernels import Ints, Mask
from pglof.engine.runtime.resources import released
from pglof.engine.tiles.packing import Part
from pglof.engine.tiles.tile_cache import Tiles, Window


def update_group_ks(tiles: Tiles) -> Mask:
    """Set `fitted.ks` from the locations that the tiles hold now. Gives the groups that changed."""
    settings, directory, ks = tiles.settings, tiles.directory, tiles.fitted.ks
    if not settings.adapts_k:
        return np.zeros(len(ks), np.bool_)
    # Every tile holds a location. So a group with enough tiles has the full k, and is not read.
    locations = np.bincount(directory.groups, minlength=len(ks))
    may_be_small = settings.group_ks(locations) < settings.ks[-1]
    locations[may_be_small] = 0
    window = Window(directory, directory.ids[may_be_small[directory.groups]])
    for piece in tiles.pieces(window, 64):
        with released():
            in_use = tiles.joined(piece, Part.COPIES) > 0
            locations += np.bincount(piece.groups[in_use], minlength=len(ks))
    before = ks.copy()
    ks[:] = settings.group_ks(locations)
    changed: Mask = ks != before
    return changed


def addresses_in(tiles: Tiles, groups: Mask) -> Ints:
    """The address of every location in these groups."""
    window = Window(tiles.directory, tiles.directory.ids[groups[tiles.directory.groups]])
    return window.addresses[tiles.joined(window, Part.COPIES) > 0]
