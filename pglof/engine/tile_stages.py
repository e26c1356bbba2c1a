"""Compute one stage for some stored locations, given the tiles that they name.

A refresh calls these on the rings around a change, and a large build on one region at a time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine import stages
from pglof.engine.directory import OUTLIERS, ROWS
from pglof.engine.kernels import Floats, Index, Ints, Mask
from pglof.engine.metric import sizes
from pglof.engine.packing import Named, Part, radii
from pglof.engine.resources import resources
from pglof.engine.scores import cutoffs, largest
from pglof.engine.tile_search import positioned, search
from pglof.engine.tiles import Tiles, Window


class ScoreRows(NamedTuple):
    """A row of the scores table for each location."""

    location: Ints
    lof: Floats
    k_distance: Floats
    lrd: Floats
    copies: Ints
    group_id: Index
    k_index: Index
    neighbors: Index


def points_at(tiles: Tiles, addresses: Ints) -> tuple[Floats, Index]:
    window = tiles.window(addresses)
    return tiles.get(Part.POINTS, addresses), window.groups[window.positions(addresses)]


def update_lists(tiles: Tiles, addresses: Ints) -> Named:
    settings = tiles.settings
    points, groups = points_at(tiles, addresses)
    size = sizes(points, settings.spherical)
    named = search(tiles, points, groups, size)
    tiles.put_lists(addresses, named)
    tiles.put(Part.RADII, addresses, radii(named.lists, size, settings.ks[-1], settings.spherical))
    tiles.relist(tiles.window(addresses).tiles)
    return named


def update_k_distance(tiles: Tiles, addresses: Ints, named: Named) -> Mask:
    near = _neighborhoods(tiles, addresses, named)[0]
    return tiles.put(Part.K_DISTANCE, addresses, stages.k_distance(near, tiles.settings))


def update_lrd(tiles: Tiles, addresses: Ints) -> Mask:
    near, window = _neighborhoods(tiles, addresses, tiles.lists(addresses), Part.K_DISTANCE)
    k_distance = tiles.joined(window, Part.K_DISTANCE)
    lrd = stages.lrd(near, k_distance[near.lists.own], k_distance, tiles.settings)
    return tiles.put(Part.LRD, addresses, lrd)


def update_lof(tiles: Tiles, addresses: Ints) -> tuple[Mask, ScoreRows]:
    settings = tiles.settings
    near, window = _neighborhoods(tiles, addresses, tiles.lists(addresses), Part.LRD)
    own = near.lists.own
    k_distance, lrd = tiles.get(Part.K_DISTANCE, addresses), tiles.joined(window, Part.LRD)
    by_k = stages.lof(near, k_distance, lrd[own], lrd, settings)
    groups = window.groups[own]
    scores = largest(by_k, k_distance, lrd[own], tiles.fitted.norms, groups, settings)
    counts = stages.neighbor_counts(near, scores.k_distance)
    copies = tiles.get(Part.COPIES, addresses)
    rows = ScoreRows(addresses, *scores[:3], copies, groups, scores.k_index, counts)
    return tiles.put(Part.LOF, addresses, scores.lof), rows


def _neighborhoods(
    tiles: Tiles, addresses: Ints, named: Named, *parts: Part
) -> tuple[stages.Neighborhoods, Window]:
    lists, window = positioned(tiles, named)
    tiles.load(window, Part.COPIES, *parts)
    size = sizes(tiles.get(Part.POINTS, addresses), tiles.settings.spherical)
    copies = tiles.joined(window, Part.COPIES)
    return stages.neighborhoods(lists, size, copies, tiles.settings), window


def count_outliers(tiles: Tiles, ids: Ints) -> None:
    """Recount these tiles' outliers in the directory, by the cut-offs as they stand."""
    window = Window(tiles.directory, ids)
    tiles.load(window, Part.LOF, Part.COPIES)
    flagged = tiles.joined(window, Part.LOF) > tiles.fitted.cutoffs[window.groups]
    rows = tiles.joined(window, Part.COPIES) * flagged
    counts = np.add.reduceat(rows, window.bounds[:-1]) if len(ids) else 0
    tiles.directory.entries[np.searchsorted(tiles.directory.ids, ids), OUTLIERS] = counts


def update_cutoffs(tiles: Tiles) -> None:
    """Under `contamination`: find each group's cut-off anew, holding only the top scores."""
    directory, limits = tiles.directory, tiles.fitted.cutoffs
    rows = np.bincount(directory.groups, directory.entries[:, ROWS], len(limits)).astype(np.int64)
    lof, copies, places = np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)
    batch = min(1 << 21, resources().max_memory // 1000)
    cuts = np.flatnonzero(np.diff(np.cumsum(directory.slots) // batch)) + 1
    for piece in np.split(np.arange(len(directory.ids)), cuts):
        window = Window(directory, directory.ids[piece])
        tiles.load(window, Part.LOF, Part.COPIES)
        lof = np.concatenate([lof, tiles.joined(window, Part.LOF)])
        copies = np.concatenate([copies, tiles.joined(window, Part.COPIES)])
        places = np.concatenate([places, np.repeat(piece, window.slots)])
        tiles.forget(window, Part.LOF, Part.COPIES)
        limits[:] = cutoffs(lof, copies, directory.groups[places], rows, tiles.settings)
        high = lof > limits[directory.groups[places]]
        lof, copies, places = lof[high], copies[high], places[high]
    directory.entries[:, OUTLIERS] = np.bincount(places, copies, len(directory.ids))
