"""Tell the caller which rows got no score, and why."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pglof.engine.kernels import Floats
from pglof.engine.metric import MISSING, OUT_OF_RANGE, SCORABLE
from pglof.engine.model import Layout, Model
from pglof.engine.reference import RowScores, for_rows
from pglof.engine.scores import share_of
from pglof.errors import BAD_DATA, LofError, counted
from pglof.options import Settings


class Listener(Protocol):
    def notice(self, message: str, hint: str | None = None) -> None: ...

    def warn(self, message: str, hint: str | None = None) -> None: ...


def row_scores(model: Model) -> RowScores:
    layout, limits = model.layout, model.fitted.cutoffs
    limits = limits if len(limits) == 1 else limits[layout.groups]
    return for_rows(model.scores, limits, layout.location, layout.cause)


def refuse_swapped(coordinates: Floats, settings: Settings, name: str) -> None:
    if not settings.spherical:
        return
    latitude, longitude = coordinates.T
    past = np.count_nonzero(np.abs(latitude) > 90)
    if past and 2 * past > (present := np.count_nonzero(~np.isnan(latitude))):
        swapped = np.count_nonzero((np.abs(longitude) <= 90) & (np.abs(latitude) <= 360))
        raise LofError(
            f"{past:,} of the {present:,} latitudes in {name} lie past 90 degrees",
            "Latitude and longitude look swapped: haversine takes (latitude, longitude). Score a "
            "view that gives the columns their right names."
            if 2 * swapped > present
            else "These look like projected coordinates: pass metric => 'euclidean'.",
            BAD_DATA,
        )


def group_sizes(layout: Layout, settings: Settings) -> np.ndarray:
    """How many neighbours-to-be each group holds: rows under `keep`, else locations."""
    if settings.duplicates == "keep":
        return np.bincount(layout.groups, layout.copies, len(layout.forest.roots)).astype(np.int64)
    return np.diff(layout.forest.bounds)


def refuse_unusable(layout: Layout, name: str) -> None:
    if len(layout.cause) and not len(layout.copies):
        raise LofError(
            f"no row of {name} can be scored: {_causes(layout.cause, 0)}",
            "Check that these are the coordinate columns, and that they hold numbers.",
            BAD_DATA,
        )


def refuse_unscorable(model: Model, name: str, partitioned: bool) -> None:
    """Raise if there are rows and none has a score."""
    settings = model.fitted.settings
    refuse_unusable(model.layout, name)
    most, k = int(group_sizes(model.layout, settings).max(initial=0)), settings.ks[-1]
    if 0 < most <= k:
        option = "k_max" if len(settings.ks) > 1 else "k"
        unit = "rows" if settings.duplicates == "keep" else "distinct locations"
        holder = f"the largest group of {name}" if partitioned else name
        raise LofError(
            f"{option} = {k} needs at least {k + 1} {unit}, but {holder} has {most}",
            f"Pass a {option} of {most - 1} or less."
            if most > 1
            else "There is nothing to compare a row with.",
        )


def report_unscored(scores: RowScores, name: str, listener: Listener) -> None:
    unscored = np.isnan(scores.lof)
    if count := np.count_nonzero(unscored):
        few = np.count_nonzero(scores.cause[unscored] == SCORABLE)
        listener.warn(
            f"{count:,} of {counted(len(unscored), 'row')} in {name} cannot be scored: "
            + _causes(scores.cause, int(few)),
            "lof_check() lists them.",
        )


def report_small_groups(model: Model, listener: Listener) -> None:
    settings, layout = model.fitted.settings, model.layout
    scored = group_sizes(layout, settings) > settings.ks[-1]
    if cramped := np.count_nonzero(scored & (np.diff(layout.forest.bounds) < 2 * settings.ks[0])):
        listener.notice(
            f"{counted(int(cramped), 'group')} with under {2 * settings.ks[0]} locations (2k), "
            "where no row can stand out",
            "A smaller k suits small groups.",
        )
    if settings.contamination is not None:
        rows = np.bincount(layout.groups, layout.copies, len(scored))[scored].astype(np.int64)
        totals, times = np.unique(rows, return_counts=True)
        flags = np.array([share_of(settings.contamination, n) for n in totals.tolist()])
        if blind := int(times[flags == 0].sum()):
            listener.notice(
                f"{counted(blind, 'group')} too small for contamination = "
                f"{settings.contamination:g} to flag a row",
                "threshold flags rows in groups of any size.",
            )


def _causes(cause: np.ndarray, few: int) -> str:
    counts = {
        "with missing or non-numeric coordinates": np.count_nonzero(cause == MISSING),
        "out of range": np.count_nonzero(cause == OUT_OF_RANGE),
        "in a group with too few locations": few,
    }
    return ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)
