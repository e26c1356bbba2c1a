"""Put each thing's fixes in order of time, and measure the steps between them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.indexing import grouped, ranked, taken
from pglof.engine.runtime.kernels import Floats, Index, Ints, Mask, kernel
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.search.distances import squared_distance

_AT_ONCE = 1 << 15


class Tracks(NamedTuple):
    """Fixes, by thing and then by time."""

    rows: Index  # Where each was among those that were given.
    points: Floats
    things: Index
    times: Floats  # In seconds.

    @classmethod
    def of(cls, points: Floats, things: Index, times: Floats, usable: Mask) -> Tracks:
        """Fixes at one time go by their points, so that the order of the rows changes nothing."""
        # The rows that cannot be used make up a last thing, which is cut off.
        count = int(things.max(initial=0)) + 1
        labels = np.where(usable, things, np.int32(count))
        resources().check()
        order, bounds = grouped(labels, count + 1)
        order = order[: bounds[count]]
        ours, at = (
            np.arange(count, dtype=np.int32).repeat(np.diff(bounds[:-1])),
            taken(times, order),
        )
        is_same = ours[1:] == ours[:-1]
        # Most tables were written in order of time already.
        if (is_same & (at[1:] < at[:-1])).any():
            _sort_each(order, at, bounds[:-1])
        resources().check()
        repeats = np.append(False, is_same & (at[1:] == at[:-1]))
        if len(tied := np.flatnonzero(repeats | np.append(repeats[1:], False))):
            keys = (*taken(points, order[tied]).T, np.cumsum(~repeats[tied]))
            order[tied] = order[tied][np.lexsort(keys)]
        return cls(order, taken(points, order), ours, at)

    def only(self, places: Ints) -> Tracks:
        rows, points, things, times = self
        return Tracks(rows[places], taken(points, places), things[places], times[places])

    def distances(self, metric: Metric, starts: Ints, ends: Ints) -> Floats:
        """Between the fixes at these places."""
        result = np.empty(len(starts))

        def measure(lo: int, hi: int) -> None:
            a, b, squares = starts[lo:hi], ends[lo:hi], result[lo:hi]
            _squares(self.points, a, b, squares)
            metric.from_squares(squares, lambda at: (self.points[a[at]], self.points[b[at]]))

        in_parallel(measure, len(starts))
        return result


def _sort_each(order: Index, times: Floats, bounds: Ints) -> None:
    """Sort each thing's part of both arrays. A few things at a time stay in the cache."""
    firsts = bounds.searchsorted(np.arange(0, len(times), _AT_ONCE), "right") - 1
    cuts = np.unique(np.append(firsts, len(bounds) - 1))

    def sort(piece: int, _: int) -> None:
        some = bounds[cuts[piece] : cuts[piece + 1] + 1]
        span, things = slice(some[0], some[-1]), np.arange(len(some) - 1, dtype=np.int32)
        by_time = ranked(times[span], things.repeat(np.diff(some)), len(things))[0]
        order[span], times[span] = order[span][by_time], times[span][by_time]

    in_parallel(sort, len(cuts) - 1, 1)


class Steps(NamedTuple):
    """From each fix to the next of the same thing."""

    starts: Ints
    lengths: Floats
    seconds: Floats

    @classmethod
    def of(cls, tracks: Tracks, metric: Metric) -> Steps:
        starts = np.flatnonzero(tracks.things[1:] == tracks.things[:-1])
        lengths = tracks.distances(metric, starts, starts + 1)
        return cls(starts, lengths, taken(np.diff(tracks.times), starts))


@kernel
def _squares(points: Floats, starts: Ints, ends: Ints, squares: Floats) -> None:
    for at in range(len(starts)):
        squares[at] = squared_distance(points[starts[at]], points[ends[at]])
