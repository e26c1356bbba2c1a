"""Shortlist the neighbours of all of a forest's own points, comparing each pair only once.

Each point keeps the candidates with the lowest rough distances, and only those are measured
exactly. That is enough for a point if its last candidate is clearly too far. Where rounding or ties
leave it in doubt, `product_search` takes over.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, allocating_kernel, kernel, step
from pglof.engine.runtime.simd import CEILING, LANES, NORM, ROWS, STRIP, lowest_bit, multiply, sift
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.distances import squared_distances, squared_tie_limit
from pglof.engine.search.shortlist import Lists, Overflow, record
from pglof.engine.search.strips import (
    Singles,
    Strips,
    blank_strips,
    ceiling,
    fill_strip,
    strip_bytes,
    unit_for,
)
from pglof.engine.search.tree import Forest, box_distance, cells, enclose

# The most points in a cell. Two cells are compared whole, unless their boxes are too far apart.
_CELL = 1024


class Shortlists(NamedTuple):
    """A row for each point, nearest first. The squares are rough until they are confirmed."""

    squares: Floats
    ids: Index
    limits: Floats  # No neighbour has a larger square than this.
    is_in_doubt: Mask


class Cells(NamedTuple):
    bounds: Ints  # Where each starts among the points.
    first_strips: Ints
    groups: Index
    boxes: Floats
    units: Floats


def shortlist_bytes(forest: Forest, k: int) -> int:
    """The memory that `shortlists_of` takes."""
    count, dimensions = forest.points.shape
    padded = count + count // 8 + STRIP * len(forest.roots)
    return int(count * (12 * _width(k, dimensions) + 9) + padded * strip_bytes(dimensions))


def shortlists_of(forest: Forest, sizes: Floats, k: int) -> Shortlists:
    count, dimensions = forest.points.shape
    bounds = cells(forest, _CELL)
    groups, first_strips = forest.groups[bounds[:-1]], offsets(-(-np.diff(bounds) // STRIP))
    total, shape = len(groups), (count, _width(k, dimensions))
    made = Cells(bounds, first_strips, groups, np.empty((total, 2 * dimensions)), np.empty(total))
    strips = blank_strips(int(first_strips[-1]), dimensions)
    found = Shortlists(
        np.empty(shape), np.zeros(shape, np.int32), np.empty(count), np.empty(count, np.bool_)
    )
    grain = max(1, _CELL * total // (2 * count))
    in_parallel(partial(_prepare, forest, made, strips, found), total, grain)
    for pairs in _rounds(groups):
        some = max(grain, min(len(pairs) // 16, 1024 // dimensions))
        in_parallel(partial(_compare, made, strips, found, pairs), len(pairs), some)
    in_parallel(partial(_confirm, forest.points, sizes, k, made, strips, found), total, grain)
    return found


def _width(k: int, dimensions: int) -> int:
    """With more neighbours or more dimensions, the distances after the k-th lie closer to it."""
    return -(-(k + 4 + k // 8 + dimensions // 64) // LANES) * LANES


def _rounds(groups: Index) -> Iterator[Ints]:
    """Every pair of cells in one group. No cell is twice in a round, so threads share no list.

    In round r, a group's cell i meets its cell i xor r. Near cells thus tend to meet first.
    """
    cell = np.arange(len(groups))
    first, end = groups.searchsorted(groups), groups.searchsorted(groups, "right")
    for number in range(1 << int((end - first - 1).max()).bit_length()):
        if number & (number - 1) == 0:
            goes_on = end - first > number
            cell, first, end = cell[goes_on], first[goes_on], end[goes_on]
        other = first + ((cell - first) ^ number)
        yield np.column_stack([cell, other])[(cell <= other) & (other < end)]


@allocating_kernel
def _prepare(
    forest: Forest, made: Cells, strips: Strips, found: Shortlists, lo: int, hi: int
) -> None:
    dimensions, spare = forest.points.shape[1], np.empty(strips.words.shape[1], np.int32)
    for cell in range(lo, hi):
        group = forest.points[
            forest.bounds[made.groups[cell]] : forest.bounds[made.groups[cell] + 1]
        ]
        centre, span = group[len(group) // 2], slice(made.bounds[cell], made.bounds[cell + 1])
        points, unit = forest.points[span], unit_for(group, centre)
        made.units[cell], found.squares[span] = unit, np.inf
        enclose(points, made.boxes[cell, :dimensions], made.boxes[cell, dimensions:])
        for at in range(0, len(points), STRIP):
            strip = made.first_strips[cell] + at // STRIP
            fill_strip(points[at:], centre, unit, strips.words[strip], strips.terms[strip], spare)
            strips.terms[strip, CEILING, : len(points) - at] = np.inf


@allocating_kernel
def _compare(made: Cells, strips: Strips, found: Shortlists, pairs: Ints, lo: int, hi: int) -> None:
    block = (np.empty((ROWS, STRIP), np.float32), np.empty(ROWS, np.int64))
    candidate, dimensions = (np.empty(1), np.empty(1, np.int32)), made.boxes.shape[1] // 2
    for pair in range(lo, hi):
        one, other = pairs[pair, 0], pairs[pair, 1]
        low, high = made.boxes[other, :dimensions], made.boxes[other, dimensions:]
        gap = box_distance(made.boxes, one, low, high) * made.units[one] * made.units[one]
        if _is_within_reach(made, strips, one, gap) or _is_within_reach(made, strips, other, gap):
            _compare_cells(made, strips, found, one, other, block, candidate)


@step
def _is_within_reach(made: Cells, strips: Strips, cell: int, gap: float) -> bool:
    for strip in range(made.first_strips[cell], made.first_strips[cell + 1]):
        for lane in range(STRIP):
            if strips.terms[strip, CEILING, lane] >= gap:
                return True
    return False


@kernel
def _compare_cells(
    made: Cells,
    strips: Strips,
    found: Shortlists,
    one: int,
    other: int,
    block: tuple[Singles, Ints],
    candidate: tuple[Floats, Index],
) -> None:
    """A point's ceiling is the last rough square in its shortlist."""
    (words, terms), (squares, hits), firsts = strips, block, made.first_strips
    for left in range(firsts[one], firsts[one + 1]):
        ours = made.bounds[one] + (left - firsts[one]) * STRIP
        for right in range(max(left, firsts[other]), firsts[other + 1]):
            theirs = made.bounds[other] + (right - firsts[other]) * STRIP
            for first in range(0, min(STRIP, made.bounds[one + 1] - ours), ROWS):
                rows = multiply(
                    words[left], terms[left], first, words[right], terms[right], squares, hits
                )
                while rows:
                    row = lowest_bit(rows)
                    rows &= rows - 1
                    mask, p = hits[row], ours + first + row
                    while mask:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        square, q = squares[row, lane], theirs + lane
                        if p < q and square < terms[left, CEILING, first + row]:
                            terms[left, CEILING, first + row] = _add(found, p, q, square, candidate)
                        if p < q and square < terms[right, CEILING, lane]:
                            terms[right, CEILING, lane] = _add(found, q, p, square, candidate)


