"""The check of fixes of moving things. Density says nothing of them, so speed decides."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pglof.engine.checking.atlas import at_null_island
from pglof.engine.checking.basic_rules import basic_rules
from pglof.engine.checking.failures import Failures, Finding, collect
from pglof.engine.metrics import EUCLIDEAN, NO_VALUE, SCORABLE, Causes, Metric
from pglof.engine.runtime.indexing import places_in, stacked
from pglof.engine.runtime.kernels import Floats, Ints, Mask
from pglof.engine.runtime.resources import released, resources
from pglof.engine.scoring.diagnosis import Listener
from pglof.engine.search.locations import find_locations
from pglof.engine.tracks.jumps import find_jumps
from pglof.engine.tracks.pace import Pace, pace_of
from pglof.engine.tracks.steps import Steps, Tracks
from pglof.spec.errors import LofError, counted

_MOST_DIMENSIONS = 3
_UNITS = {"days": 86_400, "h": 3600, "min": 60}


class Fixes(NamedTuple):
    coordinates: Floats
    things: Ints  # Any numbers, which are alike in the checked rows and in their baseline.
    times: Floats  # In seconds, or NaN.


def bytes_per_fix(metric: Metric, dimensions: int) -> int:
    """The most memory that a check takes for each fix, its input included. Refuses other points."""
    if dimensions > _MOST_DIMENSIONS or not (metric.is_geographic or metric.has_axes):
        raise LofError(
            f"time_column is for places, and not for {dimensions} coordinates under {metric.name}",
            "Leave time_column out.",
        )
    return 8 * dimensions + 16 * metric.width(dimensions) + 140


class TrackCheck:
    def __init__(
        self,
        metric: Metric,
        fixes: Fixes,
        history: Fixes | None,
        max_speed: float | None,
        listener: Listener | None = None,
    ) -> None:
        """`history` has a baseline's fixes, which are never blamed."""
        self._metric, self._fixes = metric, fixes
        everything = Fixes(*stacked([fixes, history])) if history else fixes
        count, dimensions = everything.coordinates.shape
        need = count * bytes_per_fix(metric, dimensions)
        resources().plan(need, f"checking {counted(count, 'row')} as tracks")
        self._cause, tracks = self._tracks_of(everything)
        steps = Steps.of(tracks, metric)
        self._pace = pace = pace_of(tracks, steps, metric, max_speed)
        if listener is not None and max_speed is None and pace.usual_limit < np.inf:
            brief, lasting = pace.usual_limit, pace.usual_limit * pace.lasting
            listener.notice(
                f"a step is a jump if it is faster than {self._speed(brief)}, "
                f"or {self._speed(lasting)} over a long time",
                "max_speed sets another limit.",
            )
        if history:
            del everything, steps
            tracks = self._with_sound_history(tracks, pace)
            steps = Steps.of(tracks, metric)
        self.tracks, is_trusted = tracks, tracks.rows >= len(fixes.times)
        self._removed, breaks = find_jumps(tracks, steps, pace, metric, is_trusted)
        # A break is blamed on the fix after it, unless that one is trusted.
        blamed = np.where(is_trusted[breaks], breaks - 1, breaks)
        blamed, firsts = np.unique(blamed, return_index=True)
        self._breaks = breaks[firsts][~is_trusted[blamed]], blamed[~is_trusted[blamed]]

    def failures(self, name: str, ignore: Collection[str], passed: Mask | None) -> Failures:
        """`name` is that of the column of times."""
        coordinates, count = self._fixes.coordinates, len(self._fixes.times)
        rules = basic_rules(self._metric, coordinates, self._cause[:count], name)
        no_scores = np.broadcast_to(np.nan, count)
        return collect({**rules, "jump": self._jump}, no_scores, ignore, passed)

    def _tracks_of(self, fixes: Fixes) -> tuple[Causes, Tracks]:
        points, cause = self._metric.embed(fixes.coordinates)
        cause[(cause == SCORABLE) & ~np.isfinite(fixes.times)] = NO_VALUE
        usable = (cause == SCORABLE) & ~at_null_island(self._metric, fixes.coordinates)
        everyone = np.zeros(len(cause), np.int32)
        things = find_locations(fixes.things.view(np.float64)[:, None], everyone).of_row
        return cause, Tracks.of(points, things, fixes.times, usable)

    @released()
    def _with_sound_history(self, tracks: Tracks, pace: Pace) -> Tracks:
        """Without the baseline's own jumps, for which the new fixes would otherwise be blamed."""
        is_new = tracks.rows < len(self._fixes.times)
        has_new = np.bincount(tracks.things[is_new], minlength=len(pace.limits)) > 0
        is_kept = has_new.take(tracks.things)
        places = np.flatnonzero(is_kept & ~is_new)
        old, none = tracks.only(places), np.zeros(len(places), np.bool_)
        jumps = find_jumps(old, Steps.of(old, self._metric), pace, self._metric, none)
        is_kept[places[jumps.removed]] = False
        return tracks.only(np.flatnonzero(is_kept))

    def _jump(self, is_open: Mask) -> list[Finding]:
        tracks, removed, (breaks, blamed) = self.tracks, self._removed, self._breaks
        resources().plan(400 * (len(removed) + len(breaks)), "writing a hint for each jump")
        before, after = self._kept_beside(removed, -1), self._kept_beside(removed, 1)
        is_faster = self._speeds(removed, before) >= self._speeds(removed, after)
        hints = self._hints(removed, np.where(is_faster, before, after))
        other_side = np.where(blamed == breaks, breaks - 1, breaks)
        lasting = [f"{hint}, and the track stays apart" for hint in self._hints(blamed, other_side)]
        rows, texts = (
            tracks.rows[np.append(removed, blamed)].astype(np.int64),
            np.array(hints + lasting, object),
        )
        repairs = np.full((len(rows), 2), np.nan)
        inner = np.flatnonzero((before != removed) & (after != removed))
        if self._fixes.coordinates.shape[1] == 2:
            repairs[inner] = self._between(removed[inner], before[inner], after[inner])
        return [Finding(rows[is_open[rows]], texts[is_open[rows]].tolist(), repairs[is_open[rows]])]

    def _kept_beside(self, removed: Ints, direction: int) -> Ints:
        """The nearest fix that is kept, on one side of each. Where there is none, itself."""
        beside, things = removed + direction, self.tracks.things
        while len(going := np.flatnonzero(places_in(removed, beside) >= 0)):
            beside[going] += direction
        is_inside = (beside >= 0) & (beside < len(things))
        return np.where(
            is_inside & (things.take(beside, mode="clip") == things[removed]), beside, removed
        )

    def _speeds(self, fixes: Ints, others: Ints) -> Floats:
        seconds = np.abs(self.tracks.times[fixes] - self.tracks.times[others])
        lengths = self.tracks.distances(self._metric, fixes, others)
        return lengths / np.maximum(seconds, self._pace.least_seconds)

    def _hints(self, fixes: Ints, others: Ints) -> list[str]:
        tracks = self.tracks
        lengths, seconds = (
            tracks.distances(self._metric, fixes, others),
            tracks.times[others] - tracks.times[fixes],
        )
        return [
            f"{gap} from the fix {_spoken_time(apart)}"
            + (f": {self._speed(length / abs(apart))}" if apart else "")
            for gap, length, apart in zip(
                self._metric.spoken_each(lengths), lengths.tolist(), seconds.tolist(), strict=True
            )
        ]

    def _between(self, fixes: Ints, before: Ints, after: Ints) -> Floats:
        """The coordinates that an even speed between two other fixes gives at each fix's time."""
        points, times = self.tracks.points, self.tracks.times
        span = times[after] - times[before]
        share = np.divide(
            times[fixes] - times[before], span, np.full(len(span), 0.5), where=span > 0
        )
        return self._metric.along(points[before], points[after], share)

    def _speed(self, speed: float) -> str:
        number = EUCLIDEAN.spoken(speed)
        return f"{number} m/s" if self._metric.is_geographic else f"{number} a second"


def _spoken_time(seconds: float) -> str:
    if not seconds:
        return "at the same time"
    unit, size = next(((u, n) for u, n in _UNITS.items() if abs(seconds) >= 2 * n), ("s", 1))
    return f"{EUCLIDEAN.spoken(abs(seconds) / size)} {unit} {'later' if seconds > 0 else 'earlier'}"
