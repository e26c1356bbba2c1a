"""Learn from the tracks themselves how fast a step may be."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.runtime.resources import resources
from pglof.engine.tracks.steps import Steps, Tracks

LONGEST_RUN = 10
# The limit is this many times the speed of a fast step, which is the 95th percentile.
_TIMES_FAST, _FAST = 8, 0.95
# Most of that margin is for the jitter of brief steps. Over a long time, this share is left.
_LASTING = 1 / 3
# In a short track even one jump is over 5% of the steps. So this many never count as fast steps,
# unless they are on the globe and under _ORDINARY metres a second.
_LEFT_OUT, _ORDINARY = 6, 10
# A speed that is kept up for more steps than a run has is real, however rare it is.
_KEPT_UP = LONGEST_RUN + 2


class Pace(NamedTuple):
    # No step counts as briefer than this, so that neither equal times nor jitter make a speed.
    least_seconds: float
    usual_limit: float
    limits: Floats  # Of each thing.
    # The share of its limit at which a thing can go on, once `least_seconds` have passed.
    lasting: float = 1.0

    def farthest(self, things: Index, seconds: Floats) -> Floats:
        """How far these things can go in so many seconds."""
        more = np.maximum(seconds - self.least_seconds, 0)
        return self.limits.take(things) * (self.least_seconds + self.lasting * more)


def pace_of(tracks: Tracks, steps: Steps, metric: Metric, max_speed: float | None) -> Pace:
    count, takes_time = int(tracks.things.max(initial=0)) + 1, steps.seconds > 0
    timed = steps.seconds[takes_time]
    least = _ranked(timed, (len(timed) - 1) // 2) if len(timed) else 1.0
    if max_speed is not None:
        return Pace(least, max_speed, np.full(count, max_speed))

    speeds = steps.lengths / np.maximum(steps.seconds, least)
    # Fixes at one time are in no known order, so the steps between them say nothing.
    moves = speeds[takes_time & (speeds > 0)]
    if not len(moves):
        return Pace(least, np.inf, np.full(count, np.inf))
    last = len(moves) - 1
    left_out = min(_LEFT_OUT, int((moves > _ORDINARY).sum()) if metric.is_geographic else last)
    fast = _ranked(moves, max(last // 2, min(math.ceil(_FAST * last), last - left_out)))
    # Where things stand still nearly all the time, the percentile is only their jitter.
    kept_up = _kept_up(tracks, steps, speeds, metric, count)
    fast = max(fast, float(np.median(kept_up[kept_up > 0])) if kept_up.any() else 0)
    return Pace(least, _TIMES_FAST * fast, _TIMES_FAST * np.maximum(fast, kept_up), _LASTING)


def _ranked(values: Floats, rank: int) -> float:
    """This reorders the values."""
    resources().check()
    values.partition(rank)
    return float(values[rank])


def _kept_up(tracks: Tracks, steps: Steps, speeds: Floats, metric: Metric, count: int) -> Floats:
    """For each thing, the highest speed that every step of a stretch reaches.

    The stretch must lead somewhere, which a scatter of bad fixes does not.
    """
    whole = len(speeds) // _KEPT_UP * _KEPT_UP
    starts, ends = steps.starts[:whole:_KEPT_UP].copy(), steps.starts[_KEPT_UP - 1 :: _KEPT_UP] + 1
    way = steps.lengths[:whole].reshape(-1, _KEPT_UP).sum(axis=1)
    counts = (ends - starts == _KEPT_UP) & (2 * tracks.distances(metric, starts, ends) >= way)
    slowest, highest = speeds[:whole].reshape(-1, _KEPT_UP).min(axis=1), np.zeros(count)
    np.maximum.at(highest, tracks.things[starts[counts]], slowest[counts])
    return highest
