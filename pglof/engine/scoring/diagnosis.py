"""Tell the caller which rows got no score, and why."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from pglof.engine.metrics import MISSING, OUT_OF_RANGE, SCORABLE
from pglof.engine.runtime.indexing import offsets
from pglof.engine.runtime.kernels import Floats, Ints, Mask
from pglof.engine.scoring.baseline import RowScores, for_rows
from pglof.engine.scoring.model import Layout, Model
from pglof.engine.scoring.ranking import share_of
from pglof.spec.errors import BAD_DATA, LofError, counted
from pglof.spec.options import Settings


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


class Groups(NamedTuple):
    """How many locations, and how many rows with usable coordinates, each group holds."""

    locations: Ints
    rows: Ints

    @classmethod
    def of(cls, layout: Layout) -> Groups:
        bounds = layout.forest.bounds
        return cls(np.diff(bounds), np.diff(offsets(layout.copies)[bounds]))

    def sizes(self, settings: Settings) -> Ints:
        """Each group's neighbours-to-be: rows under `keep`, else locations."""
        return self.rows if settings.duplicates == "keep" else self.locations

    def are_scored(self, settings: Settings) -> Mask:
        return self.sizes(settings) > settings.ks[-1]


def group_sizes(layout: Layout, settings: Settings) -> Ints:
    return Groups.of(layout).sizes(settings)


def refuse_unusable(layout: Layout, name: str) -> None:
    if len(layout.cause) and not len(layout.copies):
        raise LofError(
            f"no row of {name} can be scored: {_causes(count_causes(layout.cause))}",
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
    if unscored.any():
        _warn_unscored(len(unscored), count_causes(scores.cause[unscored]), name, listener)


def report_build(
    causes: Ints, groups: Groups, settings: Settings, name: str, listener: Listener
) -> None:
    """`report_unscored`, given only `count_causes` of all the rows and the groups' sizes."""
    unscored = causes.copy()
    unscored[SCORABLE] = groups.rows[~groups.are_scored(settings)].sum()
    if unscored.any():
        _warn_unscored(int(causes.sum()), unscored, name, listener)


def count_causes(cause: np.ndarray) -> Ints:
    return np.bincount(cause, minlength=1 + max(SCORABLE, MISSING, OUT_OF_RANGE))


def _warn_unscored(total: int, unscored: Ints, name: str, listener: Listener) -> None:
    listener.warn(
        f"{unscored.sum():,} of {counted(total, 'row')} in {name} cannot be scored: "
        + _causes(unscored),
        "lof_check() lists them.",
    )


def report_small_groups(groups: Groups, settings: Settings, listener: Listener) -> None:
    scored = groups.are_scored(settings)
    if cramped := np.count_nonzero(scored & (groups.locations < 2 * settings.ks[0])):
        listener.notice(
            f"{counted(int(cramped), 'group')} with under {2 * settings.ks[0]} locations (2k), "
            "where no row can stand out",
            "A smaller k suits small groups.",
        )
    if settings.contamination is not None:
        totals, times = np.unique(groups.rows[scored], return_counts=True)
        flags = np.array([share_of(settings.contamination, n) for n in totals.tolist()])
        if blind := int(times[flags == 0].sum()):
            listener.notice(
                f"{counted(blind, 'group')} too small for contamination = "
                f"{settings.contamination:g} to flag a row",
                "threshold flags rows in groups of any size.",
            )


def _causes(unscored: Ints) -> str:
    """A row that is SCORABLE and has no score is in too small a group."""
    counts = {
        "with missing or non-numeric coordinates": unscored[MISSING],
        "out of range": unscored[OUT_OF_RANGE],
        "in a group with too few locations": unscored[SCORABLE],
    }
    return ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)
