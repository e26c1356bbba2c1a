"""The errors and warnings that tell a caller which rows cannot be scored, and why."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pglof.engine.metrics import EUCLIDEAN, MISSING, OUT_OF_RANGE, SCORABLE, Causes, Metric
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.engine.scoring.layout import GroupSizes, Layout
from pglof.engine.scoring.ranking import share_of
from pglof.engine.settings import Settings
from pglof.spec.errors import BAD_DATA, LofError, counted
from pglof.spec.wording import spelled, spelled_call


class Listener(Protocol):
    def notice(self, message: str, hint: str | None = None) -> None: ...

    def warn(self, message: str, hint: str | None = None) -> None: ...


def count_causes(cause: Causes) -> Ints:
    """How many rows are SCORABLE, MISSING and OUT_OF_RANGE, at those indices."""
    return np.array([np.count_nonzero(cause == each) for each in (SCORABLE, MISSING, OUT_OF_RANGE)])


def refuse_swapped(coordinates: Floats, metric: Metric, name: str) -> None:
    """Raise if most latitudes are impossible, which means that the columns are not as assumed."""
    if not metric.is_geographic:
        return
    latitude, longitude = coordinates.T
    past = np.count_nonzero(np.abs(latitude) > 90)
    if not past or 2 * past <= (present := np.count_nonzero(~np.isnan(latitude))):
        return
    hint = f"These look like projected coordinates: pass {spelled(metric=EUCLIDEAN.name)}."
    if 2 * np.count_nonzero((np.abs(longitude) <= 90) & (np.abs(latitude) <= 360)) > present:
        hint = (
            f"Latitude and longitude look swapped: {metric.name} takes (latitude, longitude). "
            "Score a view that gives the columns their right names."
        )
    message = f"{past:,} of the {present:,} latitudes in {name} lie past 90 degrees"
    raise LofError(message, hint, BAD_DATA)


def refuse_unusable(layout: Layout, name: str) -> None:
    """Raise if there are rows, and none has coordinates that can be used."""
    if len(layout.cause) and not len(layout.copies):
        raise LofError(
            f"no row of {name} can be scored: {_listed(count_causes(layout.cause))}",
            "Check that these are the coordinate columns, and that they hold numbers.",
            BAD_DATA,
        )


def refuse_too_few(sizes: GroupSizes, settings: Settings, name: str, is_partitioned: bool) -> None:
    """Raise if there are locations, and no group has enough of them for k."""
    most, k = sizes.largest(settings), settings.ks[-1]
    if 0 < most <= k:
        option = "k_max" if len(settings.ks) > 1 else "k"
        unit = "rows" if settings.duplicates == "keep" else "distinct locations"
        holder = f"the largest group of {name}" if is_partitioned else name
        raise LofError(
            f"{option} = {k} needs at least {k + 1} {unit}, but {holder} has {most}",
            f"Pass a {option} of {most - 1} or less."
            if most > 1
            else "There is nothing to compare a row with.",
        )


def warn_unscored(total: int, unscored: Ints, name: str, listener: Listener) -> None:
    """`unscored` is `count_causes` of those among `total` rows that have no score."""
    if unscored.any():
        listener.warn(
            f"{unscored.sum():,} of {counted(total, 'row')} in {name} cannot be scored: "
            + _listed(unscored),
            f"{spelled_call('check')} lists them.",
        )


def notice_small_groups(sizes: GroupSizes, settings: Settings, listener: Listener) -> None:
    """Tell of groups that are scored, but too small for the scores to say much."""
    scored = sizes.are_scored(settings)
    if cramped := np.count_nonzero(scored & (sizes.locations < 2 * settings.ks[0])):
        listener.notice(
            f"{counted(int(cramped), 'group')} with under {2 * settings.ks[0]} locations (2k), "
            "where no row can stand out",
            "A smaller k suits small groups.",
        )
    if settings.contamination is not None:
        totals, times = np.unique(sizes.rows[scored], return_counts=True)
        flags = np.array([share_of(settings.contamination, n) for n in totals.tolist()])
        if blind := int(times[flags == 0].sum()):
            listener.notice(
                f"{counted(blind, 'group')} too small for contamination = "
                f"{settings.contamination:g} to flag a row",
                "threshold flags rows in groups of any size.",
            )


def _listed(unscored: Ints) -> str:
    """A row that is SCORABLE and still has no score is in too small a group."""
    counts = {
        "with missing or non-numeric coordinates": unscored[MISSING],
        "out of range": unscored[OUT_OF_RANGE],
        "in a group with too few locations": unscored[SCORABLE],
    }
    return ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)
