"""Learn from the tracks themselves how fast a step may be."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.engine.metrics import Metric
from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import resources
from pglof.engine.tracks.steps import Steps, Tracks

LONGEST_RUN = 10
# The limit is this many times the speed of a fast step, which is the 95th percentile.
_TIMES_FAST, _FAST = 8, 0.95
# In a short track even one jump is over 5% of the steps. So this many never count as fast steps.
_FEWEST_LEFT_OUT = 6
# A thing may also go this many times the speed that it has kept up for more steps than a run has.
_TIMES_KEPT_UP, _KEPT_UP = 4, LONGEST_RUN + 2


class Pace(NamedTuple):
    # No step counts as briefer than this, so that neither equal times nor jitter make a speed.
    least_seconds: float
    usual_limit: float
    limits: Floats  # Of each thing.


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
    fast = _ranked(moves, max(last // 2, min(int(_FAST * last), last - _FEWEST_LEFT_OUT)))
    # Where things stand still nearly all the time, a fast step is only their jitter.
    kept_up = _kept_up(tracks, steps, speeds, metric, count)
    usual = np.median(kept_up[kept_up > 0]) if kept_up.any() else 0.0
    limit = float(max(_TIMES_FAST * fast, _TIMES_KEPT_UP * usual))
    return Pace(least, limit, np.maximum(limit, _TIMES_KEPT_UP * kept_up))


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
