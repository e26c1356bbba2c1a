"""Tell whether rows look like fixes of moving things."""

from __future__ import annotations

import numpy as np

from pglof.engine.metrics import EUCLIDEAN
from pglof.engine.runtime.kernels import Floats, Index, Mask
from pglof.engine.tracks.steps import Tracks

# On a track, a fix so many steps on is at least so many times as far as the next one is. A random
# walk gives the square root of the steps, and rows that are no track give 1.
_STEPS, _TIMES = 6, 2.2
_FEWEST = 20


def usual_step(points: Floats, things: Index, times: Floats, usable: Mask) -> float | None:
    """A usual step between the points, if they are tracks of these things."""
    tracks = Tracks.of(points, things, times, usable)
    starts = np.flatnonzero(tracks.things[_STEPS:] == tracks.things[:-_STEPS])
    takes_time = tracks.times[starts + 1] > tracks.times[starts]
    if np.count_nonzero(takes_time) < max(_FEWEST, len(tracks.rows) // 10, len(starts) // 2):
        return None
    # Things that stand still for much of the time show their tracks in the longer distances.
    near, far = (
        np.quantile(tracks.distances(EUCLIDEAN, starts, starts + apart), (0.5, 0.75, 0.9))
        for apart in (1, _STEPS)
    )
    return float(near[-1]) if (far > _TIMES * near).any() and near[-1] > 0 else None
