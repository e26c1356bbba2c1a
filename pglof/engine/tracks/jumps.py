"""Find the fewest fixes whose removal leaves no step too fast.

Runs of up to LONGEST_RUN fixes may go. Of equally few, those go that leave the shortest way. Where
no run will do, the track is *broken*: it goes on from a new place, at a cost above any run's.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.indexing import offsets, spans
from pglof.engine.runtime.kernels import Floats, Ints, Mask, kernel, step
from pglof.engine.runtime.resources import resources
from pglof.engine.tracks.pace import LONGEST_RUN, Pace
from pglof.engine.tracks.steps import Steps, Tracks

_REACH = LONGEST_RUN + 1  # How many places back the fix that is kept before another can be.
_AT_ONCE = 1 << 14


class Jumps(NamedTuple):
    """Places in the tracks, in order."""

    removed: Ints
    breaks: Ints  # The fix after each break.


class _Ways(NamedTuple):
    """For each suspect, the best way that ends by keeping it."""

    is_first: Mask  # Of a stretch of suspects.
    must_stay: Mask
    cost: Ints
    length: Floats
    back: Ints  # How many places back the fix kept before it is. It is 0 after a break.


def find_jumps(tracks: Tracks, steps: Steps, pace: Pace, metric: Metric, trusted: Mask) -> Jumps:
    """No `trusted` fix is removed."""
    fast = steps.starts[steps.lengths > pace.farthest(tracks.things[steps.starts], steps.seconds)]
    suspects, is_first, is_edge = _around(tracks, fast)
    count = len(suspects)
    resources().plan(60 * count, "following the tracks around their jumps")
    ways = _Ways(
        is_first,
        trusted[suspects] | is_edge,
        np.empty(count, np.int64),
        np.empty(count),
        suspects * 0,
    )
    for lo in range(0, count, _AT_ONCE):
        resources().check()
        ends = suspects[lo : lo + _AT_ONCE].repeat(_REACH)
        starts = np.maximum(ends - np.tile(np.arange(1, _REACH + 1), len(ends) // _REACH), 0)
        lengths = tracks.distances(metric, starts, ends)
        seconds = tracks.times[ends] - tracks.times[starts]
        is_slow = lengths <= pace.farthest(tracks.things[ends], seconds)
        _extend(ways, lengths.reshape(-1, _REACH), is_slow.reshape(-1, _REACH), lo)
    is_kept = np.zeros(count, np.bool_)
    _retrace(ways, is_kept)
    return Jumps(suspects[~is_kept], suspects[is_kept & (ways.back == 0)])


def _around(tracks: Tracks, fast: Ints) -> tuple[Ints, Mask, Mask]:
    """The stretches of fixes near fast steps, since a run that goes always has such a step.

    Gives those fixes, which is the first of each stretch, and which are at an edge of one that is
    no end of its track. Those are too far from any fast step to go.
    """
    things = tracks.things[fast]
    first, end = tracks.things.searchsorted(things), tracks.things.searchsorted(things, "right")
    lo, hi = np.maximum(fast - LONGEST_RUN, first), np.minimum(fast + _REACH + 1, end)
    opens, closes = np.ones(len(fast), np.bool_), np.ones(len(fast), np.bool_)
    opens[1:] = closes[:-1] = lo[1:] >= hi[:-1]
    bounds = offsets(hi[closes] - lo[opens])
    is_first, is_edge = np.zeros(bounds[-1], np.bool_), np.zeros(bounds[-1], np.bool_)
    is_first[bounds[:-1]] = True
    is_edge[bounds[:-1]], is_edge[bounds[1:] - 1] = (lo > first)[opens], (hi < end)[closes]
    return spans(lo[opens], np.diff(bounds)), is_first, is_edge


@step
def _is_better(cost: int, length: float, best_cost: int, best_length: float) -> bool:
    return cost < best_cost or (cost == best_cost and length < best_length)


@kernel
def _extend(ways: _Ways, lengths: Floats, is_slow: Mask, lo: int) -> None:
    """Column b of the two tables is for the step from b + 1 places back."""
    for row in range(len(lengths)):
        at = lo + row
        if ways.is_first[at]:
            ways.cost[at], ways.length[at], ways.back[at] = 0, 0.0, 1
            continue
        cost, length, chosen = ways.cost[at - 1] + _REACH, ways.length[at - 1], 0
        for back in range(1, _REACH + 1):
            before = at - back
            longer = ways.length[before] + lengths[row, back - 1]
            if is_slow[row, back - 1] and _is_better(
                ways.cost[before] + back - 1, longer, cost, length
            ):
                cost, length, chosen = ways.cost[before] + back - 1, longer, back
            if ways.must_stay[before]:
                break
            if ways.is_first[before]:
                # All the fixes before this one can go.
                if back <= LONGEST_RUN and _is_better(back, 0.0, cost, length):
                    cost, length, chosen = back, 0.0, back + 1
                break
        ways.cost[at], ways.length[at], ways.back[at] = cost, length, chosen


@kernel
def _retrace(ways: _Ways, is_kept: Mask) -> None:
    end = len(is_kept)
    while end:
        first = end - 1
        while not ways.is_first[first]:
            first -= 1
        # The last fixes can go too.
        at = last = end - 1
        while last > max(first, end - _REACH) and not ways.must_stay[last]:
            last -= 1
            # Both costs leave out the fixes after `at`, which go either way.
            cost = ways.cost[last] + at - last
            if _is_better(cost, ways.length[last], ways.cost[at], ways.length[at]):
                at = last
        while at >= first:
            is_kept[at] = True
            at -= max(ways.back[at], 1)
        end = first
