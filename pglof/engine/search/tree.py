"""Build a k-d tree over the locations of each group."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.damage import check_groups
from pglof.engine.runtime.indexing import grouped, offsets
from pglof.engine.runtime.kernels import Floats, Index, Ints, allocating_kernel, kernel, step
from pglof.engine.runtime.simd import LEAF
from pglof.engine.runtime.threads import in_parallel

# Each side of a split has at least an eighth of the points, so no tree is deeper than this.
DEPTH = 192
# The columns of Forest.nodes: a node's range of points, the axis of its split, and its right child.
LO, HI, AXIS, RIGHT = range(4)
_SMALLEST = 8  # The fewest points on either side of a split.
_TASK = 1 << 16  # The most points in a subtree that one thread builds, in up to three dimensions.
# A split is chosen from a sample, which is larger for a node of more than _LARGE_NODE points.
_SMALL_SAMPLE, _LARGE_SAMPLE, _LARGE_NODE = 11, 63, 2048


class Forest(NamedTuple):
    """Points are in tree order. A node's left child is the next node; a leaf has RIGHT = 0."""

    points: Floats
    columns: Floats  # The points transposed, and padded so that scan_leaf can read past the last.
    order: Index  # Each point's position in the input.
    bounds: Ints  # Where each group starts.
    roots: Ints
    nodes: Index
    splits: Floats
    boxes: Floats  # Each node's lowest corner, then its highest.

    @property
    def groups(self) -> Index:
        return np.repeat(np.arange(len(self.roots), dtype=np.int32), np.diff(self.bounds))