@step
def _add(
    found: Shortlists, point: int, other: int, square: float, candidate: tuple[Floats, Index]
) -> float:
    """Put a candidate in a point's shortlist, and give the last square there."""
    best, best_ids = found.squares[point], found.ids[point]
    candidate[0][0], candidate[1][0] = square, other
    for at in range(0, len(best), LANES):
        sift(best, best_ids, at, candidate[0], candidate[1], 1)
    return float(best[len(best) - 1])


@allocating_kernel
def _confirm(
    points: Floats,
    sizes: Floats,
    k: int,
    made: Cells,
    strips: Strips,
    found: Shortlists,
    lo: int,
    hi: int,
) -> None:
    """Measure each point's candidates exactly, four at a time, until the rest are too far."""
    width, dimensions = found.squares.shape[1], points.shape[1]
    rough, ids, exact = np.empty(width), np.empty(width, np.int32), np.empty(4)
    candidate = (np.empty(1), np.empty(1, np.int32))
    for cell in range(lo, hi):
        for point in range(made.bounds[cell], made.bounds[cell + 1]):
            strip, lane = divmod(point - made.bounds[cell], STRIP)
            norm = strips.terms[made.first_strips[cell] + strip, NORM, lane]
            best, count, done, limit = found.squares[point], 0, 0, np.inf
            for at in range(width):
                rough[at], ids[at], best[at] = best[at], found.ids[point, at], np.inf
                count += rough[at] < np.inf
            while done < count and rough[done] < ceiling(limit, norm, made.units[cell], dimensions):
                some = ids[done : min(done + 4, count)]
                squared_distances(points[point], points, some, exact)
                for at in range(len(some)):
                    _add(found, point, some[at], exact[at], candidate)
                done += len(some)
                if done >= k:
                    limit = squared_tie_limit(best[k - 1], sizes[point])
            found.limits[point] = limit
            found.is_in_doubt[point] = rough[-1] < ceiling(
                limit, norm, made.units[cell], dimensions
            )


@kernel
def record_sure(
    found: Shortlists, k: int, lists: Lists, overflow: Overflow, lo: int, hi: int
) -> None:
    """Record those of the points lo..hi that are not in doubt."""
    for point in range(lo, hi):
        if not found.is_in_doubt[point]:
            lists.own[point] = point
            limit = found.limits[point]
            record(found.squares[point], found.ids[point], k, limit, point, lists, overflow)
