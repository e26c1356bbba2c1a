"""Compute one stage for some stored locations, given the tiles that they name.

A refresh calls these on the rings around a change, and a large build on one region at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pglof.engine import stages
from pglof.engine.runtime.indexing import stacked
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import in_portions, released, resources
from pglof.engine.scoring.ranking import cutoffs, largest
from pglof.engine.search.shortlist import Lists
from pglof.engine.tiles.directory import OUTLIERS, ROWS
from pglof.engine.tiles.packing import SLOT_BITS, Named, Part, radii
from pglof.engine.tiles.tile_cache import Tiles, Window
from pglof.engine.tiles.tile_search import merged, positioned, search, searching_bytes

_SCORING = "scoring the tiles"
# A score's value, copies and tile, and what sorting them by group and value takes.
_RANKING_BYTES = 80


class ScoreRows(NamedTuple):
    """A row of the scores table for each location."""

    address: Ints
    lof: Floats
    k_distance: Floats
    lrd: Floats
    copies: Ints
    group_id: Index
    k_index: Index
    neighbors: Index


def points_at(tiles: Tiles, addresses: Ints) -> tuple[Floats, Index]:
    window = tiles.window(addresses)
    groups = window.tile_groups[np.searchsorted(window.tiles, addresses >> SLOT_BITS)]
    return tiles.get(Part.POINTS, addresses), groups


def update_lists(tiles: Tiles, addresses: Ints) -> Named:
    settings, budget = tiles.settings, resources()
    with released():
        budget.plan(80 * len(addresses), _SCORING)
        points, groups = points_at(tiles, addresses)
        size = settings.metric.sizes(points)

        def lists_of(some: slice) -> tuple[slice, Named]:
            return some, search(tiles, points[some], groups[some], size[some])

        searches = []
        for some, found in in_portions(lists_of, len(addresses), searching_bytes(tiles)):
            budget.plan(found.nbytes, _SCORING)
            searches.append((some, found))
        named = merged(len(addresses), searches)
        searches.clear()
        tiles.put_lists(addresses, named)
        reach = radii(named.lists, size, settings.ks[-1], settings.metric)
        tiles.put(Part.RADII, addresses, reach)
        tiles.relist(tiles.window(addresses).tiles)
    budget.plan(named.nbytes, _SCORING)
    return named


@released()
def update_k_distance(tiles: Tiles, addresses: Ints, named: Named) -> Mask:
    resources().plan(len(addresses) * (8 * len(tiles.settings.ks) + 40), _SCORING)
    near = _neighborhoods(tiles, addresses, named.lists, tiles.get(Part.COPIES, named.names))
    return tiles.put(Part.K_DISTANCE, addresses, stages.k_distance(near))


@released()
def update_lrd(tiles: Tiles, addresses: Ints) -> Mask:
    def lrd(some: Ints) -> tuple[Floats]:
        near, _, k_distance = _stored_neighborhoods(tiles, some, Part.K_DISTANCE)
        return (tiles.settings.method.density(near, k_distance[near.lists.own], k_distance),)

    return tiles.put(Part.LRD, addresses, *_stage(tiles, addresses, lrd, len(tiles.settings.ks)))


def update_lof(tiles: Tiles, addresses: Ints) -> tuple[Mask, ScoreRows]:
    settings = tiles.settings

    def lof(some: Ints) -> ScoreRows:
        near, window, lrd = _stored_neighborhoods(tiles, some, Part.LRD)
        own = near.lists.own
        k_distance, copies = tiles.gather(some, Part.K_DISTANCE, Part.COPIES)
        groups = window.groups[own]
        by_k = settings.method.score(near, k_distance, lrd[own], lrd)
        settings.method.normalize(by_k, tiles.fitted.norms, groups)
        scores = largest(by_k, k_distance, lrd[own])
        counts = stages.neighbor_counts(near, scores.k_distance)
        return ScoreRows(some, *scores[:3], copies, groups, scores.k_index, counts)

    rows = ScoreRows(*_stage(tiles, addresses, lof, len(ScoreRows._fields)))
    return tiles.put(Part.LOF, addresses, rows.lof), rows


def _stage(
    tiles: Tiles, addresses: Ints, compute: Callable[[Ints], tuple[NDArray[Any], ...]], words: int
) -> list[NDArray[Any]]:
    """Run `compute` on the addresses, in portions that fit. It gives `words` numbers for each."""
    ks, budget = tiles.settings.ks, resources()
    # The results are in memory twice while their portions are joined.
    budget.plan(16 * words * len(addresses), _SCORING)
    beside_lists = 32 * len(ks) + 100

    def work(some: slice) -> tuple[NDArray[Any], ...]:
        budget.plan(beside_lists * len(addresses[some]), _SCORING)
        return compute(addresses[some])

    return stacked(in_portions(work, len(addresses), 100 * ks[-1] + beside_lists))


def _stored_neighborhoods(
    tiles: Tiles, addresses: Ints, stage: Part
) -> tuple[stages.Neighborhoods, Window, Floats]:
    """The neighbourhoods, the window that their lists index, and `stage` for all of its slots."""
    lists, window = positioned(tiles, tiles.lists(addresses))
    tiles.load(window, Part.COPIES, stage)
    copies, values = tiles.joined(window, Part.COPIES), tiles.joined(window, stage)
    return _neighborhoods(tiles, addresses, lists, copies), window, values


def _neighborhoods(
    tiles: Tiles, addresses: Ints, lists: Lists, copies: Ints
) -> stages.Neighborhoods:
    points, groups = points_at(tiles, addresses)
    size = tiles.settings.metric.sizes(points)
    return tiles.settings.neighborhoods(lists, size, copies, tiles.fitted.ks, groups)


@released()
def count_outliers(tiles: Tiles, ids: Ints) -> None:
    """Count these tiles' outliers by the present cut-offs, and note that in the directory."""
    window = Window(tiles.directory, ids)
    tiles.load(window, Part.LOF, Part.COPIES)
    flagged = tiles.joined(window, Part.LOF) > tiles.fitted.cutoffs[window.groups]
    rows = tiles.joined(window, Part.COPIES) * flagged
    counts = np.add.reduceat(rows, window.bounds[:-1]) if len(ids) else 0
    tiles.directory.entries[np.searchsorted(tiles.directory.ids, ids), OUTLIERS] = counts


def update_cutoffs(tiles: Tiles) -> None:
    """Find each group's cut-off for `contamination` again. Only the top scores stay in memory."""
    directory, limits = tiles.directory, tiles.fitted.cutoffs
    rows = np.bincount(directory.groups, directory.entries[:, ROWS], len(limits)).astype(np.int64)
    lof, copies, places = np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)
    # The pieces are small, to leave most of the room to the top scores.
    for window in tiles.pieces(Window(directory, directory.ids), 4 * _RANKING_BYTES):
        with released():
            need = _RANKING_BYTES * (len(lof) + int(window.bounds[-1]))
            resources().plan(need, "finding the cut-off of contamination")
            tiles.load(window, Part.LOF, Part.COPIES)
            lof = np.concatenate([lof, tiles.joined(window, Part.LOF)])
            copies = np.concatenate([copies, tiles.joined(window, Part.COPIES)])
        piece = np.searchsorted(directory.ids, window.tiles)
        places = np.concatenate([places, np.repeat(piece, window.slots)])
        limits[:] = cutoffs(lof, copies, directory.groups[places], rows, tiles.settings)
        high = lof > limits[directory.groups[places]]
        lof, copies, places = lof[high], copies[high], places[high]
    directory.entries[:, OUTLIERS] = np.bincount(places, copies, len(directory.ids))