def plant(points: Floats, members: Index, groups: Index, group_count: int) -> Forest:
    """Build a tree for each group of points[members], which must be distinct.

    `groups` has one entry for each member.
    """
    check_groups(groups, group_count)
    by_group, bounds = grouped(groups, group_count)
    count, dimensions = len(members), points.shape[1]
    firsts = offsets(np.maximum(1, 2 * (np.diff(bounds) // _SMALLEST) - 1))
    forest = Forest(
        points=np.empty((count, dimensions)),
        columns=np.empty((dimensions, count + LEAF)),
        order=by_group,
        bounds=bounds,
        roots=firsts[:-1].copy(),
        nodes=np.zeros((firsts[-1], 4), np.int32),
        splits=np.empty(firsts[-1]),
        boxes=np.empty((firsts[-1], 2 * dimensions)),
    )
    forest.nodes[forest.roots, LO], forest.nodes[forest.roots, HI] = bounds[:-1], bounds[1:]
    rows = members[by_group]
    task = max(_TASK * 3 // max(dimensions, 3), 256)

    # Large nodes are split level by level, and each small one is then finished by one thread.
    level, split, small = forest.roots, [], [forest.roots[:0]]
    while len(level):
        large = _sizes(forest, level) > task
        small.append(level[~large])
        level = level[large]
        _split_level(points, rows, forest, level)
        split.append(level)
        level = np.concatenate([level + 1, forest.nodes[level, RIGHT]])
    tops = np.concatenate(small)
    grain = max(1, len(tops) * task // (count + 1))
    in_parallel(lambda lo, hi: _finish(points, rows, forest, tops[lo:hi]), len(tops), grain)
    forest.columns[:, count:] = 0
    for level in reversed(split):
        _join_boxes(forest, level)
    return forest


def planting_bytes(dimensions: int) -> int:
    """The most bytes that `plant` needs for each point, including its caller's index arrays."""
    return 20 * dimensions + 50


def cells(forest: Forest, most: int) -> Ints:
    """Offsets that cut the points into k-d cells of at most `most` points, each in one group."""
    level, found = forest.roots, [forest.bounds]
    while len(level):
        level = level[_sizes(forest, level) > most]
        leaves = level[forest.nodes[level, RIGHT] == 0]
        found += [np.arange(lo, hi, most) for lo, hi in forest.nodes[leaves][:, [LO, HI]]]
        level = level[forest.nodes[level, RIGHT] > 0]
        found.append(forest.nodes[level + 1, HI].astype(np.int64))
        level = np.concatenate([level + 1, forest.nodes[level, RIGHT]])
    return np.unique(np.concatenate(found))


def _sizes(forest: Forest, nodes: Ints) -> Index:
    sizes: Index = forest.nodes[nodes, HI] - forest.nodes[nodes, LO]
    return sizes


def _split_level(points: Floats, rows: Index, forest: Forest, level: Ints) -> None:
    in_parallel(lambda lo, _: _split_large(points, rows, forest, level[lo]), len(level), 1)


@step
def box_distance(boxes: Floats, node: int, low: Floats, high: Floats) -> float:
    """The squared distance from a node's box to the box low..high.

    No two points of the boxes are closer than this.
    """
    total, dimensions = 0.0, len(low)
    for axis in range(dimensions):
        below, above = boxes[node, axis] - high[axis], low[axis] - boxes[node, dimensions + axis]
        gap = below if below > above else above
        gap = gap if gap > 0 else 0.0
        total += gap * gap
    return total


@step
def enclose(points: Floats, low: Floats, high: Floats) -> None:
    """Find the corners of the box around some points."""
    for axis in range(len(low)):
        low[axis] = high[axis] = points[0, axis]
    for point in range(1, len(points)):
        for axis in range(len(low)):
            low[axis] = min(low[axis], points[point, axis])
            high[axis] = max(high[axis], points[point, axis])


@step
def _sampled_split(points: Floats, rows: Index, sample: Floats) -> tuple[int, float]:
    """The widest axis of an even sample of the rows, and the sample's median along it."""
    size = _LARGE_SAMPLE if len(rows) > _LARGE_NODE else _SMALL_SAMPLE
    stride = len(rows) // size
    widest, axis = -1.0, 0
    for candidate in range(points.shape[1]):
        low = high = points[rows[stride // 2], candidate]
        for at in range(1, size):
            value = points[rows[at * stride + stride // 2], candidate]
            low = value if value < low else low
            high = value if value > high else high
        if high - low > widest:
            widest, axis = high - low, candidate
    for at in range(size):
        sample[at] = points[rows[at * stride + stride // 2], axis]
    median = -np.inf
    for at in range(size):
        below = 0
        for other in range(size):
            below += sample[other] < sample[at]
        value = sample[at] if below <= size // 2 else -np.inf
        median = value if value > median else median
    return axis, median


@step
def _partition(
    points: Floats, rows: Index, order: Index, axis: int, pivot: float, spare: Index
) -> int:
    """Move the rows below the pivot to the front, in order, and return their count.

    Each row is written to both sides and only one side advances, which avoids a branch.
    """
    left = right = 0
    for at in range(len(rows)):
        row, place = rows[at], order[at]
        below = points[np.uint32(row), np.uint32(axis)] < pivot
        rows[np.uint64(left)], order[np.uint64(left)] = row, place
        spare[np.uint64(right), 0], spare[np.uint64(right), 1] = row, place
        left += below
        right += 1 - below
    for at in range(right):
        rows[np.uint64(left + at)], order[np.uint64(left + at)] = spare[at, 0], spare[at, 1]
    return left


@kernel
def _split(
    points: Floats, rows: Index, order: Index, sample: Floats, spare: Index
) -> tuple[int, float, int]:
    """Split the rows near their middle, and return the axis, the pivot and the left side's size.

    Rows equal to the pivot may fall on either side.
    """
    axis, pivot = _sampled_split(points, rows, sample)
    least = max(_SMALLEST, len(rows) // 8)
    lo, hi, middle = 0, len(rows), len(rows) // 2
    while True:
        cut = lo + _partition(points, rows[lo:hi], order[lo:hi], axis, pivot, spare)
        if cut > len(rows) - least:
            hi = cut
        elif cut >= least:
            return axis, pivot, cut
        else:
            above = np.nextafter(pivot, np.inf)
            lo = cut + _partition(points, rows[cut:hi], order[cut:hi], axis, above, spare)
            if lo >= least:
                return axis, pivot, min(lo, middle)
        # The split was too uneven. Try a pseudo-random pivot from the rows that remain. The
        # constants only scramble lo and hi, so the tree is the same on every run.
        pivot = points[rows[lo + (lo * 40503 + hi * 2654435761) // 7 % (hi - lo)], axis]


@step
def _branch(forest: Forest, node: int, axis: int, pivot: float, cut: int) -> None:
    """Give a node its two children.

    A subtree of n points has at most 2 * (n // _SMALLEST) - 1 nodes, so the right child is placed
    after that much room for the left subtree.
    """
    nodes = forest.nodes
    right = node + 2 * (cut // _SMALLEST)
    nodes[node, AXIS], nodes[node, RIGHT], forest.splits[node] = axis, right, pivot
    nodes[node + 1, LO], nodes[node + 1, HI] = nodes[node, LO], nodes[node, LO] + cut
    nodes[right, LO], nodes[right, HI] = nodes[node, LO] + cut, nodes[node, HI]


@allocating_kernel
def _split_large(points: Floats, rows: Index, forest: Forest, node: int) -> None:
    lo, hi = forest.nodes[node, LO], forest.nodes[node, HI]
    spare = np.empty((hi - lo + 1, 2), np.int32)
    sample = np.empty(_LARGE_SAMPLE)
    axis, pivot, cut = _split(points, rows[lo:hi], forest.order[lo:hi], sample, spare)
    _branch(forest, node, axis, pivot, cut)


@allocating_kernel
def _finish(points: Floats, rows: Index, forest: Forest, tops: Ints) -> None:
    """Build whole subtrees, each on a compact copy of its points, which stays in the cache."""
    for top in tops:
        first, count = forest.nodes[top, LO], forest.nodes[top, HI] - forest.nodes[top, LO]
        local, at = np.empty((count, points.shape[1])), np.empty(count, np.int32)
        for item in range(count):
            at[item] = item
            for axis in range(points.shape[1]):
                local[item, axis] = points[rows[first + item], axis]
        queue = np.empty(count // 4 + 1, np.int64)
        sample, spare = np.empty(_LARGE_SAMPLE), np.empty((count + 1, 2), np.int32)
        _grow(local, at, forest, top, queue, sample, spare)


@kernel
def _grow(
    local: Floats, at: Index, forest: Forest, top: int, queue: Ints, sample: Floats, spare: Index
) -> None:
    nodes, first, dimensions = forest.nodes, forest.nodes[top, LO], local.shape[1]
    queue[0], done, size = top, 0, 1
    while done < size:
        node = queue[done]
        done += 1
        lo, hi = nodes[node, LO], nodes[node, HI]
        if hi - lo > LEAF:
            rows = at[lo - first : hi - first]
            axis, pivot, cut = _split(local, rows, forest.order[lo:hi], sample, spare)
            _branch(forest, node, axis, pivot, cut)
            queue[size], queue[size + 1] = node + 1, nodes[node, RIGHT]
            size += 2
            continue
        for axis in range(dimensions):
            low, high = np.inf, -np.inf
            for place in range(lo, hi):
                value = local[at[place - first], axis]
                forest.points[place, axis] = forest.columns[axis, place] = value
                low = value if value < low else low
                high = value if value > high else high
            forest.boxes[node, axis], forest.boxes[node, dimensions + axis] = low, high
    _join_boxes(forest, queue[:size])


@kernel
def _join_boxes(forest: Forest, parents_first: Ints) -> None:
    boxes, dimensions = forest.boxes, forest.points.shape[1]
    for node in parents_first[::-1]:
        right = forest.nodes[node, RIGHT]
        if right:
            for low in range(dimensions):
                high = dimensions + low
                boxes[node, low] = min(boxes[node + 1, low], boxes[right, low])
                boxes[node, high] = max(boxes[node + 1, high], boxes[right, high])
