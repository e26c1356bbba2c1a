"""Compute one stage for some stored locations, given the tiles that they name.

A refresh calls these on the rings around a change, and a large build on one region at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.engine import stages
from pglof.engine.runtime.indexing import stacked
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask
from pglof.engine.runtime.resources import in_portions, released, resources
from pglof.engine.scoring.ranking import Scores, largest
from pglof.engine.search.shortlist import Lists
from pglof.engine.tiles.addresses import SLOT_BITS, tiles_of
from pglof.engine.tiles.parts import Form, Part
from pglof.engine.tiles.tile_cache import Tiles
from pglof.engine.tiles.tile_lists import Named, radii, read_lists, write_lists
from pglof.engine.tiles.tile_search import merged, search, searching_bytes

_SCORING = "scoring the tiles"
# The parts that the last stage fills, of which some are there only for several values of k.
SCORE_PARTS = (Part.LOF, Part.CHOSEN_K_DISTANCE, Part.CHOSEN_LRD, Part.K_INDEX, Part.WITHIN)


def points_at(tiles: Tiles, addresses: Ints) -> tuple[Floats, Index]:
    return tiles.get(Part.POINTS, addresses), tiles.groups_at(addresses)


def score_parts(form: Form, near: stages.Neighborhoods, scores: Scores) -> dict[Part, NDArray[Any]]:
    within = stages.neighbor_counts(near, scores.k_distance)
    values = (*scores[:3], scores.k_index.astype(np.int64), within.astype(np.int64))
    return {
        part: each for part, each in zip(SCORE_PARTS, values, strict=True) if part in form.parts
    }


def update_lists(tiles: Tiles, addresses: Ints) -> Named:
    settings, budget = tiles.settings, resources()
    with released():
        budget.plan(80 * len(addresses), _SCORING)
        points, groups = points_at(tiles, addresses)
        size = settings.metric.sizes(points)

        def lists_of(some: slice) -> tuple[slice, Named]:
            return some, search(
                tiles, points[some], groups[some], size[some], addresses[some] >> SLOT_BITS
            )

        searches = []
        for some, found in in_portions(lists_of, len(addresses), searching_bytes(tiles)):
            budget.plan(found.nbytes, _SCORING)
            searches.append((some, found))
        named = merged(len(addresses), searches)
        searches.clear()
        write_lists(tiles, addresses, named)
        reach = radii(named.lists, size, settings.ks[-1], settings.metric)
        tiles.put(addresses, {Part.RADII: reach})
        tiles.relist(tiles_of(addresses))
    budget.plan(named.nbytes, _SCORING)
    return named


@released()
def update_k_distance(tiles: Tiles, addresses: Ints, named: Named) -> Mask:
    resources().plan(len(addresses) * (8 * len(tiles.settings.ks) + 40), _SCORING)
    near = _neighborhoods(tiles, addresses, named.lists, tiles.get(Part.COPIES, named.names))
    return tiles.put(addresses, {Part.K_DISTANCE: stages.k_distance(near)})[Part.K_DISTANCE]


@released()
def update_lrd(tiles: Tiles, addresses: Ints) -> Mask:
    def lrd(some: Ints) -> tuple[Floats]:
        lists, copies, k_distance = read_lists(tiles, some, Part.K_DISTANCE)
        near = _neighborhoods(tiles, some, lists, copies)
        return (tiles.settings.method.density(near, k_distance[lists.own], k_distance),)

    (values,) = _stage(tiles, addresses, lrd, len(tiles.settings.ks))
    return tiles.put(addresses, {Part.LRD: values})[Part.LRD]


@released()
def update_lof(tiles: Tiles, addresses: Ints) -> Mask:
    method, parts = tiles.settings.method, [p for p in SCORE_PARTS if p in tiles.form.parts]

    def lof(some: Ints) -> tuple[NDArray[Any], ...]:
        lists, copies, lrd = read_lists(tiles, some, Part.LRD)
        near = _neighborhoods(tiles, some, lists, copies)
        k_distance, own_lrd = tiles.get(Part.K_DISTANCE, some), lrd[lists.own]
        by_k = method.score(near, k_distance, own_lrd, lrd)
        method.normalize(by_k, tiles.fitted.norms, tiles.groups_at(some))
        return tuple(score_parts(tiles.form, near, largest(by_k, k_distance, own_lrd)).values())

    values = _stage(tiles, addresses, lof, len(parts))
    return tiles.put(addresses, dict(zip(parts, values, strict=True)))[Part.LOF]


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


def _neighborhoods(
    tiles: Tiles, addresses: Ints, lists: Lists, copies: Ints
) -> stages.Neighborhoods:
    points, groups = points_at(tiles, addresses)
    size = tiles.settings.metric.sizes(points)
    return tiles.settings.neighborhoods(lists, size, copies, tiles.fitted.ks, groups)
